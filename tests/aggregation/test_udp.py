"""The data path, in real processes on loopback."""

import multiprocessing
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from queuewright.aggregation import Job, Network, simulate
from queuewright.aggregation.udp import Fabric, Faults, Worker, all_reduce
from queuewright.aggregation.udp.packet import ANSWER, Packet, encode
from queuewright.errors import InputError

LOSSY = Network(window=32, loss=0.05)
FAULTS = Faults(duplicate=0.05, reorder=0.05)


def jobs_of(*workers, fragments=1):
    return [Job(5 + 77 * i, n, fragments * 248e-6, 0, iterations=1) for i, n in enumerate(workers)]


def gradients(*shape):
    return np.random.default_rng(0).normal(size=shape)


def exact(arrays):
    return np.rint(np.asarray(arrays) * 1e6).astype(np.int64).sum(axis=0) / 1e6


def in_threads(workers, arrays):
    with ThreadPoolExecutor(len(workers)) as threads:
        return list(threads.map(Worker.all_reduce, workers, arrays))


@pytest.mark.parametrize("scheme", ["fair", "atp-rehash", "none"])
def test_sums_are_exact_under_loss_duplicates_reordering_and_a_resize(scheme):
    first, second = jobs_of(3, 2)
    arrays = [gradients(3, 250, 61), gradients(2, 4001)]
    # The first is slowed, so that it is still sending when the second comes.
    jobs = [replace(first, link_gbps=308 * 8e-9 * 1000), replace(second, start_s=0.05)]
    with Fabric(jobs, 40, scheme, LOSSY, faults=FAULTS) as fabric:
        sums = all_reduce(fabric, arrays)
    for given, received in zip(arrays, sums, strict=True):
        np.testing.assert_array_equal(received, [exact(given)] * len(given))
    assert fabric.counts["lost"]
    assert bool(fabric.counts["in_switch"]) == (scheme != "none")
    assert bool(fabric.counts["recalled"]) == (scheme == "fair")


def test_workers_sum_one_array_after_another():
    with Fabric(jobs_of(2), 8, network=LOSSY, faults=FAULTS, timeout_s=5) as fabric:
        with Worker(fabric.setup, 0, 0) as one, Worker(fabric.setup, 0, 1) as other:
            for shape in [(1,), (0,), (62,), (3, 700), (), (63,)]:
                arrays = gradients(2, *shape)
                np.testing.assert_array_equal(in_threads([one, other], arrays), [exact(arrays)] * 2)
        assert fabric.setup.switch[0] == fabric.setup.server[0] == "127.0.0.1"


@pytest.mark.parametrize("scheme", ["switchml", "none"])
def test_an_overflow_is_noticed_and_summed_in_floats(scheme):
    arrays = np.ones((3, 8, 62))
    arrays[:, :7, 0] = np.transpose(
        [
            [1000, 1000, 1000],  # each fits, and their sum does not
            [-1000, -1000, -1000],
            [2.0**60, 2.0**61, 2.0**60],
            [5000, -5000, 1],  # the sum would fit
            [np.inf, 1, 1],
            [np.nan, 1, 1],
            [np.inf, -np.inf, 1],
        ]
    )
    with Fabric(jobs_of(3), 32, scheme, LOSSY, faults=FAULTS) as fabric:
        sums = all_reduce(fabric, [arrays])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(sums[0], [arrays.sum(axis=0)] * 3)
    assert fabric.counts["overflowed"] == 7


@pytest.mark.parametrize(("scheme", "pool"), [("fair", 16), ("atp", 150)])
def test_the_share_summed_in_the_switch_is_the_models(scheme, pool):
    jobs, slow = jobs_of(2, 2, fragments=400), Network(308 * 8e-9 * 200, 100_000, window=48)
    with Fabric(jobs, pool, scheme, slow) as fabric:
        all_reduce(fabric, gradients(2, 2, 400 * 62))
    modelled = simulate(jobs, pool, scheme, slow).share_in_switch
    assert 0.3 < modelled < 0.95
    assert fabric.counts["in_switch"] / 800 == pytest.approx(modelled, abs=0.05)


def test_malformed_packets_are_counted_and_dropped():
    with Fabric(jobs_of(2), 8, "switchml") as fabric, socket.socket(type=socket.SOCK_DGRAM) as udp:
        setup = fabric.setup
        good = Packet(0, 0, 1, 0, 0, 1, 62, 0, (), np.full(62, 9))
        changes = {"job": 1, "workers": 4, "slot": 8, "seq": 1, "flags": ANSWER, "grants": [0] * 9}
        bad = [encode(good._replace(**{key: value}), setup.key) for key, value in changes.items()]
        whole = encode(good, setup.key)
        bad += [b"", whole[:-1], whole + b"\0", encode(good, b"stranger")]
        bad += [random.Random(size).randbytes(size) for size in (5, 300, 9000)]
        udp.bind(("127.0.0.1", 0))
        for data in bad:
            udp.sendto(data, setup.switch)
            udp.sendto(data, setup.server)
        arrays = gradients(2, 62)
        np.testing.assert_array_equal(all_reduce(fabric, [arrays])[0][0], exact(arrays))
    assert fabric.counts["malformed"] == 2 * len(bad)


@pytest.mark.parametrize("lengths", [[100], [100, 101]], ids=["dead", "of another length"])
def test_a_worker_that_is_missing_gives_a_time_out(lengths):
    with Fabric(jobs_of(2), 8, "switchml", timeout_s=0.4) as fabric, ExitStack() as stack:
        workers = [stack.enter_context(Worker(fabric.setup, 0, i)) for i in range(len(lengths))]
        with pytest.raises(TimeoutError, match=r"job 5, worker 0: no sum for 0\.4 s"):
            in_threads(workers, map(np.ones, lengths))
        with pytest.raises(TimeoutError, match="never ended"):
            workers[0].all_reduce([1])
    assert not fabric.counts["fragments"]


def test_the_slots_of_a_job_that_dies_in_mid_run_go_to_the_next():
    network = Network(308 * 8e-9 * 1000, 8000, window=16)
    with Fabric(jobs_of(2, 2), 10, network=network, timeout_s=1) as fabric, ExitStack() as stack:
        dying, left, *others = (
            stack.enter_context(Worker(fabric.setup, job, rank))
            for job in (0, 1)
            for rank in (0, 1)
        )
        dying._port.send = _at_most(60, dying._port.send)
        with pytest.raises(TimeoutError):
            in_threads([dying, left], gradients(2, 200 * 62))
        time.sleep(0.3)
        arrays = gradients(2, 300 * 62)
        np.testing.assert_array_equal(in_threads(others, arrays)[0], exact(arrays))
    assert fabric.counts["abandoned"] == 1
    assert fabric.counts["in_switch"] > 300  # with half of the slots, two in three would be


def _at_most(count, send):
    allowed = iter(range(count))
    return lambda *arguments: next(allowed, None) is None or send(*arguments)


def test_mistakes_are_refused_and_no_process_is_left():
    with pytest.raises(InputError, match="one address"):
        Fabric(jobs_of(2), 8, host="")
    with Fabric(jobs_of(2), 8) as fabric:
        for arrays, cause in [
            ([[[1]]], "an array for each"),
            ([[[1], [1, 2]]], "one shape"),
            ([[[1j], [1j]]], "real numbers"),
        ]:
            with pytest.raises(InputError, match=cause):
                all_reduce(fabric, arrays)
    assert multiprocessing.active_children() == []
