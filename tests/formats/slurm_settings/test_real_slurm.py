"""The reader against what a running Slurm prints and does."""

from itertools import product
from random import Random

from queuewright.formats.slurm_settings import conf_lines, with_setting
from tests.formats.slurm_settings.admission import Ask, may_start
from tests.slurm_lab.lab import Site

SITE = Site(
    conf=(
        "AccountingStorageEnforce=limits",
        "PriorityWeightAge=7",
        "PriorityDecayHalfLife=1:30",
        "PriorityFlags=NO_NORMAL_ALL,SMALL_RELATIVE_TO_TIME",
        "PreemptType=preempt/partition_prio",
        "PreemptMode=REQUEUE",
        "PreemptExemptTime=2:30",
        'PartitionName=open Nodes=ALL Default=YES TRESBillingWeights="CPU=1,Mem=0.25G"',
        "PartitionName=old Nodes=n1 Priority=7 Shared=EXCLUSIVE PreemptMode=OFF",
    ),
    users={"ada": "vision", "bo": "vision", "cy": "speech", "di": "bio"},
    sacctmgr=(
        "add account ai fairshare=25 maxjobs=4 priority=5 grptres=cpu=9,gres/gpu:a100=3",
        "modify account vision,speech set parent=ai",
        "modify user bo set maxjobs=2 fairshare=parent",
        "modify user di set grpjobs=5",
        "add qos capped maxjobsperuser=1 grptres=cpu=3",
        "add qos high maxjobsperuser=3 flags=OverPartQOS",
        "add qos low maxjobsperuser=2 grptres=cpu=5 usagefactor=0.5",
        "modify account ai,bio set qos=normal,high,low",
    ),
)
CAPPED = "PartitionName=capped Nodes=ALL QOS=capped"


def shown(lab, read, *associations):
    return read(
        lab.run("scontrol", "show", "config"),
        lab.run("scontrol", "show", "partition"),
        lab.run("sacctmgr", "-P", "show", "qos"),
        lab.run(*associations or ("sacctmgr", "-P", "show", "assoc", "tree")),
    )


def test_files_and_commands_agree_and_slurm_takes_our_lines(slurm_lab, read):
    lab = slurm_lab(SITE, speed=10)
    settings = shown(lab, read)
    lab.run("sacctmgr", "dump", "lab", "file=/run/dump")
    assert settings == shown(lab, read, "cat", "/run/dump")
    typed = read((lab.etc / "slurm.conf").read_text()).slurm
    assert vars(typed) == vars(settings.slurm) | {"qos": {}, "associations": ()}

    wanted = settings.slurm
    for line in (
        *("PriorityWeightTRES=cpu=3,mem=1G", "PriorityMaxAge=2-3", "PriorityFavorSmall=yes"),
        *("PriorityFlags=", "bf_window=4320", "PreemptExemptTime=0:45"),
    ):
        wanted = with_setting(wanted, line)
    lab.restart_controller(*conf_lines(wanted, since=settings.slurm))
    assert shown(lab, read).slurm == wanted


def test_events_and_reservations(slurm_lab, read):
    lab = slurm_lab(speed=10)
    reserve = ("scontrol", "create", "reservation", "Users=ada", "StartTime=now", "Duration=90")
    lab.run(*reserve, "ReservationName=course", "Nodes=n[1-2]")
    lab.run(*reserve, "ReservationName=upgrade", "Nodes=n[3-4]", "Flags=MAINT")
    lab.run("scontrol", "update", "NodeName=n8", "State=DRAIN", "Reason=xid|79")
    now_s = int(lab.now_s())
    lab.wait_for(lambda: "n8" in lab.run("sacctmgr", "show", "event"))

    def rules(*command):
        return read(lab.run(*command), epoch_s=now_s).rules

    (drained,) = rules("sacctmgr", "show", "event").outages
    assert drained.nodes == {"n8"}
    assert -60 < drained.start <= 1
    live = rules("scontrol", "show", "reservation")
    assert [(it.nodes, it.end - it.start) for it in (*live.reservations, *live.outages)] == [
        ({"n1", "n2"}, 5400),
        ({"n3", "n4"}, 5400),
    ]
    stored = ("sacctmgr", "-P", "show", "reservation", "format=Name,Start,End,NodeNames,Flags")
    assert rules(*stored) == live


def test_slurm_starts_the_jobs_that_the_limits_let_start(slurm_lab, read):
    """Alike jobs of several users, in each partition and QOS, until the limits hold them."""
    lab = slurm_lab(SITE, speed=20)
    lab.restart_controller(CAPPED)
    limits = shown(lab, read).rules.limits
    random = Random(0)

    def all_waiting_are_held():
        reasons = lab.run("squeue", "--noheader", "--states=PENDING", "--format=%r").split()
        return all(reason.startswith(("Assoc", "QOS")) for reason in reasons)

    for partition, qos in product(("open", "capped"), ("normal", "high", "low")):
        users = random.sample([*SITE.users] * 6, 24)
        running, expected = [], []
        for user in users:
            job = lab.submit(user, 9000, f"--partition={partition}", f"--qos={qos}", "--time=200")
            if may_start(limits, ask := Ask(user, SITE.users[user], partition, qos), running):
                running.append(ask)
                expected.append(job)
        lab.wait_for(all_waiting_are_held)
        started = lab.run("squeue", "--noheader", "--states=RUNNING", "--sort=i", "--format=%i")
        assert list(map(int, started.split())) == expected, (partition, qos)
        assert 0 < len(expected) < len(users)
        lab.run("scancel", "--state=PENDING")
        lab.run("scancel", "--state=RUNNING")
        lab.wait_for(lambda: not lab.run("squeue", "--noheader"))
