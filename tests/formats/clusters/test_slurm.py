"""Slurm's files. `test_real_slurm.py` checks the same rules against slurmctld."""

from pathlib import Path

import pytest

from queuewright import InputError
from queuewright.formats.clusters.slurm_conf import Setting, read_slurm_conf
from queuewright.formats.clusters.slurm_words import gpus_in, time_limit_s
from tests.formats.clusters import samples


def test_settings_and_partitions_keep_their_places(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slurm.conf").write_text(
        "ClusterName=Lab\npriorityweightAGE = 10 # young\nINCLUDE /etc/slurm/%c.conf\n"
        'SchedulerParameters=a,\\\nb\\#1 MailProg="/bin/my mail"\nPartitionName=p MaxTime=5\n'
    )
    Path("lab.conf").write_text("\nPartitionName=DEFAULT MaxTime=1 PriorityTier=3\n")
    conf = read_slurm_conf("slurm.conf")
    assert conf.settings["priorityweightage"] == ("10", "slurm.conf, line 2")
    assert conf.settings["schedulerparameters"] == ("a,b#1", "slurm.conf, line 4")
    assert conf.settings["mailprog"].text == "/bin/my mail"
    assert conf.partitions == {
        "p": {"maxtime": ("5", "slurm.conf, line 6"), "prioritytier": ("3", "lab.conf, line 2")}
    }


@pytest.mark.parametrize("version", ["22.05", "24.11"])
def test_what_scontrol_shows_reads_as_the_file_would(data, version):
    folder = data / "slurm-captures" / version
    conf = read_slurm_conf(folder / "scontrol-config.txt", folder / "scontrol-partition.txt")
    assert conf.settings["priorityweightfairshare"].text == "10000"
    assert conf.settings["killwait"].text == "2"
    assert "priorityweighttres" not in conf.settings
    assert time_limit_s(conf.partitions["gpu"]["maxtime"]) == 86_400
    assert not conf.notes


def test_a_file_that_is_also_included_counts_once(survey):
    found = survey(
        cgroup_conf="ConstrainCores=yes",
        nodes_conf="NodeName=n[1-2]",
        slurm_conf="NodeName=DEFAULT CPUs=8\nInclude nodes.conf",
    )
    assert (found.cluster.cpus, found.contradictions) == (16, [])


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("gpu:4", {"": 4}),
        ("gpu,mps:100", {"": 1}),
        ("gpu:1080:2,gpu:a100", {"1080": 2, "a100": 1}),
        ("gpu:a100:2(S:2,7),nsight:no_consume:1,gpu_mem:80G", {"a100": 2}),
        ("gpu:a100:no_consume:3", {"a100": 3}),
        ("gpu:a100_1g.5gb:7(S:0),gpu:a100_1g.5gb:7(S:1),gpu:a100:0", {"a100_1g.5gb": 14}),
        ("(null)", {}),
    ],
)
def test_gpus_are_found_among_the_other_resources(gres, gpus):
    assert gpus_in(gres) == gpus


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("2:00:00", 120), ("1-2", 1560), ("1-2:3", 1563), ("0-0:1:1", 2)],
)
def test_time_limits_are_spelled_six_ways(text, minutes):
    assert time_limit_s(Setting(text, "")) == minutes * 60


def test_nodes_are_offered_by_weight_and_then_by_number(survey):
    nodes = survey("NodeName=a1 Weight=9\nNodeName=n[10,9]").cluster.nodes
    assert [node.name for node in nodes] == ["n9", "n10", "a1"]


def test_a_node_in_no_partition_does_not_serve_them_all(survey):
    found = survey(samples.SLURM_CONF + "NodeName=login\nNodeName=next State=FUTURE")
    assert (found.cluster.nodes[-1].name, found.cluster.nodes[-1].partitions) == (
        "login",
        {"(none)"},
    )
    assert "Left out: nodes in state FUTURE: next" in found.notes


def test_memory_limits_jobs_only_where_slurm_counts_it(survey):
    found = survey(samples.SLURM_CONF.replace("CR_Core_Memory", "CR_Core"), samples.SCONTROL)
    assert {node.mem_mb for node in found.cluster.nodes} == {None}


def test_cpus_that_fit_no_socket_count_are_pointed_out(survey):
    found = survey("NodeName=a CPUs=30 Sockets=2 CoresPerSocket=8\nNodeName=b CPUs=30 Sockets=2")
    assert [node.cpus for node in found.cluster.nodes] == [16, 30]
    assert len(found.contradictions) == 2


def test_gres_conf_adds_types_and_links(survey):
    found = survey(samples.SLURM_CONF.replace("h100:", ""), samples.GRES_CONF)
    node = found.cluster.nodes[-1]
    assert (node.gpus, node.gpu_links.between) == ({"h100": 2}, (("X", "NV18"), ("NV18", "X")))
    assert not found.contradictions


def test_mig_slices_count_as_gpus(survey):
    found = survey(
        "NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia[1-2],/dev/nvidia5\n"
        + "NodeName=n1 Name=gpu Type=3g.20gb MultipleFiles=/dev/nvidia0,/dev/cap[12-13]\n" * 2
    )
    assert found.cluster.nodes[0].gpus == {"a100": 3, "3g.20gb": 2}
    assert "As in Slurm, each MIG slice counts as one GPU: 3g.20gb." in found.notes


def test_larger_block_sizes_join_neighbouring_blocks(survey):
    blocks = "".join(f"BlockName=b{i} Nodes=n{i}[1-4]\n" for i in range(4))
    switches = survey(blocks + "BlockSizes=4,8").cluster.switches
    first, second, third, fourth = (switch.parent for switch in switches[:4])
    assert first == second != third == fourth
    assert sum(switch.devices for switch in switches) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("NodeName=n1\n  CPUs=4", "line 2: A line cannot begin with CPUs="),
        ("NodeName=n1 CPUs 4", "line 1: 'CPUs' is not like Key=value"),
        ("\nNodeName=n1 CPUs=four", "line 2: CPUs must be a whole number"),
        ("NodeName=n[1-2]\nNodeName=n2", "line 2: Node n2 is defined twice"),
        ("NodeName=n1\nNodeName=n[3-2]", "line 2: The host list"),
        ("NodeName=n1\nPartitionName=p MaxTime=2h", "line 2: '2h' is not a time"),
        ("NodeName=n1\nInclude nodes.conf", "line 2: There is no file nodes.conf"),
        ("SwitchName=s Switches=t", "line 1: s is over t, but no line defines"),
        ("SwitchName=s Switches=t\nSwitchName=t Switches=s", "under each other: s,t"),
        ("SwitchName=s Nodes=n1\nSwitchName=s Nodes=n2", "line 2: Switch s is defined twice"),
    ],
)
def test_a_mistake_is_named_with_its_line(survey, text, cause):
    with pytest.raises(InputError, match=cause):
        survey(text)
