"""Many runs of the packet model: the schemes side by side, and the smallest pool that will do."""

import bisect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from queuewright.aggregation.division import Region, plan
from queuewright.aggregation.mappings import SCHEMES
from queuewright.aggregation.setting import (
    DEFAULT_NETWORK,
    MAX_POOL,
    Job,
    Mode,
    Network,
    check_guarantees,
    check_sharing,
)
from queuewright.aggregation.simulation import Outcome, simulate
from queuewright.errors import InputError
from queuewright.workers import default_workers

BASELINE = "atp-rehash"  # ATP as it is shipped
CURVE = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)  # pools, as shares of the summed windows

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Experiment:
    """Jobs on a network, to be run under any scheme and pool with the same computing times."""

    jobs: Sequence[Job]
    network: Network = DEFAULT_NETWORK
    seed: int = 0
    shrink: float | None = None
    """As in `simulate`. By default, as far as changes results by about a percent."""
    workers: int | None = None

    @property
    def shrunk_by(self) -> float:
        if self.shrink is not None:
            return self.shrink
        network = self.network
        windows = min(job.fragments for job in self.jobs) / network.window
        sending_us = min(job.fragments * job.packet_s(network) for job in self.jobs) * 1e6
        delays = sending_us / max(network.hand_over_us, 10 * network.round_trip_us)
        return max(int(min(16, windows / 20, delays / 6)), 1)

    @property
    def summed_windows(self) -> int:
        return len(self.jobs) * self.network.window

    @property
    def curve_pools(self) -> list[int]:
        return [min(round(share * self.summed_windows), MAX_POOL) for share in CURVE]

    @property
    def natural_mode(self) -> Mode:
        """The mode that heeds all that the jobs ask for."""
        if any(job.minimum for job in self.jobs):
            return "guaranteed"
        return "weighted" if len({job.weight for job in self.jobs}) > 1 else "fair"

    def run(self, scheme: str, pool: int) -> Outcome:
        return simulate(
            self.jobs, pool, scheme, self.network, seed=self.seed, shrink=self.shrunk_by
        )

    def compare(
        self, schemes: Sequence[str], pools: Sequence[int], progress: Progress | None = None
    ) -> dict[str, dict[int, Outcome]]:
        """By scheme and pool, less the pools that are too small for the guarantees."""

        def case(scheme: str, pool: int) -> tuple[str, int]:
            return scheme, 0 if scheme in ("none", "ideal") else pool

        fits = {scheme: [p for p in pools if p >= self._least(scheme)] for scheme in schemes}
        cases = list(dict.fromkeys(case(scheme, p) for scheme in schemes for p in fits[scheme]))
        found = {}
        with ThreadPoolExecutor(self.workers or default_workers()) as threads:
            for key, outcome in zip(cases, threads.map(lambda c: self.run(*c), cases), strict=True):
                found[key] = outcome
                if progress:
                    progress(len(found), len(cases))
        return {scheme: {p: found[case(scheme, p)] for p in fits[scheme]} for scheme in schemes}

    def smallest_pool(self, scheme: str, throughput: float) -> int | None:
        """A pool that gives this many iterations a second where one slot fewer does not.

        None if twice the summed windows are too few.
        """
        pools = range(self._least(scheme), min(2 * self.summed_windows, MAX_POOL) + 1)
        at = bisect.bisect_left(pools, throughput, key=lambda p: self.run(scheme, p).throughput)
        return pools[at] if at < len(pools) else None

    def _least(self, scheme: str) -> int:
        return sum(job.minimum for job in self.jobs) if scheme == "guaranteed" else 0


@dataclass(frozen=True)
class Study:
    experiment: Experiment
    pool: int
    mode: Mode
    outcomes: dict[str, Outcome]
    """By scheme, at `pool`."""
    curves: dict[str, dict[int, Outcome]]
    """By scheme and pool."""
    target: float | None
    smallest_pools: dict[str, int | None]
    """By scheme: what reaches `target`, a share of the unlimited pool's throughput."""

    @property
    def plan(self) -> list[Region]:
        return plan(self.experiment.jobs, self.pool, self.mode, self.experiment.network)

    def share_of_ideal(self, outcome: Outcome) -> float:
        return outcome.throughput / self.outcomes["ideal"].throughput

    def gain_over_atp(self, outcome: Outcome) -> float:
        return outcome.throughput / self.outcomes[BASELINE].throughput - 1


def study(
    experiment: Experiment,
    pool: int | None,
    mode: Mode | None = None,
    *,
    target: float | None = None,
    curve: bool = False,
    stage: Callable[[str], Progress | None] = lambda name: None,
) -> Study:
    """Compare the schemes at `pool` or, without one, at the smallest that reaches `target`."""
    mode = mode or experiment.natural_mode
    check_sharing(experiment.jobs, pool or 0)
    check_guarantees(experiment.jobs, MAX_POOL if pool is None else pool)
    smallest = {}
    if target is not None:
        stage("Looking for the smallest pool")
        wanted = target * experiment.run("ideal", 0).throughput
        sized = (mode, BASELINE, "atp-cc")
        with ThreadPoolExecutor(experiment.workers or default_workers()) as threads:
            found = threads.map(lambda scheme: experiment.smallest_pool(scheme, wanted), sized)
            smallest = dict(zip(sized, found, strict=True))
    pool = smallest.get(mode) if pool is None else pool
    if pool is None:
        raise InputError("No pool reaches the target. Lower it, or give a pool.")
    unasked = {"weighted", "guaranteed"} - {mode, experiment.natural_mode}
    schemes = [scheme for scheme in SCHEMES if scheme not in unasked]
    others = experiment.curve_pools if curve else []
    curves = experiment.compare(schemes, sorted({pool, *others}), stage("Simulating"))
    outcomes = {scheme: by_pool[pool] for scheme, by_pool in curves.items() if pool in by_pool}
    return Study(experiment, pool, mode, outcomes, curves, target, smallest)
