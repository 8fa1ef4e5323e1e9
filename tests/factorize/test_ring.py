"""The ring, whatever the timing."""

import itertools
import os
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from llvmlite import binding as llvm

from queuewright.factorize import MatrixFactorization, inputs, ring, team
from queuewright.factorize.cpu import CpuWorker
from queuewright.factorize.grid import Coding, Columns, Grid
from queuewright.factorize.state import PROBE
from queuewright.factorize.training import Training
from tests.factorize.tables import low_rank, rmse

PAIRS, RATINGS, *HELD = low_rank()


class Watched(CpuWorker):
    """Calls `before` and `after` around each block, while it owns the block."""

    def __init__(self, before, after=lambda block: None):
        self.before, self.after = before, after

    def advance(self, seat, share, leg, squares, step, until):
        block = ring.block_at(seat, step)
        self.before(block, share, step // seat.blocks, leg)
        unseen = seat._replace(outbox=ring.counters(1)[0])
        done = super().advance(unseen, share, leg, squares, step, step + 1)
        self.after(block)
        ring.publish(seat.outbox, done)
        return done


def train(workers, **settings):
    settings = {"n_factors": 32, "n_epochs": 6, "speeds": np.ones(len(workers))} | settings
    run = Training(workers=workers, **settings)
    return run, run.fit(inputs.ratings_of(PAIRS, RATINGS))[0]


def ratings_in(share, block, blocks):
    tiles = np.arange(len(share.first)).reshape(blocks, -1)[block]
    return np.concatenate([share.ratings[share.first[t] : share.last[t]] for t in tiles])


@pytest.mark.parametrize(("count", "cache_bytes"), [(2, 2**20), (3, 1024), (5, 2**20)])
def test_under_random_delays_each_rating_is_met_once_an_epoch_and_no_block_has_two_owners(
    count, cache_bytes, monkeypatch
):
    monkeypatch.setattr(team, "cache_bytes", lambda: cache_bytes)
    owners = [threading.Lock() for _ in range(count * CpuWorker.in_hand)]
    met, legs, delays = {}, [], random.Random(count)

    def take(block, share, epoch, leg):
        assert owners[block].acquire(blocking=False)
        ratings = ratings_in(share, block, len(owners))
        items = ratings["item"] % PROBE
        assert ((leg.block_edges[block] <= items) & (items < leg.block_edges[block + 1])).all()
        assert ((share.users[0] <= ratings["user"]) & (ratings["user"] < share.users[1])).all()
        legs.append(leg)  # so that its id stays its own
        met.setdefault((id(leg), epoch), []).extend(zip(ratings["user"], items, strict=True))
        time.sleep(delays.choice([0, 0, 0.001, 0.01]))

    _, delayed = train([Watched(take, lambda block: owners[block].release())] * count)
    assert len(met) == 6
    for rows in map(np.array, met.values()):
        pairs = zip(
            delayed.user_index.ids[rows[:, 0]], delayed.item_index.ids[rows[:, 1]], strict=True
        )
        assert sorted(pairs) == sorted(map(tuple, PAIRS))
    # Workers that hand over in compiled code, at full speed, do the very same.
    _, prompt = train([CpuWorker()] * count)
    assert np.array_equal(delayed.items.rows, prompt.items.rows)
    assert np.array_equal(delayed.users.rows, prompt.users.rows)


def test_a_worker_runs_ahead_of_a_stalled_neighbour_by_the_blocks_in_hand():
    taken, seen = [], []

    def stall(*_):
        if not seen:
            while len(taken) < CpuWorker.in_hand:
                time.sleep(0.001)
            time.sleep(0.05)
            seen.append(len(taken))

    train([Watched(stall), Watched(lambda block, *_: taken.append(block))])
    assert seen == [CpuWorker.in_hand]


def test_shares_follow_given_speeds():
    run, _ = train([CpuWorker()] * 3, speeds=np.array([1.0, 3, 4]))
    sizes = [share.size / len(RATINGS) for share in run.team.shares]
    assert sizes == pytest.approx([1 / 8, 3 / 8, 1 / 2], abs=0.01)


def test_shares_follow_measured_speeds(monkeypatch):
    clock = threading.local()
    monkeypatch.setattr(time, "perf_counter", lambda: getattr(clock, "s", 0.0))

    def costing(seconds_a_rating):
        def spend(block, share, epoch, leg):
            ratings = ratings_in(share, block, len(leg.block_edges) - 1)
            clock.s = time.perf_counter() + seconds_a_rating() * len(ratings)

        return Watched(spend)

    sizes, second_s = [], [4e-6]

    def halfway(done, planned):
        if done >= 4 and not sizes:
            sizes.append(run.team.shares[1].size / len(RATINGS))
            second_s[0] = 1e-6

    workers = [costing(lambda: 1e-6), costing(lambda: second_s[0])]
    run = Training(workers=workers, n_factors=32, n_epochs=12, progress=halfway)
    run.fit(inputs.ratings_of(PAIRS, RATINGS))
    sizes.append(run.team.shares[1].size / len(RATINGS))
    assert sizes == pytest.approx([1 / 5, 1 / 2], abs=0.01)


def test_workers_sit_in_the_order_of_the_cheapest_links():
    costs = np.ones((4, 4))
    costs[[0, 2, 1, 3], [2, 1, 3, 0]] = 0
    visits = []
    workers = [
        Watched(lambda block, *_, name=name: visits.append(name) if block == 0 else None)
        for name in range(4)
    ]
    train(workers, link_costs=costs)
    assert visits == [0, 2, 1, 3] * 6


def test_the_estimator_takes_speeds_and_link_costs():
    model = MatrixFactorization(n_workers=3, speeds="measured", link_costs=np.ones((3, 3)))
    assert rmse(model.fit(PAIRS, RATINGS), *HELD) < 0.14


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_or_ctrl_c_stops_the_ring_and_leaves_the_checkpoint(failure, tmp_path):
    path, steps = tmp_path / "checkpoint.npz", itertools.count()

    def work(*_):
        step = next(steps)
        if step == 50 and failure is ZeroDivisionError:
            raise ZeroDivisionError
        if step == 50:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.02 * (step >= 50))

    threads, handler = (
        threading.active_count(),
        signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with pytest.raises(failure):
        train([Watched(work), CpuWorker()], n_epochs=10_000, checkpoint=path, checkpoint_every=6)
    signal.signal(signal.SIGINT, handler)
    assert next(steps) < 100
    assert threading.active_count() == threads
    assert MatrixFactorization.load(path).n_epochs_ % 6 == 0
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("users", "count"), [(3, 500), (2_000, 40_000), (100_000, 3_000)])
def test_the_grid_keeps_every_rating_once(users, count):
    draw = np.random.default_rng(0).integers
    columns = Columns(
        *(draw(n, size=count, dtype="u4") for n in (users, 50)), np.arange(count * 1.0)
    )
    with ThreadPoolExecutor(2) as pool:
        grid = Grid(columns, Coding(0.0, 1.0, 0.25), range(users), np.array([0, 9, 9, 50]), pool, 3)
    shares = grid.shares(np.array([1.0, 2.0]))
    found = np.concatenate([ratings_in(share, 0, 1) for share in shares])
    assert grid.probes == (found["item"] >= PROBE).sum() == pytest.approx(count / 4, rel=0.4)
    if count > users:
        assert (np.diff(ratings_in(shares[0], 2, 3)["user"].astype(int)) >= 0).all()
    found.sort(order="value")
    assert np.array_equal([found["user"], found["item"] % PROBE, found["value"]], columns)


def test_on_arm_a_block_is_taken_with_acquire_and_passed_with_release():
    def hand_over(seat, step):
        if ring.may_take(seat, step):
            ring.pass_on(seat, step)

    compiled = numba.njit(hand_over, _nrt=False, no_cfunc_wrapper=True)
    compiled(ring.alone(3), 0)
    (code,) = compiled.inspect_llvm().values()
    orders = set(re.findall(r"(load|store) atomic i64.* (\w+), align", code))
    assert orders == {("load", "acquire"), ("store", "release")}

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assembly = arm.emit_assembly(llvm.parse_assembly(re.sub(r"(?m)^target .*", "", code)))
    assert set(re.findall(r"\b(ldar|stlr)\b", assembly)) == {"ldar", "stlr"}
