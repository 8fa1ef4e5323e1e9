"""Seeded workloads that overload eight nodes for about an hour, on Slurm's default intervals."""

import math
from dataclasses import replace
from random import Random

from tests.slurm_lab.lab import CPUS_PER_NODE, Site
from tests.slurm_lab.recording import Job, Workload

USERS = {
    **{"ada": "vision", "bo": "vision", "cy": "speech"},
    **{"di": "speech", "ed": "physics", "flo": "physics"},
}
_ACTIVITY = (5, 2, 3, 1, 3, 1)
_SUBMITTING_S = 2100
_SNAPSHOTS_S = (630, 1230, 1830, 2430)
_SHARES = (
    "modify account vision set fairshare=50",
    "modify account speech set fairshare=30",
    "modify account physics set fairshare=10",
    "modify user bo set fairshare=3",
)


def _jobs(random: Random, count: int):
    """Most share a node, a seventh span several, and a tenth need no GPU."""
    for submit_s in sorted(random.randrange(_SUBMITTING_S) for _ in range(count)):
        nodes = random.choices((1, 2, 3, 4), (86, 9, 2, 3))[0]
        gpus = random.choices((0, 1, 2, 4), (10, 40, 30, 20) if nodes == 1 else (0, 0, 1, 2))[0]
        cpus = gpus * random.choice((1, 2, 4)) or random.choice((4, 8, 12))
        run_s = int(min(max(random.lognormvariate(5.2, 0.6), 45), 600))
        yield Job(
            submit_s=submit_s,
            user=random.choices(list(USERS), _ACTIVITY)[0],
            run_s=run_s,
            limit_min=math.ceil(run_s * random.uniform(1.1, 3) / 60) + 1,
            nodes=nodes,
            cpus=cpus,
            gpus=gpus,
            gpu_type=random.choice((None, None, "a100", "h100")) if gpus else None,
            mem_mb=cpus * random.choice((1000, 2000, 3500)),
        )


def fairshare(seed=1) -> Workload:
    """Fair Tree over two levels of accounts, with a short half-life and billing weights."""
    site = Site(
        conf=(
            # Without `limits`, Slurm does not bill a job for the period in which it ends.
            "AccountingStorageEnforce=associations,limits",
            "PriorityWeightFairshare=100000",
            "PriorityWeightAge=10000",
            "PriorityMaxAge=60",
            "PriorityDecayHalfLife=20",
            "PriorityCalcPeriod=1",
            "PartitionName=gpu Nodes=ALL Default=YES MaxTime=60"
            ' TRESBillingWeights="CPU=1,Mem=0.25G,GRES/gpu:a100=8,GRES/gpu:h100=20"',
        ),
        users=USERS,
        sacctmgr=(
            "add account ai fairshare=25",
            "modify account vision,speech set parent=ai",
            *_SHARES,
        ),
    )
    return Workload(site, tuple(_jobs(Random(seed), 150)), snapshots_s=_SNAPSHOTS_S)


def limits(seed=2) -> Workload:
    """Size, age, QOS, TRES and nice, under limits on a QOS, an account and a user."""
    site = Site(
        conf=(
            "AccountingStorageEnforce=associations,limits,qos",
            "PriorityWeightAge=20000",
            "PriorityMaxAge=30",
            "PriorityWeightJobSize=20000",
            "PriorityWeightQOS=10000",
            "PriorityWeightTRES=CPU=4000,Mem=2000,GRES/gpu=16000",
            "PartitionName=gpu Nodes=ALL Default=YES MaxTime=60",
        ),
        users=USERS,
        sacctmgr=(
            *_SHARES,
            "modify qos normal set priority=40 maxtresperuser=gres/gpu=16",
            "add qos high priority=100 maxjobsperuser=1",
            "add qos low priority=0 grptres=gres/gpu=16",
            "modify account vision,speech,physics set qos=normal,high,low defaultqos=normal",
            "modify account vision set grptres=gres/gpu=18",
            "modify account speech set maxjobs=3",
            "modify user ed set grptres=cpu=64",
        ),
    )
    random = Random(seed)
    jobs = tuple(
        replace(
            job,
            qos=random.choices(("normal", "high", "low"), (6, 2, 2))[0],
            nice=random.choices((None, 1000, 5000), (8, 1, 1))[0],
        )
        for job in _jobs(random, 135)
    )
    return Workload(site, jobs, snapshots_s=_SNAPSHOTS_S)


def tiers(seed=3) -> Workload:
    """Overlapping partitions in tiers, preemption by requeue, whole nodes and a reservation."""
    site = Site(
        conf=(
            "AccountingStorageEnforce=associations",
            "PriorityWeightAge=5000",
            "PriorityMaxAge=60",
            "PriorityWeightFairshare=5000",
            "PriorityWeightPartition=2000",
            "PreemptType=preempt/partition_prio",
            "PreemptMode=REQUEUE",
            "PartitionName=DEFAULT MaxTime=60 PreemptMode=OFF",
            "PartitionName=urgent Nodes=n[5-8] PriorityTier=3",
            "PartitionName=main Nodes=ALL PriorityTier=2 PriorityJobFactor=10 Default=YES",
            "PartitionName=whole Nodes=n[1-4] PriorityTier=2 PriorityJobFactor=5"
            " OverSubscribe=EXCLUSIVE",
            "PartitionName=spare Nodes=ALL PriorityTier=1 PreemptMode=REQUEUE",
        ),
        users=USERS,
        sacctmgr=_SHARES,
    )
    random = Random(seed)

    def routed(job):
        partition = random.choices(("urgent", "main", "whole", "spare"), (10, 55, 7, 28))[0]
        if job.submit_s < 240:  # or they would seldom start early enough to be preempted
            partition = "spare"
        return replace(
            job,
            partition=partition,
            gpu_type=job.gpu_type if partition in ("main", "spare") else None,
            exclusive=partition == "main" and random.random() < 0.1,
        )

    course = (
        Job(
            submit_s=at_s,
            user="flo",
            run_s=150,
            limit_min=4,
            cpus=CPUS_PER_NODE // 2,
            gpus=2,
            reservation="course",
        )
        for at_s in range(1100, 1400, 50)
    )
    reserve = (
        "scontrol create reservation ReservationName=course Nodes=n[3-4] Users=flo"
        " StartTime=now+20minutes Duration=12"
    )
    jobs = (*map(routed, _jobs(random, 115)), *course)
    return Workload(site, jobs, commands=((0, reserve),), snapshots_s=_SNAPSHOTS_S)


WORKLOADS = {make.__name__: make for make in (fairshare, limits, tiers)}
