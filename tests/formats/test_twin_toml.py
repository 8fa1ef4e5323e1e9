from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import queuewright as qw
from queuewright.formats import Anonymizer
from queuewright.model.twin import twin_policy
from tests.sites import as_history, node_site, slurm_settings

STORED = Path(__file__).parent / "stored" / "twin-1.toml"


def full_twin(seed, **clock):
    jobs, cluster = node_site(seed)
    course = qw.Reservation(start=30, end=60, name="course", nodes=frozenset({"c0", "a1"}))
    limit = qw.Limit(most=qw.Amounts(gpus_of_type={"a.b": 1}), exempt=qw.Scope(frozenset({'"x"'})))
    rules = cluster.rules + qw.Rules((), (limit,), (course,), frozenset({"cpu"}))
    twin = qw.Twin(
        replace(cluster, rules=rules), twin_policy(slurm_settings(seed)), True, 1200, **clock
    )
    return as_history(jobs, cluster), twin


@pytest.mark.parametrize(
    "clock", [{}, {"epoch_s": None}, {"epoch_s": 843_480_031, "timezone": "Europe/Oslo"}]
)
@pytest.mark.parametrize("seed", range(6))
def test_a_twin_comes_back_as_it_was(tmp_path, seed, clock):
    _, twin = full_twin(seed, **clock)
    qw.write_twin(twin, tmp_path / "twin.toml")
    back = qw.read_twin(tmp_path / "twin.toml")
    assert vars(back) | {"cluster": 0} == vars(twin) | {"cluster": 0}
    assert (back.cluster.nodes, back.cluster.rules) == (twin.cluster.nodes, twin.cluster.rules)


def test_a_twin_of_version_1_still_opens():
    twin = qw.read_twin(STORED)
    assert (len(twin.cluster.nodes), twin.holds, twin.policy.backfill) == (
        18,
        True,
        qw.Backfill.SLURM,
    )
    assert twin.policy.slurm.priority == qw.Priority(
        age=1000, fairshare=10_000, half_life_s=259_200
    )
    assert twin.policy.slurm.qos["high"].priority == 10
    assert twin.cluster.rules == qw.Rules(
        (qw.Outage(1_769_580_000, 1_769_623_200, frozenset({"gpu01", "gpu02"}), drain_s=86_400),),
        (qw.Limit(most=qw.Amounts(gpus=64), scope=qw.Scope(partitions=frozenset({"gpu"}))),),
    )


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("version = 1", "version = 2", "version 1. Upgrade"),
        ("version = 1", "", "not a twin"),
        (
            "fairshare =",
            "fairshar =",
            "priority fairshar: There is no such key. Did you mean fairshare",
        ),
        ("gpus = 64", "gpu = 64", "limits #1: It needs one of jobs"),
        ("gpus = 64", "gpus = -1", "limits #1: gpus must be from 0"),
        ("age = 1000", "age = nan", "age must be from 0"),
        ("07:00:00+01:00", "07:00:00", "outages #1: start needs a time and its zone"),
        ("2026-01-28T19", "2026-01-27T19", "outages #1: A period must end after"),
        ("gpu[01-02]", "gpu[01-", "outages #1: .*bracket"),
        ("gpu[01-02]", "gpu99", "outages #1 names gpu99"),
        ("[priority]", "[priority", "not TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, old, new, said):
    (tmp_path / "t.toml").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(qw.InputError, match=f"t.toml: .*{said}"):
        qw.read_twin(tmp_path / "t.toml")


@given(st.data())
def test_any_value_gives_a_replay_or_our_own_error(tmp_path_factory, data):
    lines = STORED.read_text().splitlines()
    at = data.draw(st.sampled_from([i for i, line in enumerate(lines) if " = " in line]))
    values = (
        "0",
        "-1",
        "1e15",
        "1e300",
        "inf",
        '""',
        '"x"',
        "[]",
        "[1]",
        "{}",
        "true",
        "0001-01-01T00:00:00Z",
    )
    lines[at] = f"{lines[at].partition(' = ')[0]} = {data.draw(st.sampled_from(values))}"
    path = tmp_path_factory.mktemp("twin") / "twin.toml"
    path.write_text("\n".join(lines))
    jobs = qw.generate(nodes=10, days=1)
    with suppress(qw.InputError):
        schedule = qw.replay(jobs, twin=qw.read_twin(path))
        assert (schedule.jobs["start"] < 10**12).all()


@pytest.mark.parametrize("seed", range(4))
def test_an_anonymized_twin_gives_the_same_schedule_and_keeps_no_name(tmp_path, seed):
    history, twin = full_twin(seed)
    names = Anonymizer()
    unnamed, its_twin = names.history(history), names.twin(twin)
    assert (
        qw.replay(unnamed, twin=its_twin)
        .jobs["start"]
        .equals(qw.replay(history, twin=twin).jobs["start"])
    )
    assert names.name("account", "root") == "root"
    qw.write_twin(its_twin, tmp_path / "twin.toml")
    text = (tmp_path / "twin.toml").read_text()
    assert not [
        name for name in ("vision", "speech", "ann", "high", "course", "c0") if name in text
    ]
