"""Builders of small sites: seeded, crowded ones full of ties, and ones written by hand."""

import random
from dataclasses import asdict, replace

import polars as pl

from queuewright import Cluster, History, Node, Outage, Rules, UserLimit
from tests.reference import Job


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
    jobs, now, pace = [], 0, rng.choice([1, 2, 5])
    for row in range(count):
        habit = rng.choice(habits)
        now += rng.choice([0, 0, 1, pace, 2 * pace])
        run_s = rng.choice(
            [0, habit["limit_s"], habit["limit_s"] + 7, *rng.choices(range(1, 20), k=6)]
        )
        eligible = now + rng.choice([0] * 9 + [12])
        jobs.append(Job(row, now, eligible, run_s, user=rng.choice("abc"), **habit))
    outages = (Outage(20, 35), Outage(30, 42)) if rng.random() < 0.3 else ()
    limit = rng.choice([UserLimit()] * 4 + [UserLimit(jobs=2), UserLimit(cpus=12, gpus=4)])
    return jobs, Cluster(tuple(nodes), rules=Rules(outages, limit))
