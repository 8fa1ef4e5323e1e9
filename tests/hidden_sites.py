"""Generated sites whose scheduler has rules that their logs do not state."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import queuewright as qw
from queuewright.model.policy import Order
from queuewright.model.slurm import Priority, Qos, Slurm

HOUR_S, DAY_S = 3600, 86_400
_LOGGED = ("job_id", "user", "account", "qos", "submit", "run_s", "limit_s", "cpus")


@dataclass(frozen=True)
class HiddenSite:
    log: qw.History
    """What the site would publish: no eligible times, and only the size of its machine."""
    jobs: qw.History
    cluster: qw.Cluster
    policy: qw.Policy
    held_share: float

    def mean_wait_s(self, policy=None, capacity=1.0):
        cluster = self.cluster.scaled(capacity)
        return qw.replay(self.jobs, policy or self.policy, cluster=cluster).jobs["wait_s"].mean()


def hidden_site(seed, *, held=0.0, days=120, on_nodes=False):
    """Each has outages, a limit, and priorities by queue and fair-share, all drawn from the seed.
    `held` is the share of jobs that their owners hold, for ten hours on average."""
    rng = np.random.default_rng(seed)
    site = qw.generate(nodes=32, days=days, load=rng.uniform(0.7, 0.8), seed=seed)
    jobs, cluster = site.jobs, site.cluster
    if not on_nodes:
        jobs = jobs.filter(pl.col("gpus") == 0).select(_LOGGED)
        cluster = qw.Cluster.flat(sum(node.cpus for node in cluster.nodes if not node.gpus))
    burst = jobs.select(pl.struct("user", "limit_s").rle_id()).to_series().to_numpy()
    is_held = rng.random(len(jobs)) < held
    jobs = jobs.with_columns(
        qos=rng.choice(["low", "normal", "high"], burst[-1] + 1, p=[0.25, 0.6, 0.15])[burst],
        eligible=pl.col("submit") + (is_held * rng.exponential(10 * HOUR_S, len(jobs))).astype(int),
    )
    ruled = replace(cluster, rules=_rules(rng, jobs["submit"].min(), days, cluster.cpus))
    truth, policy = qw.History(jobs), _policy(rng)
    ran = qw.replay(truth, policy, cluster=ruled)
    log = ran.jobs.drop("eligible")
    if on_nodes:
        log = log.with_columns(ran.table()["node_list"])
    held_s = (ran.jobs["eligible"] - ran.jobs["submit"]).sum()
    log = qw.History(log, f"hidden site {seed}", cluster, generated=True)
    return HiddenSite(log, truth, ruled, policy, held_s / ran.jobs["wait_s"].sum())


def _rules(rng, first, days, cpus):
    outages = []
    for start in first + DAY_S * rng.choice(np.arange(5, days - 5, 5), days // 30, replace=False):
        end = int(start + rng.integers(8, 40) * HOUR_S)
        outages.append(qw.Outage(int(start), end, drain_s=int(rng.choice([0, 3 * DAY_S]))))
    most = [
        qw.Amounts(cpus=int(cpus * rng.uniform(0.25, 0.4))),
        qw.Amounts(jobs=int(rng.integers(6, 16))),
        qw.Amounts(cpu_run_s=int(cpus * rng.uniform(8, 16) * HOUR_S)),
    ][rng.integers(3)]
    return qw.Rules(tuple(outages), (qw.Limit(most=most),))


def _policy(rng):
    weights = Priority(
        age=1000,
        fairshare=rng.choice([300, 1000, 10_000]),
        qos=rng.choice([100, 500, 2000]),
        size=rng.choice([0, 1000]),
        half_life_s=int(rng.choice([2, 7, 14])) * DAY_S,
    )
    qos = {"low": Qos(0), "normal": Qos(1), "high": Qos(3)}
    backfill = [qw.Backfill.EASY, qw.Backfill.SLURM][rng.integers(2)]
    return qw.Policy(
        "hidden", order=Order.MULTIFACTOR, backfill=backfill, slurm=Slurm(weights, qos=qos)
    )
