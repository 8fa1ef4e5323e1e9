"""Small, rough settings, in which everything that can happen to a packet does."""

import random

from queuewright.aggregation import Job, Network


def rough(seed):
    dice = random.Random(seed)
    network = Network(
        round_trip_us=dice.choice([0.4, 1]),
        window=dice.choice([1, 7, 32, 110]),
        loss=dice.choice([0, 0, 0.002, 0.03]),
        hand_over_us=dice.choice([0, 2, 9]),
        ecn_packets=dice.choice([5, 30]),
    )
    jobs = [
        Job(
            job_id,
            workers=dice.randint(2, 5),
            gradient_mb=dice.choice([1, 30, 200, 330]) * 248e-6,
            compute_ms=dice.choice([0, 0.002, 0.01]),
            iterations=dice.randint(1, 3),
            start_s=dice.choice([0, 3e-6, 2e-5]),
            weight=dice.choice([1, 3]),
            minimum=dice.choice([0, 1]),
            link_gbps=dice.choice([None, None, 40]),
            straggler_ms=dice.choice([0, 0, 0.001]),
            straggler_gbps=dice.choice([None, None, 60]),
        )
        for job_id in dice.sample(range(2**16), dice.randint(1, 4))
    ]
    return jobs, dice.choice([5, 30, 90, 250]), network
