import pytest

from queuewright.errors import InputError
from queuewright.model.slurm import Association, Qos

WITH_PARENTS = """
    Account|Par Name|User|Share|Priority
    vision||ada|parent|
    vision|ai||3|
    ai|root||25|5
    bio|root||10|
    bio||bo|2|9
"""
AS_TREE = """
    Cluster|Account|User|Share|Priority|
    c|root||1||
    c| ai||25|5|
    c|  vision||3|5|
    c|   vision|ada|parent|5|
    c| bio||10||
    c|  bio|bo|2|9|
"""
DUMP = """
    # User - 'example':FairShare=7
    Cluster - 'c':Fairshare=1:QOS='normal'
    Parent - 'root'
    Account - 'ai':Description='a:Priority=7':Fairshare=25:Priority=5
    Account - bio:FairShare=10
    Parent - 'ai'
    Account - 'vision':Fairshare=3
    Parent - 'vision'
    User - 'ada':DefaultAccount='vision':Fairshare=2147483647
    Parent - 'bio'
    User - 'bo':Fairshare=2:Priority=9
"""
FIXED_WIDTH = """
    $ sacctmgr show assoc format=account,parentname,user,share,priority
       Account ParentName       User     Share   Priority
    ---------- ---------- ---------- --------- ----------
            ai       root                   25          5
        vision         ai                    3          5
        vision                   ada    parent          5
           bio       root                   10
           bio                    bo         2          9
"""


@pytest.mark.parametrize("text", [WITH_PARENTS, AS_TREE, DUMP, FIXED_WIDTH])
def test_each_spelling_gives_the_same_tree(read, text):
    settings = read(text)
    assert settings.slurm.associations == (
        Association("ai", shares=25, priority=5),
        Association("bio", shares=10),
        Association("vision", parent="ai", shares=3, priority=5),
        Association("bio", "bo", shares=2, priority=9),
        Association("vision", "ada", shares="parent", priority=5),
    )
    assert (settings.has_priorities, settings.not_modelled) == (False, ())


def test_without_parents_sorted_accounts_are_taken_as_flat_and_others_refused(read):
    flat = read("Account|User|Share\nai||1\nbio||2\n")
    assert [it.parent for it in flat.slurm.associations] == ["root", "root"]
    assert flat.not_modelled[0].startswith("ParentName")
    with pytest.raises(InputError, match="show assoc tree"):
        read("Account|User|Share\nai||1\nvision||1\nbio||2\n")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a|b||1\nb|a||1\n", "do not lead to root"),
        ("a|lost||1\n", "line 2: Its parent 'lost' is not listed"),
        ("a|root||many\n", "line 2: Share: 'many' is not a whole number"),
        ("a|root||1\na||verylongn+|1\n", "line 3: User: 'verylongn\\+' is cut short"),
        ("a|root||1\n||ada|1\n", "line 3: It has no Account"),
        ("a|root||1\nb|root\nc|root||1\n", "line 3: It has rows that do not fit"),
    ],
)
def test_bad_associations(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(f"Account|ParentName|User|Share\n{rows}")


def test_users_without_their_accounts_are_said_to_be_so(read):
    settings = read("User|Def Acct|Account|Share\nada|ai|ai|3\n")
    assert settings.slurm.associations == (Association("ai", "ada", shares=3),)
    assert "only their users" in settings.not_modelled[0]


def test_of_several_clusters_the_one_in_slurm_conf_counts(read):
    table = "Cluster|Account|Share\nnorth|ai|3\nsouth|ai|7\n"
    assert read(table, "ClusterName=North").slurm.associations == (Association("ai", shares=3),)
    with pytest.raises(InputError, match="rows of north, south"):
        read(table)


QOS = """
    Name|Priority|GraceTime|Preempt|PreemptMode|Flags|UsageFactor
    low|0|00:01:00||cancel|NoReserve,NoDecay|0.500000
    high|100|00:00:00|low|cluster|DenyOnLimit|1.000000
"""


def test_qos(read):
    settings = read(QOS, "PreemptType=preempt/qos\nPreemptMode=REQUEUE")
    assert settings.slurm.qos == {
        "low": Qos(usage_factor=0.5, preempt_mode="cancel", no_reserve=True),
        "high": Qos(priority=100, preempts=frozenset({"low"})),
    }
    assert settings.not_modelled == ("QOS Flags=NoDecay", "QOS GraceTime")


def test_a_mode_counts_only_under_its_own_kind_of_preemption(read):
    conf = "PreemptMode=REQUEUE\nPartitionName=a PreemptMode=OFF\nPreemptType=preempt/"
    by_partition, by_qos = (read(QOS, conf + kind).slurm for kind in ("partition_prio", "qos"))
    assert by_partition.qos["low"].preempt_mode is by_qos.partitions["a"].preempt_mode is None
    assert by_partition.partitions["a"].preempt_mode == "off"
