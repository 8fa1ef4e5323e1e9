"""Builders of small sites: seeded, crowded ones full of ties, and ones written by hand."""

import random
from dataclasses import asdict, replace

import polars as pl

from queuewright import Amounts, Cluster, History, Limit, Node, Outage, Rules, Scope
from queuewright.model.slurm import (
    Association,
    BackfillLoop,
    Partition,
    Preemption,
    Priority,
    Qos,
    Slurm,
)
from tests.reference import Job

ACCOUNTS = {"ann": "vision", "bo": "vision", "cy": "speech", "di": "physics"}


def history(*jobs, cluster=None):
    """From dicts, each with a `submit` of 0 and one CPU unless it says otherwise."""
    rows = [{"submit": 0, "cpus": 1} | job for job in jobs]
    return History(pl.DataFrame(rows, infer_schema_length=None, strict=False), cluster=cluster)


def as_history(jobs, cluster, recorded=False):
    rows = [
        asdict(replace(job, placed=None, devices=None))
        | {"node_list": ",".join(sorted({node.name for node in job.placed})) if recorded else None}
        | {"start": job.start if recorded else None, "gpus": float(job.gpus)}
        for job in jobs
    ]
    return history(*rows, cluster=cluster)


def flat_site(seed, count=80):
    rng = random.Random(seed)
    pool = Node("pool", 12, mem_mb=rng.choice([30, 1000]), pooled=True)

    def request():
        return {"cpus": rng.choice([1, 1, 2, 3, 4, 6, 8, 12, 13]), "mem_mb": rng.randrange(20)}

    return _site(rng, [pool], request, count)


def node_site(seed, count=80, fractions=False, stacks=False, width=1):
    """`width` multiplies the nodes, to go past the 64 of one word."""
    rng = random.Random(seed)
    overlap = frozenset({"all"} if seed % 3 == 0 else ())
    cpu, gpu = overlap | {"cpu"}, overlap | {"gpu"}
    kinds = [
        Node("c", 4, 8, partitions=cpu),
        Node("a", 6, 12, {"a100": 2}, partitions=gpu),
        Node("c", 8, 8, features=frozenset({"fast"}), partitions=cpu),
        Node("h", 8, 16, {"h100": 4}, partitions=gpu),
    ]
    if seed % 2 and not fractions:
        kinds.append(Node("m", 8, 16, {"a100": 1, "h100": 2}, partitions=gpu))
    kinds += rng.choices(kinds, k=4 * width)
    nodes = [replace(kind, name=f"{kind.name}{i}") for i, kind in enumerate(kinds)]

    def request():
        n = rng.choice([1, 1, 1, 1, 2, 2, 3]) * rng.choice([1, width // 2 + 1])
        job = {"nodes": n, "cpus": n * rng.choice([1, 2, 4, 4, 8]), "mem_mb": n * rng.randrange(9)}
        if stacks and n > 1 and rng.random() < 0.6:
            gpus = rng.choice([0, 0, n + 1, 2 * n + 1])
            cpus = 2 * gpus or rng.choice([c for c in range(n, 7 * n) if c / n not in (4, 6)])
            job |= {"min_nodes": 1, "cpus": cpus, "mem_mb": cpus * rng.randrange(3), "gpus": gpus}
            return job | {"partition": "gpu" if gpus else "cpu"}
        job["exclusive"] = seed % 4 == 1 and not fractions and rng.random() < 0.3
        if rng.random() < 0.45:
            partition = rng.choice(["cpu", *overlap])
            return job | {"partition": partition, "constraint": rng.choice([None, None, "fast"])}
        gpus = rng.choice([1, 1, 2, 4, *([0.25, 0.3, 0.5, 0.6, 0.7] if fractions else [])])
        if gpus < 1:
            job |= {"cpus": n, "mem_mb": n}
        gpu_type = rng.choice([None, "a100", "h100"])
        return job | {"partition": "gpu", "gpus": n * gpus, "gpu_type": gpu_type}

    return _site(rng, nodes, request, count)


def _site(rng, nodes, request, count):
    habits = [request() | {"limit_s": rng.choice([5, 10, 20, 40])} for _ in range(count // 3)]
    for habit in habits:
        habit |= {"qos": rng.choice(["normal", "normal", "high"]), "nice": rng.choice([0, 0, 90])}
    jobs, now, pace = [], 0, rng.choice([1, 2, 5])
    for row in range(count):
        habit = rng.choice(habits)
        now += rng.choice([0, 0, 1, pace, 2 * pace])
        run_s = rng.choice(
            [0, habit["limit_s"], habit["limit_s"] + 7, *rng.choices(range(1, 20), k=6)]
        )
        eligible = now + rng.choice([0] * 9 + [12])
        user = rng.choice(list(ACCOUNTS))
        jobs.append(Job(row, now, eligible, run_s, user=user, account=ACCOUNTS[user], **habit))
    return jobs, Cluster(tuple(nodes), rules=_rules(rng, nodes))


def _rules(rng, nodes):
    some = frozenset(node.name for node in rng.choices(nodes, k=3))
    outages = [
        Outage(20, 35),
        Outage(30, 42),
        Outage(50, 90, some, share=0.5 if nodes[0].pooled else 1),
        Outage(100, 120, drain_s=25),
        Outage(60, 75, some, drain_s=1000),
    ]
    limits = [
        Limit(most=Amounts(jobs=2)),
        Limit(most=Amounts(cpus=12, gpus=4)),
        Limit(most=Amounts(cpus=5), start=40, end=130),
        Limit(most=Amounts(nodes=3), per=("account",)),
        Limit(most=Amounts(jobs=1), per=(), scope=Scope(qos=frozenset({"high"}))),
        Limit(most=Amounts(cpu_run_s=200), scope=Scope(accounts=frozenset({"vision"}))),
    ]
    chosen = (rng.sample(rules, rng.choice([0, 0, 1, 3])) for rules in (outages, limits))
    return Rules(*map(tuple, chosen))


def timeless(cluster):
    """Without the rules under which a cause can change while nothing happens."""
    outages = tuple(replace(outage, drain_s=0) for outage in cluster.rules.outages)
    limits = tuple(limit for limit in cluster.rules.limits if not limit.most.cpu_run_s)
    return replace(cluster, rules=Rules(outages, limits))


def slurm_settings(seed, preempts=True):
    rng = random.Random(seed)

    def seldom(value):
        return rng.choice([0, 0, 0, value])

    mode = rng.choice(["requeue", "cancel"])
    preemption = Preemption("partition", mode, seldom(5), requeue_delay_s=3)
    return Slurm(
        Priority(
            **{name: rng.choice([0, 101, 1009]) for name in ("age", "fairshare", "size", "qos")},
            max_age_s=61,
            half_life_s=rng.choice([0, 7, 30]),
            calc_period_s=rng.choice([1, 10]),
        ),
        BackfillLoop(
            enabled=rng.random() < 0.9,
            interval_s=rng.choice([1, 4]),
            window_s=rng.choice([15, 70]),
            resolution_s=rng.choice([1, 3]),
            max_job_test=rng.choice([4, 500]),
            max_job_start=seldom(1),
            max_job_user=seldom(2),
            max_job_part=seldom(3),
            job_part_count_reserve=seldom(1),
            min_age_reserve_s=seldom(10),
            min_prio_reserve=seldom(100),
        ),
        preemption if preempts and seed % 3 == 0 else Preemption(),
        {
            "cpu": Partition(tier=rng.choice([1, 2, 3])),
            "gpu": Partition(tier=3, billing={"cpu": 0.5, "gres/gpu": 4}),
            "all": Partition(tier=2),
        },
        {"normal": Qos(priority=3), "high": Qos(priority=7, usage_factor=2)},
        (
            Association("ai", shares=3),
            Association("physics", shares=2),
            Association("vision", parent="ai", shares=7),
            Association("speech", parent="ai", shares=5),
            Association("speech", "idle"),
            *(Association(account, user, shares=len(user)) for user, account in ACCOUNTS.items()),
        ),
    )
