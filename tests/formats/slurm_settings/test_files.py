import gzip
from random import Random
from textwrap import dedent

import pytest

from queuewright.errors import InputError
from queuewright.formats.slurm_settings import is_settings, read_settings
from tests.formats.slurm_settings.test_accounts import AS_TREE, DUMP, FIXED_WIDTH, QOS
from tests.formats.slurm_settings.test_periods import EVENTS, SHOWN, STORED

LIMITED = "Name|Priority|GrpTRES|MaxJobsPU\nlow|1|cpu=8,mem=2G|\nhigh|9||3\n"
CONF = """
    PriorityWeightTRES=CPU=1,Mem=0.5G
    PriorityMaxAge=7-0
    AccountingStorageEnforce=limits
    PreemptType=preempt/partition_prio
    SchedulerParameters=bf_window=60,bf_continue
    PartitionName=a PriorityTier=2 QOS=low PreemptMode=CANCEL TRESBillingWeights="CPU=2"
"""
SAMPLES = [
    dedent(text).lstrip("\n")
    for text in (AS_TREE, DUMP, FIXED_WIDTH, QOS, LIMITED, EVENTS, SHOWN, STORED, CONF)
]


def test_of_all_real_files_only_settings_are_taken_for_settings(data):
    folders = ("slurm-captures/24.11", "hpc/slurm-conf", "hpc/slurm-state", "hpc/sacct")
    paths = [path for name in folders for path in (data / name).rglob("*") if path.is_file()]
    assert {path.name for path in paths if is_settings(path)} == {
        *("sacctmgr-assoc.psv", "sacctmgr-event.psv", "sacctmgr-qos.psv", "scontrol-config.txt")
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No reservations in the system\n", True),
        ("Cluster|NodeName|TimeStart|TimeEnd|State\n", True),
        ("PriorityWeightAge=1\n", True),
        ("PriorityWeightAge=1\nNodeName=n1 CPUs=4\n", False),
        ('[[nodes]]\nname = "n[1-4]"\ncpus = 64\n', False),
        ("JobID|User|Account|Partition\n1|ada|ai|gpu\n", False),
        ("", False),
    ],
)
def test_is_settings(saved, text, expected):
    assert is_settings(saved(text)) is expected


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.replace("|", ";"),
        lambda text: text.replace("|", "\t").replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("|", " | "),
        lambda text: text.replace("cpu=8,mem=2G", '"cpu=8,mem=2G"').replace("|", ","),
        lambda text: f"$ sacctmgr -P show qos\n\n{text}\n\n",
        lambda text: gzip.compress(text.encode()),
        str.upper,
        str.rstrip,
    ],
)
def test_a_table_as_people_save_it(read, respell):
    assert read(respell(LIMITED)) == read(LIMITED)


@pytest.mark.parametrize("texts", [(CONF, LIMITED), (AS_TREE, LIMITED), (LIMITED, SHOWN)])
def test_no_part_of_a_mixed_file_is_lost_in_silence(read, texts):
    with pytest.raises(InputError, match="own"):
        read("".join(map(dedent, texts)))


def test_a_folder_stands_for_its_slurm_conf_and_an_included_file_is_read_once(tmp_path):
    (tmp_path / "weights.conf").write_text("PriorityWeightAge=1\nPriorityWeightQOS=2\n")
    (tmp_path / "slurm.conf").write_text("Include weights.conf\nPriorityWeightAge=3\n")
    priority = read_settings([tmp_path, tmp_path / "weights.conf"]).slurm.priority
    assert (priority.age, priority.qos, is_settings(tmp_path)) == (3, 2, False)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"qos\.psv: It cannot be read"):
        read_settings([tmp_path / "qos.psv"])


@pytest.mark.parametrize("sample", range(len(SAMPLES)))
def test_any_damage_gives_a_result_or_a_message_that_names_the_file(read, sample):
    random = Random(sample)
    splinters = ["", "|", "\n", "=", ",", ":", "'", '"', " ", "+", "-", "9" * 30, "é", "root", "["]
    for _ in range(40):
        text = SAMPLES[sample]
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(text))
            text = text[:at] + random.choice(splinters) + text[at + random.choice((0, 1, 9)) :]
        try:
            read(text)
        except InputError as error:
            assert "file" in str(error).partition(": ")[0], text  # noqa: PT017
