"""Seeded mixes of training jobs."""

import numpy as np

from queuewright.aggregation.estimate import line_rate_s
from queuewright.aggregation.setting import DEFAULT_NETWORK, MODELS, Job


def random_mix(count: int, seed: int, turn: int = 0, duration_s: float = 2.0) -> list[Job]:
    """Jobs of 4 to 8 workers that start out of step, and at line rate run for about as long.

    Over turns 0, 1 and 2 each job is each model once. Each mix alone is drawn evenly, and the
    mean of the three depends much less on the seed.
    """
    draws = np.random.default_rng([seed, count]).integers(15, size=(count, 2)).tolist()
    random = np.random.default_rng([seed, count, turn + 1])
    ids, jobs = random.choice(2**16, count, replace=False).tolist(), []
    for job_id, (model, size) in zip(ids, draws, strict=True):
        name = list(MODELS)[(model + turn) % len(MODELS)]
        gradient_mb, compute_ms = MODELS[name]["gradient_mb"], MODELS[name]["compute_ms"]
        iteration_s = compute_ms / 1e3 + line_rate_s(gradient_mb * 1e6, DEFAULT_NETWORK.link_gbps)
        workers, iterations = 4 + (size + 2 * turn) % 5, max(round(duration_s / iteration_s), 1)
        start_s = random.uniform(0, iteration_s)
        jobs.append(Job(job_id, workers, gradient_mb, compute_ms, name, iterations, start_s))
    return jobs
