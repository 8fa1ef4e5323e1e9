"""What lending would give a job, in closed form. Python and compiled code can both call these."""

from queuewright.aggregation.setting import PACKET_BYTES, PAYLOAD_BYTES
from queuewright.jit import inline


@inline
def line_rate_s(gradient_bytes: float, link_gbps: float) -> float:
    """The time to sum a gradient when the switch sums all of it."""
    return gradient_bytes * (PACKET_BYTES / PAYLOAD_BYTES) * 8e-9 / link_gbps


@inline
def share_of_line_rate(
    workers: int, pool: int, rivals: int, rival_duty: float, link_gbps: float, round_trip_us: float
) -> float:
    """How fast a job sends, from 1 / `workers` without a slot to 1. Divide `line_rate_s` by it.

    `rivals` other jobs share the pool, and at line rate they would send for `rival_duty` of their
    time on average. Windows are taken to be long enough, and the network to lose nothing.

    Speed rises in a straight line with the job's slots, and those are the pool over the jobs that
    are sending. How many are is the finite-source queue's product form: one more sender becomes
    likelier with each rival that is computing, and as all of them slow down.
    """
    full_slots = round_trip_us * 1e3 * link_gbps / (PACKET_BYTES * 8)
    odds = rival_duty / max(1 - rival_duty, 1e-9)
    mean, chance = 0.0, 1.0  # over the counts so far, and of the last among them
    for others in range(rivals + 1):
        speed = min((1 + (workers - 1) * pool / (others + 1) / full_slots) / workers, 1.0)
        if others:
            chance *= odds * (rivals - others + 1) / others / speed
            chance /= 1 + chance
        mean += chance * (speed - mean)
    return mean
