from itertools import product
from random import Random

import pytest

from queuewright.model.rules import Amounts, Limit, Scope
from tests.formats.slurm_settings.admission import Ask, holders

PARENTS = {"root": "", "ai": "root", "bio": "root", "speech": "ai", "vision": "ai"}
MEMBERS = [
    *(("ada", "vision"), ("bo", "vision"), ("bo", "speech")),
    *(("cy", "bio"), ("cy", "ai"), ("ada", "bio")),
]
PARTITIONS, QOS = ("p", "q", "r"), ("low", "normal", "high")
IN_QOS = ("GrpJobs", "MaxJobsPU", "MaxJobsPA", "GrpTRES", "MaxTRESPU", "MaxTRESPA")
IN_ASSOCIATIONS = ("GrpJobs", "MaxJobs", "GrpTRES")


class RandomSite:
    """Limits are {(column, TRES or "jobs"): amount}."""

    def __init__(self, random):
        def limits(columns, chance):
            kinds = [
                (c, t) for c in columns for t in (["jobs"] if "Jobs" in c else ["cpu", "node"])
            ]
            return {kind: random.choice((2, 3)) for kind in kinds if random.random() < chance}

        self.qos = {name: limits(IN_QOS, 0.25) for name in QOS}
        self.over = {name for name in QOS if random.random() < 0.3}
        self.partition_qos = {name: random.choice(("", "", *QOS)) for name in PARTITIONS}
        self.accounts = {name: limits(IN_ASSOCIATIONS, 0.3) for name in PARENTS}
        self.users = {
            (user, account, partition): limits(IN_ASSOCIATIONS, 0.3)
            for (user, account), partition in product(MEMBERS, ("", *PARTITIONS))
            if not partition or random.random() < 0.1
        }

    def files(self):
        def row(names, limits, columns):
            def cell(column):
                pairs = [f"{tres}={n}" for (c, tres), n in limits.items() if c == column]
                return ",".join(pairs).removeprefix("jobs=")

            return "|".join((*names, *map(cell, columns)))

        conf = [f"PartitionName={p} QOS={q or 'N/A'}" for p, q in self.partition_qos.items()]
        qos = [
            row((name, "OverPartQOS" * (name in self.over)), limits, IN_QOS)
            for name, limits in self.qos.items()
        ]
        associations = [
            *(row((a, PARENTS[a], "", ""), it, IN_ASSOCIATIONS) for a, it in self.accounts.items()),
            *(row((a, "", u, p), it, IN_ASSOCIATIONS) for (u, a, p), it in self.users.items()),
        ]
        headers = (
            "AccountingStorageEnforce=limits",
            "|".join(("Name", "Flags", *IN_QOS)),
            "|".join(("Account", "ParentName", "User", "Partition", *IN_ASSOCIATIONS)),
        )
        bodies = (conf, qos, associations)
        return ["\n".join((top, *body, "")) for top, body in zip(headers, bodies, strict=True)]

    def holders(self, ask):
        """Walk the order of precedence for one job, the obvious way."""
        order = [self.partition_qos[ask.partition], ask.qos]
        by_qos = {}
        for name in filter(None, order[::-1] if ask.qos in self.over else order):
            by_qos = self.qos[name] | by_qos
        found = {(*kind, amount) for kind, amount in by_qos.items()}

        account, pair = ask.account, (ask.user, ask.account)
        chain = [self.users.get((*pair, ask.partition), self.users[*pair, ""])]
        while account:
            chain.append(self.accounts[account])
            account = PARENTS[account]
        for limits in chain:
            found |= {(*k, n) for k, n in limits.items() if k[0] != "MaxJobs" and k not in by_qos}
        max_jobs = [it["MaxJobs", "jobs"] for it in chain if ("MaxJobs", "jobs") in it]
        if max_jobs and not by_qos.keys() & {("MaxJobsPU", "jobs"), ("MaxJobsPA", "jobs")}:
            found.add(("MaxJobs", "jobs", max_jobs[0]))
        return found


@pytest.mark.parametrize("seed", range(60))
def test_each_job_is_held_by_the_limits_that_come_first(read, seed):
    site = RandomSite(Random(seed))
    limits = read(*site.files()).rules.limits
    for member, partition, qos in product(MEMBERS, PARTITIONS, QOS):
        ask = Ask(*member, partition, qos)
        found = {
            (limit.evidence.removeprefix("sacctmgr: "), tres, amount)
            for limit in holders(limits, ask)
            for tres, field in (("jobs", "jobs"), ("cpu", "cpus"), ("node", "nodes"))
            if (amount := getattr(limit.most, field))
        }
        assert found == site.holders(ask), ask


def test_who_is_counted_and_in_what_units(read):
    limits = read(
        """
        Name|GrpTRESRunMins|MaxTRESPerUser|MaxJobsPA
        gpu|gres/gpu=100,cpu=2K|mem=1.5T,gres/gpu:a100=2,node=3|4
        """,
        """
        Parent - 'root'
        Account - 'ai':GrpCPUs=100
        Parent - 'ai'
        Account - 'vision':GrpTRES=gres/gpu:a100=5,gres/gpu=8:GrpJobs=-1
        """,
    ).rules.limits
    in_qos = Scope(qos=frozenset({"gpu"}))
    assert [(limit.most, limit.per, limit.scope) for limit in limits] == [
        (Amounts(gpu_run_s=6000, cpu_run_s=2048 * 60), (), in_qos),
        (Amounts(jobs=4), ("account",), in_qos),
        (Amounts(nodes=3, mem_mb=3 * 2**19, gpus_of_type={"a100": 2}), ("user",), in_qos),
        (Amounts(cpus=100), (), Scope(accounts=frozenset({"ai", "vision"}))),
        (Amounts(gpus=8, gpus_of_type={"a100": 5}), ("account",), Scope(accounts={"vision"})),
    ]


@pytest.mark.parametrize(
    ("enforce", "count"),
    [("none", 0), ("associations,qos", 0), ("limits", 1), ("qos,SAFE", 1), ("all", 1)],
)
def test_limits_hold_only_where_they_are_enforced(read, enforce, count):
    settings = read("Name|GrpJobs|MaxSubmitPU\nlow|3|9\n", f"AccountingStorageEnforce={enforce}")
    assert len(settings.rules.limits) == count
    assert settings.not_modelled == ("MaxSubmitJobsPU",) * count


def test_an_association_finds_its_partition_in_any_letter_case(read):
    conf = "AccountingStorageEnforce=limits\nPartitionName=GPU\nPartitionName=cpu"
    table = "Account|User|Partition|MaxJobs\nai|ada||9\nai|ada|gpu|1\n"
    limits = read(conf, table).rules.limits
    assert [(it.most.jobs, it.scope.partitions) for it in limits] == [(9, {"cpu"}), (1, {"GPU"})]


def test_amounts_that_cannot_be_expressed_are_listed(read):
    settings = read("Name|Flags|GrpTRES|GrpTRESMins\na|Relative|cpu=50|\nb||billing=9|cpu=1\n")
    assert settings.rules.limits == ()
    assert settings.not_modelled == ("GrpTRES=billing", "GrpTRESMins", "QOS Flags=Relative")


def test_ten_thousand_associations_need_few_limits(read):
    rows = ["Account|ParentName|User|MaxJobs|GrpTRES", "root|||50|"]
    for account in range(500):
        rows.append(f"a{account}|root||50|cpu=1000")
        rows += [f"a{account}||u{account}-{n}|{500 if n == 7 else 50}|" for n in range(20)]
    limits = read("\n".join([*rows, ""])).rules.limits
    assert [
        (limit.most, len(limit.scope.users), len(limit.scope.accounts)) for limit in limits
    ] == [
        (Amounts(cpus=1000), 0, 500),
        (Amounts(jobs=50), 9500, 0),
        (Amounts(jobs=500), 500, 0),
    ]


def test_a_limit_that_everyone_inherits_has_no_scope(read):
    dump = "Cluster - c:MaxJobs=5\nParent - root\nAccount - ai\nUser - root\nParent - ai\nUser - bo"
    assert read(dump).rules.limits == (
        Limit(most=Amounts(jobs=5), per=("user", "account"), evidence="sacctmgr: MaxJobs"),
    )
