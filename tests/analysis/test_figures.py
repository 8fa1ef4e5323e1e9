import numpy as np
import polars as pl
import pytest

import queuewright as qw
from queuewright import Cluster
from queuewright.analysis.comparison import change
from queuewright.analysis.groups import labels
from queuewright.analysis.over_time import Bins, mean_level
from queuewright.analysis.periods import complete_from
from queuewright.analysis.what_if import HardwareWorth, accurate_limits, best_order
from tests.sites import history

WEEK = 604_800


@pytest.fixture(scope="module")
def kth(data):
    return qw.read_history(data / "reference" / "kth-sp2.swf.gz")


def test_the_summary_equals_the_published_one(kth):
    summary = qw.summarize(qw.replay(kth, "easy"))
    assert (summary.jobs, summary.max_wait_s) == (28_467, 262_194)
    assert summary.mean_wait_s == pytest.approx(6890.577, abs=1e-3)
    assert summary.mean_bounded_slowdown == pytest.approx(92.8306, abs=1e-4)


def test_use_is_counted_up_to_the_last_submission():
    jobs = history({"cpus": 2, "gpus": 1, "run_s": 50}, {"submit": 100, "run_s": 999})
    summary = qw.summarize(qw.replay(jobs, cluster=Cluster.flat(4, gpus=4)))
    assert (summary.cpu_use, summary.gpu_use) == (0.25, 0.125)


def test_old_jobs_that_sacct_adds_to_a_period_do_not_dilute_its_use():
    schedule = qw.replay(qw.generate(nodes=30, days=40))
    whole = qw.History(schedule.jobs, cluster=schedule.cluster)
    since = whole.jobs["submit"].min() + 30 * 86_400
    held = whole.jobs.head(1).with_columns(start=since + 9999, end=since + 9999, run_s=0)
    jobs = pl.concat([held, whole.jobs.filter(pl.col("end") >= since)], how="vertical_relaxed")
    dump = qw.History(jobs, cluster=schedule.cluster)
    assert complete_from(whole) == whole.jobs["submit"].min()
    assert since <= complete_from(dump) < since + 3600

    last = jobs["submit"].max()
    gpu_s = pl.col("gpus") * (pl.col("end").clip(since, last) - pl.col("start").clip(since, last))
    truth = whole.jobs.select(gpu_s.sum()).item() / (last - since) / schedule.cluster.gpus
    assert qw.summarize(qw.recorded(dump)).gpu_use == pytest.approx(truth, rel=0.01)


def test_fidelity_sums_the_weekly_gaps_and_ignores_thin_weeks():
    def week(number, jobs, wait_s):
        submit = number * WEEK
        return [{"submit": submit, "start": submit + wait_s, "run_s": 2}] * jobs

    jobs = history(*week(0, 21, 10), *week(1, 21, 70), *week(9, 20, 9999), cluster=Cluster.flat(1))
    fit = qw.fidelity(qw.recorded(jobs), qw.replay(jobs))
    assert fit.periods["replayed"].to_list() == [20, 20]
    assert (fit.error, fit.grade) == ((10 + 50) / 80, "poor")


def test_a_replay_of_a_replay_is_exact(kth):
    record = qw.History(qw.replay(kth).jobs, cluster=kth.cluster)
    assert qw.fidelity(qw.recorded(record), qw.replay(record)).error == 0


def test_a_comparison_names_who_loses_and_is_the_same_on_any_number_of_threads(kth):
    table = qw.compare(kth, ["easy", "saf", "fcfs"], workers=1)
    assert table.equals(qw.compare(kth, ["easy", "saf", "fcfs"], workers=3))
    easy, saf, fcfs = table.iter_rows(named=True)
    assert fcfs["mean_wait_change"] == pytest.approx(354175.950 / 6890.577 - 1)
    assert saf["mean_wait_change_low"] < saf["mean_wait_change"] < saf["mean_wait_change_high"] < 0
    assert easy["loser"] is None


def test_the_loser_is_the_group_whose_mean_wait_rises_most():
    jobs = [{"account": "ab"[i % 2], "cpus": 64 if i < 10 else 1, "run_s": 1} for i in range(100)]
    before = history(*jobs).jobs.with_row_index("row").with_columns(wait_s=100)
    extra_s = pl.when(pl.col("cpus") > 1).then(50).otherwise(-5) + (pl.col("account") == "b") * 8
    loser = change(before, before.with_columns(wait_s=100 + extra_s)).loser
    assert (loser.by, loser.group, loser.jobs, loser.extra_wait_s) == ("size", "17–64 CPUs", 10, 54)


def test_the_interval_covers_a_known_change_about_nine_times_in_ten():
    rng = np.random.default_rng(0)
    weeks = history(*({"submit": week * WEEK} for week in range(60))).jobs.with_row_index("row")
    covered = 0
    for _ in range(100):
        before = rng.gamma(4, 250, 60)
        after = before * rng.normal(0.7, 0.2, 60)
        low, high = change(*(weeks.with_columns(wait_s=w) for w in (before, after))).interval
        covered += low < -0.3 < high
    assert 80 <= covered <= 97


def test_accurate_limits_let_a_padded_job_backfill():
    jobs = [{"run_s": 600, "limit_s": 600}, {"cpus": 2, "run_s": 60}, {"run_s": 60, "limit_s": 999}]
    what_if = accurate_limits(qw.replay(history(*jobs), cluster=Cluster.flat(2)))
    assert what_if.change.mean_wait == pytest.approx(600 / (600 + 660) - 1)
    assert not what_if.helps  # three jobs prove nothing


def test_the_best_order_starves_no_one_and_its_worth_comes_true(kth):
    baseline, saf, wfp3 = (qw.replay(kth, name) for name in ("easy", "saf", "wfp3"))
    assert best_order(baseline, [saf]) is None
    best = HardwareWorth(baseline).priced(best_order(baseline, [saf, wfp3]))
    assert best.schedule is wfp3

    bigger = qw.replay(kth, cluster=kth.cluster.scaled(1 + best.hardware_worth))
    later = pl.col("wait_s").filter(pl.col("submit") >= best.since).mean()
    assert bigger.jobs.select(later).item() == pytest.approx(
        wfp3.jobs.select(later).item(), rel=0.1
    )


def test_sizes_are_named_by_their_range():
    sizes = [(1, 0), (4, 0), (5, 0), (64, 0), (4096, 0), (8, 0.5), (8, 2), (8, 8), (8, 9)]
    jobs = pl.DataFrame(sizes, ["cpus", "gpus"], orient="row")
    assert ", ".join(labels(jobs, "size")) == (
        "1 CPU, 2–4 CPUs, 5–16 CPUs, 17–64 CPUs, 1,025–4,096 CPUs,"
        " 1 GPU, 2 GPUs, 5–8 GPUs, 9–16 GPUs"
    )


def test_binned_levels_equal_a_count_of_every_second():
    rng = np.random.default_rng(1)
    begin, weight, lane = rng.integers(-20, 120, 50), rng.integers(1, 9, 50), rng.integers(0, 3, 50)
    end = begin + rng.integers(0, 60, 50)
    expected = np.zeros((3, 105))
    for first, last, amount, row in zip(begin, end, weight, lane, strict=True):
        expected[row, max(first, 0) : max(last, 0)] += amount
    found = mean_level(Bins(0, 7, 15), *map(pl.Series, (begin, end, weight, lane)), lanes=3)
    assert found == pytest.approx(expected.reshape(3, 15, 7).mean(axis=2))
