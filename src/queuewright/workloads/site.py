"""A believable site with CPU and GPU nodes, whose users repeat themselves and pad their limits."""

from dataclasses import replace

import numpy as np
import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import Cluster, Node
from queuewright.model.history import History
from queuewright.model.policy import POLICIES
from queuewright.model.rules import Amounts, Limit, Outage, Rules
from queuewright.model.slurm import Priority, Slurm
from queuewright.simulation.replay import replay
from queuewright.workloads import lublin
from queuewright.workloads.lublin import DAY_S

_FIRST_MONDAY = 1_767_571_200  # 5 January 2026
_LIMITS_S = np.array([10, 30, 60, 120, 240, 480, 720, 1440, 2880, 4320]) * 60
_ACCOUNTS = ("vision", "language", "genomics", "climate", "materials", "physics", "robotics")
_HABITS_PER_USER = 4
_CPU, _GPU = frozenset({"cpu"}), frozenset({"gpu"})
_SHARE_OF_NODES = {
    0.58: Node("cpu", 64, 256_000, partitions=_CPU),
    0.06: Node("big", 64, 1_024_000, features=frozenset({"bigmem"}), partitions=_CPU),
    0.08: Node("l40s-", 48, 256_000, {"l40s": 4}, partitions=_GPU),
    0.16: Node("a100-", 64, 512_000, {"a100": 4}, partitions=_GPU),
    0.12: Node("h100-", 96, 1_024_000, {"h100": 8}, partitions=_GPU),
}


def generate(*, nodes: int = 100, days: int = 60, load: float = 0.8, seed: int = 0) -> History:
    """Jobs that ask for `load` of the CPU nodes' CPUs and of the GPUs. They have no starts."""
    if min(nodes, days, load) <= 0:
        raise InputError("A generated site needs nodes, days and load above zero.")
    rng = np.random.default_rng(seed)
    cluster = _cluster(nodes)
    users = min(max(nodes, 20), 1000)
    cpus = sum(node.cpus for node in cluster.nodes if not node.gpus)
    jobs = pl.concat(
        [
            _jobs(rng, _cpu_habits(rng, users, cpus), pl.col("cpus"), load * cpus, days),
            _jobs(rng, _gpu_habits(rng, users, cluster), pl.col("gpus"), load * cluster.gpus, days),
        ],
        how="diagonal_relaxed",
    ).sort("submit", maintain_order=True)
    return History(jobs, "a generated site", cluster, generated=True)


def demo_history() -> History:
    """A site with a record: what Slurm did with fair-share, a GPU limit and a day of maintenance.

    The history states its hardware, and leaves those rules to be found.
    """
    history = generate(days=28, load=0.75, seed=6)
    assert history.cluster is not None
    maintenance = _FIRST_MONDAY + 7 * DAY_S + 7 * 3600
    outage = Outage(maintenance, maintenance + 12 * 3600, drain_s=3 * DAY_S)
    cluster = replace(history.cluster, rules=Rules((outage,), (Limit(most=Amounts(gpus=32)),)))
    policy = replace(POLICIES["slurm"], slurm=Slurm(Priority(age=1000, fairshare=500, size=1000)))
    schedule = replay(history, policy, cluster=cluster)
    return replace(history, jobs=schedule.jobs.with_columns(schedule.table()["node_list"]))


def _cluster(count: int) -> Cluster:
    nodes = [
        replace(kind, name=f"{kind.name}{number + 1:03}")
        for share, kind in _SHARE_OF_NODES.items()
        for number in range(max(round(share * count), 1))
    ]
    max_time_s = dict.fromkeys(_CPU | _GPU, int(_LIMITS_S[-1]))
    return Cluster(tuple(nodes), max_time_s, origin="generated along with the jobs")


def _cpu_habits(rng: np.random.Generator, users: int, site_cpus: int) -> pl.DataFrame:
    count = users * _HABITS_PER_USER
    mpi = rng.random(count) < 0.2
    nodes = np.where(mpi, lublin.sizes(rng, count, min(max(site_cpus // 64 // 3, 2), 64)), 1)
    cpus = np.where(mpi, 64 * nodes, lublin.sizes(rng, count, 64))
    bigmem = ~mpi & (rng.random(count) < 0.05)
    mem_mb = cpus * np.where(bigmem, 16_000, rng.choice([1000, 2000, 4000, 4000], count))
    habits = pl.DataFrame({"nodes": nodes, "cpus": cpus, "mem_mb": mem_mb}).with_columns(
        partition=pl.lit("cpu"), constraint=pl.when(pl.Series(bigmem)).then(pl.lit("bigmem"))
    )
    return _with_owners(rng, habits, np.log2(cpus) / 12, first_user=0)


def _gpu_habits(rng: np.random.Generator, users: int, cluster: Cluster) -> pl.DataFrame:
    count = users * _HABITS_PER_USER // 2
    size = lublin.sizes(rng, count, min(max(cluster.gpus // 6, 2), 256))
    size[rng.random(count) < 0.35] = 1
    gpu_type = rng.choice(["", "l40s", "a100", "h100"], count, p=[0.4, 0.08, 0.22, 0.3])
    gpu_type[(size > 4) & (gpu_type == "l40s")] = "a100"
    per_node = np.where(gpu_type == "h100", 8, 4)
    nodes = -(-size // per_node)
    gpus = np.where(nodes > 1, nodes * per_node, size)
    habits = pl.DataFrame(
        {
            "nodes": nodes,
            "gpus": gpus,
            "cpus": gpus * rng.choice([4, 8, 12], count),
            "mem_mb": gpus * rng.choice([16_000, 32_000, 64_000], count),
            "gpu_type": gpu_type,
        }
    ).with_columns(pl.col("gpu_type").replace("", None), partition=pl.lit("gpu"))
    return _with_owners(rng, habits, 0.3 + np.log2(gpus) / 12, first_user=users * 3 // 4)


def _with_owners(
    rng: np.random.Generator, habits: pl.DataFrame, width: np.ndarray, first_user: int
) -> pl.DataFrame:
    """A habit is a script that its owner submits again and again, with the same limit."""
    count = len(habits)
    user = first_user + np.arange(count) // _HABITS_PER_USER
    usual_s = np.maximum(lublin.run_times_s(rng, width), 20)
    padded = np.searchsorted(_LIMITS_S, usual_s * rng.uniform(1.5, 6, count))
    careless = rng.random(count) < 0.15
    limit_s = _LIMITS_S[np.where(careless, rng.integers(7, 10, count), np.minimum(padded, 9))]
    return habits.with_columns(
        user=pl.Series([f"user{number + 1:03}" for number in user], dtype=pl.Categorical),
        account=pl.Series(np.array(_ACCOUNTS)[user % len(_ACCOUNTS)], dtype=pl.Categorical),
        name=pl.Series(
            [f"job{i % _HABITS_PER_USER}.sh" for i in range(count)], dtype=pl.Categorical
        ),
        limit_s=limit_s,
        usual_s=usual_s,
        burst=np.where((habits["nodes"].to_numpy() == 1) & (rng.random(count) < 0.2), 12, 1.5),
        weight=rng.lognormal(0, 1, count),
    ).cast({pl.String: pl.Categorical})


def _jobs(
    rng: np.random.Generator, habits: pl.DataFrame, size: pl.Expr, in_use: float, days: int
) -> pl.DataFrame:
    """Bursts of the habits, as many as keep `in_use` of the resource busy on average."""
    chance = (habits["weight"] / habits["weight"].sum()).to_numpy()
    work_of_burst = habits.select(size * pl.col("usual_s") * pl.col("burst")).to_series().to_numpy()
    wanted = in_use * days * DAY_S
    bursts = int(1.5 * wanted / (chance @ work_of_burst)) + 10
    habit = rng.choice(len(habits), bursts, p=chance)
    burst = np.repeat(np.arange(bursts), rng.geometric(1 / habits["burst"].to_numpy()[habit]))
    count = len(burst)

    crashed = pl.Series(rng.random(count) < 0.1)
    natural_s = pl.col("usual_s") * rng.lognormal(0, 0.5, count)
    run_s = pl.when(crashed).then(pl.Series(rng.uniform(1, 60, count))).otherwise(natural_s)
    jobs = (
        habits.drop("burst", "weight")[habit[burst]]
        .with_columns(burst=burst, run_s=run_s.ceil().cast(pl.Int64).clip(1, "limit_s"))
        .with_columns(
            state=pl.when(crashed)
            .then(pl.lit("FAILED"))
            .when(pl.col("run_s") == pl.col("limit_s"))
            .then(pl.lit("TIMEOUT"))
            .otherwise(pl.lit("COMPLETED"))
            .cast(pl.Categorical)
        )
        .filter((size * pl.col("run_s")).cum_sum() <= wanted)
    )
    burst = jobs["burst"].to_numpy()
    began = lublin.arrivals_s(rng, burst.max(initial=0) + 1, days)
    submit = _FIRST_MONDAY + began[burst] + rng.integers(0, 90, len(jobs))
    depends = rng.random(len(jobs)) < 0.04
    eligible = submit + depends * rng.exponential(3600, len(jobs)).astype(np.int64)
    return jobs.drop("burst", "usual_s").with_columns(submit=submit, eligible=eligible)
