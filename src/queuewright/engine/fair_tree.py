"""Slurm's Fair Tree: a user's factor is their rank, where siblings go by usage for their shares.

Rather than decay old usage, we count new usage ever higher, which gives the same order. An
association's usage is then `BASE + RATE * weight(now)`, and changes only when a job starts or ends.
"""

from queuewright.engine.controller import BASE, FLOOR, KEY, RATE, SHARES, USERS, Controller
from queuewright.jit import inline, unsigned

_MOST_DOUBLINGS = 200  # far from the 1,023 at which a float overflows


@inline
def bill(slurm: Controller, association: int, rate: float, now: int) -> None:
    """From now on, the association and those above it use this much more."""
    so_far, branch = rate * _weight(slurm, now), unsigned(association)
    while branch:
        slurm.tree[BASE, branch] -= so_far
        slurm.tree[RATE, branch] += rate
        branch = unsigned(slurm.branches[branch].parent)


@inline
def take_stock(slurm: Controller, now: int) -> None:
    """Note each association's usage for its shares. Ranks go by these until the next time."""
    tree, clock, half_life_s = slurm.tree, slurm.clock, slurm.settings.half_life_s
    if half_life_s and now - clock.usage_epoch > _MOST_DOUBLINGS * half_life_s:
        decay = 2.0 ** ((clock.usage_epoch - now) / half_life_s)
        for i in range(tree.shape[1]):
            tree[BASE, i] *= decay
        clock.usage_epoch = now
    weight = _weight(slurm, now)
    for i in range(tree.shape[1]):
        usage = tree[BASE, i] + tree[RATE, i] * weight
        tree[KEY, i] = usage / tree[SHARES, i] + tree[FLOOR, i]


@inline
def fairshare(slurm: Controller, association: int) -> float:
    """Counting those ahead costs less than sorting everyone, since few users are waiting."""
    leaf, tree = slurm.branches[association], slurm.tree
    if leaf.ranked_at != slurm.clock.calc_at:
        ahead, at = 0, unsigned(association)
        while at:
            branch, key = slurm.branches[at], tree[KEY, at]
            for i in range(branch.first_sibling, branch.end_sibling):
                ahead += int(tree[USERS, i]) * (tree[KEY, i] < key)
            at = unsigned(branch.parent)
        leaf.factor = (slurm.settings.users - ahead) / slurm.settings.users
        leaf.ranked_at = slurm.clock.calc_at
    return leaf.factor


@inline
def _weight(slurm: Controller, now: int) -> float:
    elapsed_s, half_life_s = now - slurm.clock.usage_epoch, slurm.settings.half_life_s
    return 2.0 ** (elapsed_s / half_life_s) if half_life_s else float(elapsed_s)
