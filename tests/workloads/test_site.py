import polars as pl
import pytest

import queuewright as qw


@pytest.fixture(scope="module")
def site():
    return qw.generate(days=28, load=0.8)


def test_the_same_seed_gives_the_same_site(site):
    assert site.jobs.equals(qw.generate(days=28, load=0.8).jobs)
    assert not site.jobs.equals(qw.generate(days=28, load=0.8, seed=1).jobs)


def test_the_load_is_as_asked_and_every_job_fits(site):
    gpu_s = site.jobs.select((pl.col("gpus") * pl.col("run_s")).sum()).item()
    assert gpu_s / (site.cluster.gpus * 28 * 86_400) == pytest.approx(0.8, abs=0.02)
    assert qw.replay(site).never_fit.is_empty()


def test_users_repeat_themselves_pad_their_limits_and_work_by_day(site):
    jobs = site.jobs
    assert jobs.n_unique(["user", "cpus", "gpus", "limit_s"]) < len(jobs) / 50
    assert 0.05 < (jobs["run_s"] / jobs["limit_s"]).median() < 0.4
    hour = jobs["submit"] % 86_400 // 3600
    assert hour.is_between(12, 15).sum() > 4 * hour.is_between(1, 4).sum()
