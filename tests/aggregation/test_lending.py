"""Our allocator: how it divides, and that handing over is safe."""

import itertools
from dataclasses import replace

import pytest

from queuewright.aggregation import MODELS, Experiment, Job, Network, mapping, plan, simulate
from queuewright.aggregation.loop import advance
from queuewright.aggregation.setting import MODES
from queuewright.aggregation.simulation import run
from queuewright.aggregation.state import new_sim
from queuewright.errors import InputError
from tests.aggregation.cases import rough

A, B, C = (Job(i, workers=8, gradient_mb=24.8, compute_ms=0, iterations=1) for i in range(3))


def sizes(*arguments):
    return [region.size for region in plan(*arguments)]


def test_fair_regions_are_equal_and_lie_end_to_end():
    assert plan([A, B, C], 100) == [(0, 0, 34), (1, 34, 33), (2, 67, 33)]


def test_what_a_slow_job_cannot_use_goes_to_the_others():
    assert sizes([A, replace(B, link_gbps=10)], 400) == [357, 43]


def test_no_region_is_longer_than_a_window():
    assert sizes([A, B], 5000) == [1200, 1200]


def test_weights_count_only_in_their_modes():
    jobs = [replace(A, weight=3), B]
    assert (sizes(jobs, 400, "weighted"), sizes(jobs, 400, "fair")) == ([300, 100], [200, 200])


def test_a_guarantee_is_a_floor():
    assert sizes([replace(A, minimum=250), B, replace(C, minimum=5)], 400, "guaranteed") == [
        250,
        75,
        75,
    ]


def test_guarantees_beyond_the_pool_are_refused_with_the_shortfall():
    with pytest.raises(InputError, match="550 slots, and the pool of 400 is 150 short"):
        plan([replace(A, minimum=300), replace(B, minimum=250)], 400, "guaranteed")


@pytest.mark.parametrize("pool", [60, 200, 500])
def test_no_division_has_more_throughput_than_that_modes(pool):
    jobs = [Job(i, 4 + 2 * i, **model) for i, model in enumerate(MODELS.values())]

    def throughput(division):
        rates = [
            1 / (job.workers * 24.64e-9) + min(size, 408) * (1 - 1 / job.workers) / 10e-6
            for job, size in zip(jobs, division, strict=True)
        ]
        pairs = zip(jobs, rates, strict=True)
        return sum(1 / (job.compute_ms / 1e3 + job.fragments / rate) for job, rate in pairs)

    tried = [(a, b, pool - a - b) for a, b in itertools.product(range(0, pool + 1, 4), repeat=2)]
    best = max(throughput(division) for division in tried if min(division) >= 0)
    assert throughput(sizes(jobs, pool, "throughput")) >= best > throughput(sizes(jobs, pool))


def everywhere_a_slot_is(sim):
    lending, found = sim.servers.lending, []
    controller, returned = lending.controller, lending.returned["slot"]
    found += [returned[i % len(returned)] for i in range(controller["head"], controller["tail"])]
    for job, ring in enumerate(sim.servers.fragments):
        found += lending.idle[job][: lending.holders[job]["idle"]].tolist()
        unfinished = ring["workers"] != sim.servers.jobs[job]["everyone"]
        found += ring["slot"][unfinished & (ring["seq"] >= 0) & (ring["slot"] >= 0)].tolist()
    return sorted(found)


@pytest.mark.parametrize("mode", MODES)
def test_every_slot_is_always_in_one_place_and_without_loss_none_collides(mode):
    recalled = 0
    for seed in range(40):
        jobs, pool, network = rough(seed)
        sim = new_sim(jobs, mapping(mode, jobs, pool, network), network, seed, 1)
        while not advance(sim, 37):
            assert everywhere_a_slot_is(sim) == list(range(pool))
        outcome, controller = run(jobs, sim, 1), sim.servers.lending.controller
        assert [job.fragments for job in outcome.jobs] == [j.fragments * j.iterations for j in jobs]
        assert network.loss or not outcome.share_collided
        assert controller["tail"] - controller["head"] == pool
        recalled += controller["recalled"]
    assert recalled


@pytest.mark.parametrize("pool", [0, 100, 300, 408])
def test_the_servers_link_carries_what_the_region_cannot(pool):
    speed = simulate([A], pool, network=Network(hand_over_us=0)).throughput * 100_000 * 24.64e-9
    assert speed == pytest.approx(1 / 8 + 7 / 8 * pool / 408, 0.03)


def test_a_computing_jobs_region_is_lent_unless_it_is_guaranteed():
    jobs = [A, replace(B, compute_ms=50, minimum=204)]
    lent, kept = (simulate(jobs, 408, mode).jobs[0].completion_s for mode in ("fair", "guaranteed"))
    assert lent == pytest.approx(simulate([A], 408).jobs[0].completion_s, 0.02)
    assert kept == pytest.approx(simulate([A], 204).jobs[0].completion_s, 0.02)


def test_slots_arrive_no_sooner_than_the_hand_over_takes():
    jobs = [replace(A, compute_ms=10, jitter=0), replace(B, gradient_mb=200)]
    quick, slow = (
        simulate(jobs, 408, network=Network(hand_over_us=us)).jobs[0].completion_s
        for us in (0, 900)
    )
    unaided, halved = 1 / 8, 1 / 8 + 7 / 8 / 2
    assert slow - quick == pytest.approx(900e-6 * (1 - unaided / halved), 0.05)


def test_the_smallest_pool_is_the_edge():
    experiment = Experiment([replace(job, gradient_mb=5, compute_ms=1) for job in (A, B)])
    wanted = 0.9 * experiment.run("ideal", 0).throughput
    pool = experiment.smallest_pool("fair", wanted)
    below, at = (experiment.run("fair", size).throughput for size in (pool - 1, pool))
    assert below < wanted <= at
    assert experiment.smallest_pool("fair", 2 * wanted) is None
