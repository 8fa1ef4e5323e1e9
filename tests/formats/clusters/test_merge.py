import pytest

from tests.formats.clusters import samples


def test_files_that_agree_merge_without_a_word(survey):
    found = survey(samples.SLURM_CONF, samples.SCONTROL, samples.NODE_JSON, samples.NVIDIA_SMI)
    assert (len(found.cluster.nodes), found.cluster.gpus, found.contradictions) == (4, 4, [])
    assert found.cluster.max_time_s == {"cpu": 172_800, "gpu": 43_200}
    assert [it.gpu_links and it.gpu_links.to_nic for it in found.cluster.nodes] == [
        *(None, None),
        *[("PIX", "SYS")] * 2,
    ]


@pytest.mark.parametrize(
    ("other", "contradiction"),
    [
        ("NodeName=c[1-2] CPUs=8", "b counts 8 CPUs where an earlier file has 16, on: c[1-2]"),
        (
            "NodeName=g1 Name=gpu Count=4",
            "b, line 1 has 4 GPUs, but 2 h100 were counted on: g1",
        ),
        ("NodeName=g9 Name=gpu", "b, line 1 names nodes that are not defined: g9"),
        ("Name=gpu File=/dev/nvidia[0-2]", "b, line 1 shows 3 GPUs, and no node has 3."),
        (
            "PartitionName=p Nodes=c[1-3]",
            "b, line 1: Partition p names nodes that are not defined: c3",
        ),
        ("SwitchName=s Nodes=c[1-2],g1", "Under no switch: g2"),
        (
            "SwitchName=s Nodes=c[1-2],g1\nSwitchName=t Nodes=g[1-2]",
            "b, line 2: Under both s and t, and kept under s: g1",
        ),
    ],
)
def test_a_contradiction_names_its_place_and_its_nodes(survey, other, contradiction):
    assert survey(samples.SLURM_CONF, other).contradictions == [contradiction]


def test_the_name_of_a_file_says_which_nodes_its_gpu_links_are_from(survey):
    conf = "NodeName=a[1-2] Gres=gpu:a100:2\nNodeName=h[1-2] Gres=gpu:h100:2"
    found = survey(conf, a2_txt=samples.NVIDIA_SMI.replace("18", "12"), h100=samples.NVIDIA_SMI)
    assert [min(it.gpu_links.paths) for it in found.cluster.nodes] == ["NV12"] * 2 + ["NV18"] * 2


def test_the_spines_of_a_fat_tree_act_as_one(survey):
    found = survey(samples.TOPOLOGY_CONF + "SwitchName=top2 Switches=s[1-2]")
    assert [(it.name, it.devices) for it in found.cluster.switches] == [
        *[("top", 2), ("s1", 1), ("s2", 1)]
    ]
    assert not found.contradictions


def test_rails_with_a_dead_cable_and_a_host_on_a_spine_still_make_a_tree(survey):
    def rail(rack, number, hosts=4):
        return [f"{rack}{host} mlx5_{number}" for host in range(hosts)] + ["spine1", "spine2"]

    cables = {"a0": rail("x", 0), "a1": rail("x", 1, 3), "b0": rail("y", 0), "b1": rail("y", 1)}
    cables |= {"spine1": ["ufm HCA-1", "Mellanox Technologies Aggregation Node"], "spine2": []}
    cables["b1"].append("MT4123 ConnectX6 Mellanox Technologies")
    found = survey(samples.fabric(cables))
    assert [(it.name, it.parent, it.devices, it.uplink_gbps) for it in found.cluster.switches] == [
        ("a0", "spine1", 2, 800),
        ("b0", "spine1", 2, 800),
        ("spine1", None, 2, None),
    ]
    links = {node.name: (node.switch, node.nic_gbps) for node in found.cluster.nodes}
    assert (links["x0"], links["x3"], links["ufm"]) == (("a0", 400), ("a0", 200), ("spine1", 200))
    assert len(links) == 9


def test_cables_show_up_a_stale_topology_conf(survey):
    conf = "SwitchName=s Nodes=n[1-4]\nSwitchName=t Nodes=n[5-7]"
    cables = {"s": [f"N{i}.example a" for i in (1, 2, 3)], "t": [f"n{i} a" for i in (4, 5, 6, 7)]}
    found = survey("NodeName=n[1-7]", conf, samples.fabric(cables))
    assert found.contradictions == ["b and c differ on the neighbours of: n4"]
    assert [(it.switch, it.nic_gbps) for it in found.cluster.nodes[2:4]] == [("s", 200), ("t", 200)]


def test_a_cluster_toml_adds_rates_to_slurms_switches(survey):
    rates = "[network]\nnic_gbps = 400\noversubscription = 4\n"
    rates += '[[switches]]\nname = "s2"\nuplink_gbps = 50\naggregators = 9'
    switches = survey(samples.SLURM_CONF, samples.TOPOLOGY_CONF, rates).cluster.switches
    assert [(it.uplink_gbps, it.aggregators) for it in switches] == [(None, 0), (200, 0), (50, 9)]


def test_the_vnodes_of_a_pbs_host_add_up(survey):
    vnodes = "".join(
        f"{name}\n  resources_available.ncpus = {cpus}\n  resources_available.mem = {mem}\n\n"
        for name, cpus, mem in [("uv", 0, "0kb"), ("uv[0]", 8, "1gb"), ("uv[1]", 8, "@uv[0]")]
    )
    assert [(it.name, it.cpus, it.mem_mb) for it in survey(vnodes).cluster.nodes] == [
        ("uv", 16, 1024)
    ]


def test_phillys_list_of_machines_is_read(survey):
    found = survey("machineId, number of GPUs, single GPU mem\nm31,8, 24GB\nm32,2, 12GB\n")
    assert [node.gpu_count for node in found.cluster.nodes] == [8, 2]
