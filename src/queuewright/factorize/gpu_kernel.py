"""The update on a GPU, with a warp for each rating."""

from typing import Any

from numba import cuda

from queuewright.factorize.state import MOST_ERROR, PROBE, single

LANES = 1 if cuda.config.ENABLE_CUDASIM else 32
"""The threads of a warp. The simulator cannot shuffle among them."""
_WHOLE_WARP = 0xFFFFFFFF
_BIAS, _STEP, _DECAY, _BIAS_DECAY = range(4)


def train_block(
    ratings: Any,
    first_user: int,
    user_factors: Any,
    user_terms: Any,
    first_item: int,
    item_factors: Any,
    item_terms: Any,
    pace: tuple[float, float, float, float, bool],
    squares: Any,
) -> None:
    """Plain gradient descent. Each warp walks its own stretch, and each lane has some factors.

    Warps may meet on a row, so changes are added atomically, and none is lost.
    """
    step, bias_step, decay, bias_decay, learns_probes = pace
    lane, warp = cuda.threadIdx.x, cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    warps, width = cuda.gridDim.x * cuda.blockDim.y, user_factors.shape[1]
    total = single(0)
    for at in range(len(ratings) * warp // warps, len(ratings) * (warp + 1) // warps):
        is_probe = ratings[at]["item"] >= PROBE
        u, i = ratings[at]["user"] - first_user, ratings[at]["item"] % PROBE - first_item
        user, item = user_terms[u], item_terms[i]
        score = user[_BIAS] + item[_BIAS] if lane == 0 else single(0)
        for f in range(lane, width, LANES):
            score += user_factors[u, f] * item_factors[i, f]
        apart = LANES // 2
        while apart:
            score += cuda.shfl_xor_sync(_WHOLE_WARP, score, apart)
            apart //= 2
        error = ratings[at]["value"] - score
        if not is_probe:
            total += error * error
        elif lane == 0:
            cuda.atomic.add(squares, 1, error * error)
        if is_probe and not learns_probes:
            continue
        error = min(max(error, single(-MOST_ERROR)), single(MOST_ERROR))
        user_pull, item_pull = user[_STEP] * error, item[_STEP] * error
        user_loss, item_loss = decay * user[_DECAY], decay * item[_DECAY]
        for f in range(lane, width, LANES):
            p, q = user_factors[u, f], item_factors[i, f]
            cuda.atomic.add(user_factors, (u, f), step * user_pull * q - user_loss * p)
            cuda.atomic.add(item_factors, (i, f), step * item_pull * p - item_loss * q)
        if lane == 0:
            user_shrink = bias_decay * user[_BIAS_DECAY] * user[_BIAS]
            item_shrink = bias_decay * item[_BIAS_DECAY] * item[_BIAS]
            cuda.atomic.add(user_terms, (u, _BIAS), bias_step * user_pull - user_shrink)
            cuda.atomic.add(item_terms, (i, _BIAS), bias_step * item_pull - item_shrink)
    if lane == 0:
        cuda.atomic.add(squares, 0, total)
