import re
from dataclasses import replace

import polars as pl
import pytest

import queuewright as qw
from queuewright.cli import main
from queuewright.formats import Anonymizer
from queuewright.model.hostlist import names_in
from queuewright.model.rules import Amounts, Limit, Outage, Reservation, Rules, Scope
from queuewright.model.topology import Switch
from tests.formats.samples import T, table

ROW = {
    **{name: f"secret{name}" for name in ("JobName", "User", "Account", "QOS", "Reservation")},
    **{"Cluster": "secret1", "Partition": "secreta,secretb", "NodeList": "secret[08-11],secretx"},
    **{"Constraints": "[secret1*2&secret2*12]", "State": "COMPLETED", "NCPUS": 5},
    "Reason": "ReqNodeNotAvail, UnavailableNodes:secret9",
}
TEXT = table(ROW, ROW | {"Reason": "secret", "State": "secret"}, ROW | {"Cluster": "secret2"})


def test_no_name_survives_in_a_history(read):
    history = read(TEXT, name="secret.psv")
    ids = pl.Series("job_id", ["7[2].secret.example", "secret-pod"])
    history = replace(history, jobs=history.jobs.with_columns(ids), caveat="Hidden from `secret`.")
    shared = Anonymizer().history(history)
    assert "secret" not in f"{shared.jobs.rows()} {vars(shared) | {'jobs': 0}}".lower()
    shown = shared.jobs.select("job_id", "partition", "node_list", "state", "reason")
    assert shown.row(0) == (
        *("7[2].server-x1", "partition-x1,partition-x2", "node-x[1-5]"),
        *("COMPLETED", "ReqNodeNotAvail"),
    )
    assert re.fullmatch(r"\[feature-x.\*2&feature-x.\*12\]", shared.jobs["constraint"][0])


def test_every_column_of_text_is_replaced_but_gpu_types():
    texts = [
        name
        for name, dtype in qw.History(pl.DataFrame({"submit": 0})).jobs.schema.items()
        if dtype in (pl.String, pl.Categorical)
    ]
    history = qw.History(pl.DataFrame({"submit": 0, "gpus": 1, **dict.fromkeys(texts, "secret")}))
    job = Anonymizer().history(history).jobs.row(0, named=True)
    assert {name for name in job if job[name] == "secret"} == {"gpu_type", "gpu_type_given"}


def test_no_name_survives_in_a_cluster_and_its_names_are_the_historys(read):
    names = frozenset(["secret08"])
    node = qw.Node(
        "secret08", 4, features=frozenset(["secret1"]), partitions=names, switch="secret"
    )
    rules = Rules(
        outages=(Outage(0, 1, names, evidence="secret"),),
        limits=(Limit(most=Amounts(jobs=1), scope=Scope(*[names] * 4), evidence="secret"),),
        reservations=(Reservation(name="secretReservation", nodes=names),),
        exclusive=names,
    )
    switches = (Switch("secret", "secret0"), Switch("secret0"))
    cluster = qw.Cluster((node,), {"secreta": 60}, rules, "read from secret.conf", switches)
    anonymizer = Anonymizer()
    job = anonymizer.history(read(TEXT)).jobs.row(0, named=True)
    shared = anonymizer.cluster(cluster)
    assert "secret" not in repr(shared)
    assert shared.nodes[0].name == names_in([job["node_list"]])[0][0]
    assert shared.rules.reservations[0].name == job["reservation"]
    assert anonymizer.name("user", "secretUser") == job["user"]


def test_pseudonyms_follow_neither_from_names_nor_from_their_order():
    history = qw.History(pl.DataFrame({"submit": T, "user": [f"u{n:02}" for n in range(30)]}))
    first, second = (Anonymizer().history(history).jobs["user"].to_list() for _ in range(2))
    assert sorted(first) == sorted(second) == sorted(set(first))
    assert len({tuple(first), tuple(second), tuple(sorted(first))}) == 3


@pytest.mark.parametrize("known", ["the cluster", "node lists", "partitions"])
def test_the_schedule_stays_the_same(known):
    history = qw.generate(nodes=30, days=4)
    if known != "the cluster":
        schedule = qw.replay(history)
        jobs = schedule.jobs.with_columns(schedule.table()["node_list"])
        history = qw.History(jobs if known == "node lists" else jobs.drop("node_list"))
    before, after = (qw.replay(it, "wfp3").jobs for it in (history, Anonymizer().history(history)))
    assert (before["start"] > before["eligible"]).any()
    assert after["job_id", "start", "end"].equals(before["job_id", "start", "end"])


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.swf"])
def test_an_export_holds_no_name(tmp_path, monkeypatch, capsys, name):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    (path := tmp_path / "secret.psv").write_text(TEXT)
    assert main(["export", str(path), "--anonymize", "-o", str(tmp_path / name), "--json"]) == 0
    assert "secret" not in ((tmp_path / name).read_text() + capsys.readouterr().out).lower()
    assert len(qw.read_history(tmp_path / name).jobs) == 2
