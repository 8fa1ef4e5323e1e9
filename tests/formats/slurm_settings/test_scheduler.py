from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuewright.errors import InputError
from queuewright.formats.slurm_settings import conf_lines, read_settings, with_setting
from queuewright.formats.slurm_settings.keys import KEYS
from queuewright.model.slurm import BackfillLoop, Partition, Preemption, Priority, Slurm

DAY = 86_400


def site(data, name):
    return read_settings([data / "hpc" / "slurm-conf" / name / "slurm.conf"])


def test_circe_preempts_one_partition_on_whole_nodes(data):
    settings = site(data, "circe")
    assert settings.slurm.priority == Priority(
        age=1000,
        fairshare=100_000,
        size=1000,
        partition=10_000,
        max_age_s=DAY,
        half_life_s=2 * DAY,
        favor_small=True,
    )
    assert settings.slurm.preemption == Preemption("partition", "cancel", exempt_s=1800)
    assert settings.slurm.partitions["hp"] == Partition(tier=3, preempt_mode="off")
    assert settings.slurm.partitions["backfill"] == Partition(tier=1)
    assert settings.rules.exclusive == set(settings.slurm.partitions)
    assert {"default_queue_depth=5000", "GraceTime=600"} < set(settings.not_modelled)
    assert settings.has_priorities


def test_cirrus_has_spaces_around_its_equals_signs(data):
    slurm = site(data, "cirrus").slurm
    assert slurm.priority == Priority(
        age=500,
        fairshare=300,
        qos=10_000,
        max_age_s=28 * DAY,
        half_life_s=4 * DAY,
        calc_period_s=60,
    )
    assert slurm.backfill == BackfillLoop(window_s=7 * DAY, max_job_test=1000)
    assert slurm.partitions["gpu"].billing == {"gres/gpu": 1}


def test_ub_uses_the_old_priority_key_and_raw_tres(data):
    slurm = site(data, "ub-medium").slurm
    assert slurm.partitions["debug"] == Partition(tier=700, priority=700)
    assert slurm.priority.tres == {"cpu": 0, "mem": 0.03, "gres/gpu": 30_000}
    assert slurm.priority.raw == {"tres"}


@pytest.mark.parametrize("version", ["22.05", "24.11"])
def test_what_scontrol_and_sacctmgr_show_among_everything_else(data, version):
    settings = read_settings(sorted((data / "slurm-captures" / version).iterdir()), timezone="UTC")
    assert settings.slurm.priority == Priority(
        age=1000, fairshare=10_000, size=1000, qos=2000, calc_period_s=60
    )
    assert {name: qos.priority for name, qos in settings.slurm.qos.items()} == {
        "normal": 0,
        "high": 100,
    }
    shares = {a.account: a.shares for a in settings.slurm.associations if not a.user}
    assert shares == {"ops": 1, "physics": 40, "vision": 60}
    assert [text.split()[0] for text in settings.not_modelled] == [
        *("batch_sched_delay=0", "bf_continue", "ParentName"),
        *("sched_interval=1", "TopologyPlugin=topology/tree"),
    ]


@pytest.mark.parametrize(
    ("text", "total_s"),
    [
        ("90", 5400),
        ("1:30", 120),  # Slurm rounds up to minutes
        ("1:30:00", 5400),
        ("2-12", 216_000),
        ("2-0:30", 174_600),
        ("1-00:01:00", 86_460),
        ("0", 0),
    ],
)
def test_times(text, total_s):
    assert with_setting(Slurm(), f"PriorityDecayHalfLife={text}").priority.half_life_s == total_s


def test_basic_priority_ignores_the_weights(read):
    settings = read("PriorityType=priority/basic\nPriorityWeightAge=9\nPriorityWeightTRES=cpu=4")
    assert settings.slurm.priority == Priority()


def test_what_cannot_be_expressed_is_listed(read):
    settings = read("""
        PriorityFlags=DEPTH_OBLIVIOUS,MAX_TRES,NO_NORMAL_ALL
        PriorityUsageResetPeriod=MONTHLY
        PreemptType=preempt/qos
        PreemptMode=SUSPEND,GANG
        SelectTypeParameters=CR_Core
        SchedulerParameters=bf_window=50000,bf_interval=-1,defer,max_script_size=9,sched_interval=60
        PartitionName=a OverSubscribe=FORCE:4 TRESBillingWeights="Mem=2G,License/x=3,CPU=-1"
        PartitionName=b Shared=EXCLUSIVE GraceTime=0
    """)
    assert settings.not_modelled == (
        "bf_window=50000",
        "defer",
        "OverSubscribe=FORCE:4",
        "PreemptMode=SUSPEND,GANG",
        "PriorityFlags=DEPTH_OBLIVIOUS",
        "PriorityUsageResetPeriod=MONTHLY",
        "SelectTypeParameters=CR_Core",
        "TRESBillingWeights=cpu=-1",
        "TRESBillingWeights=license/x=3",
    )
    assert settings.slurm.priority == Priority(
        bill_largest=True, raw=frozenset({"association", "partition", "qos", "tres"})
    )
    assert settings.slurm.backfill == BackfillLoop(enabled=False)
    assert settings.slurm.partitions["a"].billing == {"mem": 2 / 1024}
    assert settings.rules.exclusive == {"b"}


def test_a_requeued_job_waits_for_its_credential_unless_told_otherwise(read):
    conf = "ClusterName=c\nAuthInfo=cred_expire=30\n"
    assert read(conf).slurm.preemption.requeue_delay_s == 30
    assert read(f"{conf}SchedulerParameters=requeue_delay=5").slurm.preemption.requeue_delay_s == 5


def test_a_bad_value_names_its_line(read):
    with pytest.raises(InputError, match=r"line 2: PriorityMaxAge: '7d' is not a time such as"):
        read("ClusterName=c\nPriorityMaxAge=7d")


def test_a_what_if_changes_only_what_it_names():
    before = Slurm(Priority(size=3), BackfillLoop(max_job_user=9), partitions={"a": Partition(2)})
    after = with_setting(before, " priorityweightAGE = 5000 ")
    after = with_setting(after, "BF_WINDOW=4320")
    after = with_setting(after, "SchedulerParameters=bf_interval=60,bf_max_job_test=7")
    assert after == replace(
        before,
        priority=Priority(size=3, age=5000),
        backfill=BackfillLoop(interval_s=60, window_s=3 * DAY, max_job_test=7, max_job_user=9),
    )
    assert conf_lines(after, since=before) == [
        "PriorityWeightAge=5000",
        "SchedulerParameters=bf_interval=60,bf_window=4320,bf_max_job_test=7",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("PriorityWieghtAge=1", "Did you mean PriorityWeightAge?"),
        ("defer", "These are: PriorityWeightAge, .*bf_window"),
        ("bf_window", "as in bf_window=1440"),
        ("bf_window=3-0", "bf_window: '3-0' is not a whole number from 1 to 43,200"),
        ("PriorityWeightAge=-1", "from 0 to"),
        ("PreemptMode=SUSPEND", "does not model SUSPEND"),
        ("PriorityFlags=MAX_TRES,NO_FAIR_TREE", "does not model NO_FAIR_TREE"),
        ("SchedulerType=fifo", "not one of sched/backfill, sched/builtin"),
    ],
)
def test_a_bad_what_if(line, message):
    with pytest.raises(InputError, match=message):
        with_setting(Slurm(), line)


VALUES = st.sampled_from(
    [
        *(
            "0",
            "1",
            "-1",
            "45",
            "3000",
            "2-3",
            "yes",
            "",
            "cpu=2,mem=.5G",
            "max_tres,no_normal_qos",
        ),
        *("requeue", "preempt/qos", "sched/builtin", "priority/basic", "UNLIMITED", "cpu=1e99"),
    ]
) | st.text(max_size=6)


@given(st.lists(st.tuples(st.sampled_from(list(KEYS)), VALUES), min_size=30, max_size=60))
def test_lines_lead_from_any_settings_to_any_other(changes):
    states = [Slurm()]
    for name, text in changes:
        try:
            states.append(with_setting(states[-1], f"{name}={text}"))
        except InputError:
            continue
    slurm, goal = states[len(states) // 2], states[-1]
    for line in conf_lines(goal, since=slurm):
        slurm = with_setting(slurm, line)
    assert slurm == goal
