"""Run the packet model, and say how each job fared."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from queuewright.aggregation.loop import advance
from queuewright.aggregation.mappings import Mapping, mapping
from queuewright.aggregation.setting import DEFAULT_NETWORK, Job, Network
from queuewright.aggregation.slots import NEVER, PS_PER_S
from queuewright.aggregation.state import Sim, group_sizes, new_sim
from queuewright.errors import InputError

MAX_FOLLOWED = 2 * 10**9  # fragments, times the groups that send them: a minute or two
_TURNS_PER_BREATH = 20_000  # for Ctrl-C


@dataclass(frozen=True)
class JobOutcome:
    job: Job
    completion_s: float
    """From its start to the end of its last iteration."""
    fragments: int
    """This and the rest are counts of what was simulated, after any shrinking."""
    in_switch: int
    """Fragments that the switch summed over all workers."""
    collided: int
    """Fragments of which a packet found its slot taken."""
    sent: int
    """Packets from workers."""
    resent: int
    to_server: int

    @property
    def iteration_s(self) -> float:
        return self.completion_s / self.job.iterations


@dataclass(frozen=True)
class Outcome:
    jobs: list[JobOutcome]

    @property
    def throughput(self) -> float:
        """Iterations a second, summed over the jobs."""
        return sum(1 / job.iteration_s for job in self.jobs)

    @property
    def mean_completion_s(self) -> float:
        return statistics.fmean(job.completion_s for job in self.jobs)

    @property
    def share_in_switch(self) -> float:
        return sum(job.in_switch for job in self.jobs) / sum(job.fragments for job in self.jobs)

    @property
    def share_collided(self) -> float:
        return sum(job.collided for job in self.jobs) / sum(job.fragments for job in self.jobs)

    def worst_slowdown(self, baseline: "Outcome") -> float:
        """How much longer the job that does worst takes than in `baseline`: 0.02 is 2%."""
        pairs = zip(self.jobs, baseline.jobs, strict=True)
        return max(ours.completion_s / theirs.completion_s for ours, theirs in pairs) - 1


def simulate(
    jobs: Sequence[Job],
    pool: int,
    scheme: str | Mapping = "fair",
    network: Network = DEFAULT_NETWORK,
    *,
    seed: int = 0,
    shrink: float = 1,
) -> Outcome:
    """Follow every packet of every job through a switch with `pool` aggregators.

    `shrink` divides gradients and computing times, and multiplies the results back. That saves
    as much work, and makes hand-overs and round trips weigh as much more.
    """
    if isinstance(scheme, str):
        scheme = mapping(scheme, jobs, pool, network, seed)
    check_size(jobs, network, shrink)
    return run(jobs, new_sim(jobs, scheme, network, seed, shrink), shrink)


def run(jobs: Sequence[Job], sim: Sim, shrink: float) -> Outcome:
    while not advance(sim, _TURNS_PER_BREATH):
        if sim.links["free_at"].max() > NEVER // 2:
            raise InputError("The jobs would run for weeks. Check link_gbps and round_trip_us.")
    outcomes = []
    for j, job in enumerate(jobs):
        flow, server = sim.flows[j], sim.servers.jobs[j]
        outcomes.append(
            JobOutcome(
                job,
                completion_s=int(flow["finish"]) * shrink / PS_PER_S - job.start_s,
                fragments=int(server["done"]),
                in_switch=int(server["in_switch"]),
                collided=int(server["collided"]),
                sent=int(sim.links["carried"][flow["first_group"] : flow["end_group"]].sum()),
                resent=int(flow["resends"]),
                to_server=int(sim.links["carried"][len(sim.groups) + j]),
            )
        )
    return Outcome(outcomes)


def check_size(jobs: Sequence[Job], network: Network, shrink: float) -> None:
    if not 1 <= shrink <= 10**6:
        raise InputError(f"shrink is {shrink}. It must be from 1 to 1,000,000.")
    counts = [job.iterations * max(job.fragments / shrink, 1) for job in jobs]
    followed = sum(n * len(group_sizes(job, network)) for n, job in zip(counts, jobs, strict=True))
    if followed > MAX_FOLLOWED:
        raise InputError(
            f"That is {followed:,.0f} packets to follow, and the limit is {MAX_FOLLOWED:,}."
            " Give the jobs fewer iterations, or raise shrink."
        )
