"""The packet model against a slow reference, and against what can be worked out by hand."""

from collections import Counter
from dataclasses import replace

import numba
import pytest

from queuewright.aggregation import (
    BYPASS,
    MODELS,
    SCHEMES,
    Experiment,
    Job,
    Mapping,
    Network,
    line_rate_s,
    mapping,
    random_mix,
    share_of_line_rate,
    simulate,
)
from queuewright.aggregation.simulation import run
from queuewright.aggregation.state import new_sim
from queuewright.errors import InputError
from tests.aggregation.cases import rough
from tests.aggregation.reference import Reference

COUNTS = "sent", "resent", "to_server", "in_switch", "collided"
SENDER = Job(1, workers=6, gradient_mb=24.8, compute_ms=0, iterations=1)


def goodput_gbps(outcome):
    return outcome.jobs[0].job.gradient_mb * 8e-3 / outcome.jobs[0].completion_s


@pytest.mark.parametrize("scheme", [name for name in SCHEMES if "Lending" not in SCHEMES[name]])
def test_every_count_and_picosecond_equals_the_references(scheme):
    seen = Counter()
    for seed in range(16):
        jobs, pool, network = rough(seed)
        chosen = mapping(scheme, jobs, pool, network, seed)
        sim = new_sim(jobs, chosen, network, seed, 1)
        sim.wires["turn"] = 1
        outcome, reference = run(jobs, sim, 1), Reference(jobs, chosen, network, seed)
        assert sim.flows["finish"].tolist() == reference.finish, seed
        for job, counts in zip(outcome.jobs, reference.counts, strict=True):
            assert [getattr(job, name) for name in COUNTS] == [counts[name] for name in COUNTS]
            seen += counts
    assert seen["resent"]
    assert seen["collided"] or scheme in ("none", "switchml", "ideal")


@pytest.mark.parametrize("scheme", ["atp-rehash", "atp-cc", "fair"])
def test_taking_turns_changes_little(scheme):
    jobs, network = [replace(SENDER, id=i * 777, start_s=i * 1e-4) for i in range(4)], Network()
    exact = new_sim(jobs, mapping(scheme, jobs, 1500, network), network, 0, 1)
    exact.wires["turn"] = 1
    assert simulate(jobs, 1500, scheme).throughput == pytest.approx(
        run(jobs, exact, 1).throughput, 0.02
    )


def test_an_unlimited_pool_carries_the_payloads_share_of_the_link():
    assert 0.995 < goodput_gbps(simulate([SENDER], 0, "ideal")) / (100 * 248 / 308) <= 1


def test_without_aggregation_the_servers_link_carries_every_worker():
    assert 0.995 < goodput_gbps(simulate([SENDER], 0, "none")) / (100 * 248 / 308 / 6) <= 1


@pytest.mark.parametrize("slots", [10, 100, 300])
def test_a_window_of_slots_is_summed_once_a_round_trip(slots):
    bound_gbps = 248 * 8e-9 * slots / 10e-6
    assert 0.98 < goodput_gbps(simulate([SENDER], slots, "switchml")) / bound_gbps <= 1


@pytest.mark.parametrize("scheme", ["atp", "atp-cc", "regions", "fair"])
def test_the_server_gets_one_packet_for_a_summed_fragment_and_else_one_a_worker(scheme):
    for job in simulate([SENDER, replace(SENDER, id=999)], 350, scheme).jobs:
        assert job.in_switch < job.fragments == 100_000
        assert job.to_server == job.in_switch + 6 * (job.fragments - job.in_switch)


def test_a_straggler_sets_the_pace_and_splits_fragments():
    slow = replace(SENDER, straggler_gbps=25)
    assert goodput_gbps(simulate([slow], 0, "ideal")) == pytest.approx(25 * 248 / 308, 0.01)
    assert simulate([slow, replace(SENDER, id=999)], 1500, "atp").jobs[0].resent > 0


def test_rehash_stops_colliding_once_there_is_room():
    jobs = [replace(SENDER, id=3), replace(SENDER, id=8, start_s=2e-6)]
    assert simulate(jobs, 20_000, "atp").share_collided > 0.1
    assert simulate(jobs, 20_000, "atp-rehash").share_collided < 0.01


def test_a_mapping_of_ones_own_runs():
    every_other = Mapping(600, [[slot for i in range(600) for slot in (i, BYPASS)]])
    assert simulate([SENDER], 600, every_other).share_in_switch == 0.5
    with pytest.raises(InputError, match="outside its pool of 5"):
        Mapping(5, [[5]])
    with pytest.raises(InputError, match="slots for each job"):
        simulate([SENDER], 5, Mapping(5, []))


@pytest.mark.parametrize("scheme", ["atp-rehash", "fair"])
def test_shrinking_changes_little(scheme):
    jobs = [Job(i * 999, 6, **MODELS["resnet50"], iterations=4, start_s=i / 200) for i in range(3)]
    shrunk = Experiment(jobs)
    assert shrunk.shrunk_by == 16
    whole = simulate(jobs, 900, scheme).throughput
    assert shrunk.run(scheme, 900).throughput == pytest.approx(whole, 0.02)


def test_small_gradients_and_slow_controllers_are_not_shrunk():
    assert Experiment([replace(SENDER, gradient_mb=1)]).shrunk_by == 1
    assert Experiment(random_mix(3, 0), Network(hand_over_us=20_000)).shrunk_by == 1


@pytest.mark.parametrize(("count", "pool"), [(1, 0), (1, 200), (2, 300), (6, 300), (6, 900)])
def test_the_estimate_is_within_a_tenth_of_the_model(count, pool):
    jobs = random_mix(count, seed=7)
    sending = [line_rate_s(job.gradient_mb * 1e6, 100) for job in jobs]
    duties = [s / (s + job.compute_ms / 1e3) for s, job in zip(sending, jobs, strict=True)]
    for i, simulated in enumerate(simulate(jobs, pool, shrink=16).jobs):
        rival_duty = (sum(duties) - duties[i]) / max(count - 1, 1)
        speed = share_of_line_rate(jobs[i].workers, pool, count - 1, rival_duty, 100, 10)
        assert jobs[i].compute_ms / 1e3 + sending[i] / speed == pytest.approx(
            simulated.iteration_s, 0.1
        )


def test_compiled_code_can_call_the_estimate():
    compiled = numba.njit(
        lambda rivals, duty: share_of_line_rate(4, 203, rivals, duty, 100.0, 10.0)
    )
    assert compiled(0, 0.0) == pytest.approx(1 / 4 + 3 / 4 / 2, 0.001)
    assert compiled(1, 1.0) == pytest.approx(1 / 4 + 3 / 4 / 4, 0.001)


def test_too_much_work_is_refused_at_once():
    with pytest.raises(InputError, match="fewer iterations"):
        simulate([replace(SENDER, gradient_mb=1000, iterations=10_000)], 100)
