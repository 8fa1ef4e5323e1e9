import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuewright.errors import InputError
from queuewright.formats import import_history, read_history, site
from queuewright.model.history import JOB_SCHEMA, History
from tests.formats.samples import ADAS, SACCT, SWF, T, pbs, table

DAY_S = 86_400
STORED = Path(__file__).with_name("stored")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site"


def numbered(*numbers):
    """A job every ten days."""
    submit = pl.Series(numbers) * 10 * DAY_S + T
    return History(pl.DataFrame({"job_id": numbers, "submit": submit, "run_s": 60}))


def ids(folder):
    return [*map(int, read_history(folder).jobs["job_id"])]


@pytest.mark.parametrize("text", [SACCT, SWF], ids=["sacct", "SWF"])
def test_a_site_gives_back_what_was_imported_however_often(read, folder, text):
    history = read(text, timezone="Asia/Tokyo")
    assert import_history(history, folder) == site.Imported(added=3, updated=0, jobs=3)
    assert import_history(history, folder) == site.Imported(added=0, updated=0, jobs=3)
    again = read_history(folder)
    assert again.jobs.equals(history.jobs.sort("submit"))
    assert (again.epoch_s, again.timezone) == (history.epoch_s, "Asia/Tokyo")
    assert (again.cluster and again.cluster.cpus) == (history.cluster and 64)


def dump(runs, now):
    """What sacct shows at `now` of the last 40 days."""
    submit, start, end = map(pl.col, ("submit", "start", "end"))
    state = pl.when(end <= now).then("state").when(start <= now).then(pl.lit("RUNNING"))
    return runs.filter(submit <= now, end > now - 40 * DAY_S).with_columns(
        pl.when(start <= now).then(start),
        pl.when(end <= now).then(end),
        state=state.otherwise(pl.lit("PENDING")),
        run_s=pl.when(start <= now).then(end.clip(None, now) - start),
    )


days = st.integers(0, 30)


@settings(max_examples=15)
@given(
    lives=st.lists(st.tuples(days, days, days, st.booleans()), min_size=1, max_size=6),
    order=st.permutations(range(0, 240, 35)),
)
def test_overlapping_dumps_in_any_order_give_each_run_once(tmp_path_factory, lives, order):
    rows = []
    for number, (submit, wait, run, requeued) in enumerate(lives):
        for state in ["REQUEUED"] * requeued + ["COMPLETED"]:
            times = submit, submit + wait, submit + wait + run + 1
            rows.append((str(number), state, *(T + DAY_S * day for day in times)))
            submit = times[-1]
    runs = pl.DataFrame(rows, ["job_id", "state", "submit", "start", "end"], orient="row")
    folder = tmp_path_factory.mktemp("site")
    for day in order:
        import_history(History(dump(runs, T + day * DAY_S)), folder)
    assert read_history(folder).jobs.equals(History(runs.sort("submit", "job_id")).jobs)


WAITING = {"Start": "Unknown", "End": "Unknown", "State": "PENDING"}
DONE = {"State": "COMPLETED"}
SEQUELS = {
    "the row of an array's waiting tasks gives way": (
        table({"JobID": "5_[1-3]", **WAITING}),
        table({"JobID": "5_1", **DONE}, {"JobID": "5_[2-3]", **WAITING}),
        [("5_1", "COMPLETED", 0), ("5_[2-3]", "PENDING", 0)],
    ),
    "a start moves once the nodes have booted": (
        table({"Start": T + 1, "End": "Unknown", "State": "RUNNING"}),
        table(DONE),
        [("1", "COMPLETED", 0)],
    ),
    "an id comes round again": (
        table(DONE),
        table({"Submit": T + 100, "Start": T + 100, "End": T + 100, **DONE}),
        [("1", "COMPLETED", 0), ("1", "COMPLETED", 100)],
    ),
    "PBS reruns a job on the next day": (
        pbs("R", "1", 20, **ADAS, start=10, end=20),
        pbs("S", "1", 50, **ADAS, start=50),
        [("1", "REQUEUED", 0), ("1", "RUNNING", 20)],
    ),
    "rows without ids are known by their place in their second": (
        f"submit,run_s\n{T - 1},5\n{T},5\n{T},5\n",
        f"submit,run_s\n{T},5\n{T},5\n{T + 1},5\n",
        [(f"{T + s}-{nth}", None, s) for s, nth in [(-1, 1), (0, 1), (0, 2), (1, 1)]],
    ),
    "rows of one file that look alike are all kept": (
        *[f"job_id,submit,run_s\n1,{T},5\n1,{T},5\n"] * 2,
        [("1", None, 0)] * 2,
    ),
}


@pytest.mark.parametrize("case", SEQUELS)
def test_what_a_later_import_does_to_an_earlier_one(read, folder, case):
    *texts, expected = SEQUELS[case]
    for text in texts:
        import_history(read(text), folder)
    jobs = read_history(folder).jobs
    assert jobs.select("job_id", "state", pl.col("submit") - T).rows() == expected


def test_a_dump_with_fewer_fields_erases_nothing(read, folder):
    import_history(read(table({"User": "ada", "AllocTRES": "gres/gpu=2"})), folder)
    assert import_history(read(table({"Account": "lab"})), folder).updated == 1
    assert read_history(folder).jobs.select("user", "account", "gpus").rows() == [("ada", "lab", 2)]


def test_a_period_needs_only_its_own_months(folder):
    import_history(numbered(*range(12)), folder)
    min(folder.glob("*.parquet")).unlink()
    history = read_history(folder, since="2024-01-01", until="2024-02-01")
    assert (history.jobs["job_id"].to_list(), history.rows_read) == (["5", "6", "7"], 12)


def test_files_are_private_until_the_owner_opens_the_manifest(folder):
    import_history(numbered(1), folder)
    assert {path.stat().st_mode & 0o77 for path in (folder, *folder.iterdir())} == {0}
    (folder / "site.json").chmod(0o640)
    import_history(numbered(1), folder)
    assert {path.stat().st_mode & 0o77 for path in folder.glob("[!.]*")} == {0o40}


@pytest.mark.parametrize(
    ("pattern", "content", "cause"),
    [
        ("site.json", None, "site.json cannot be read"),
        ("site.json", '{"title": "My site"}', "damaged, or not Queuewright's"),
        ("site.json", '{"format": "queuewright site", "version": 2}', "Upgrade Queuewright"),
        ("*.parquet", "PAR1", "is damaged. Restore it"),
    ],
)
def test_a_damaged_site_is_refused_and_left_as_it_is(folder, pattern, content, cause):
    import_history(numbered(1), folder)
    path = next(folder.glob(pattern))
    path.write_text(content) if content else path.unlink()
    files = set(folder.iterdir())
    for use in (read_history, lambda folder: import_history(numbered(1), folder)):
        with pytest.raises(InputError, match=cause):
            use(folder)
    assert set(folder.iterdir()) == files


def test_jobs_on_another_clock_are_refused(read, folder):
    import_history(read(SACCT), folder)
    with pytest.raises(InputError, match="counts time from another moment"):
        import_history(read(SWF), folder)


@pytest.mark.parametrize("start", [(), (0, 4)], ids=["a new site", "one in use"])
def test_a_stop_or_a_full_disk_at_any_step_leaves_all_or_nothing(tmp_path, monkeypatch, start):
    def state(folder):
        try:
            return ids(folder)
        except InputError as error:
            return [] if "has no jobs yet" in str(error) or "No file in it" in str(error) else error

    def failing(call):
        def step(*arguments, **options):
            if next(steps) == last:
                monkeypatch.undo()
                shutil.copytree(folder, stopped)  # as a kill would leave it
                raise OSError(errno.ENOSPC, "No space left on device")
            return call(*arguments, **options)

        return step

    for last in count():
        folder, stopped, steps = tmp_path / f"full{last}", tmp_path / f"stopped{last}", count()
        if start:
            import_history(numbered(*start), folder)
        for name in ("fdopen", "fsync", "replace"):
            monkeypatch.setattr(os, name, failing(getattr(os, name)))
        try:
            import_history(numbered(0, 1, 4), folder)
            break
        except InputError as error:
            message = str(error)
        assert "cannot be written: No space left" in message
        for left in (folder, stopped):
            assert state(left) in ([*start], [0, 1, 4])
        import_history(numbered(0, 1, 4), stopped)
        assert (ids(stopped), len([*stopped.glob("*.parquet")])) == ([0, 1, 4], 2)
    assert last >= 9


# It forks before Polars has started any thread, which spares each import a second of loading.
LAUNCHER = """
import os, sys, time
import queuewright.cli.results.histories
from queuewright.cli import main
for line in sys.stdin:
    seconds, *arguments = line.split()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(main(["import", *arguments]))
    if float(seconds):
        time.sleep(float(seconds))
        os.kill(child, 9)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def launcher():
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", LAUNCHER], text=True, **pipes)


def qw_import(launcher, numbers, folder, kill_after_s=0.0):
    numbered(*numbers).jobs.write_parquet(path := folder.with_name(f"{launcher.pid}.parquet"))
    print(kill_after_s, path, "--site", folder, file=launcher.stdin, flush=True)
    return int(launcher.stdout.readline())


def test_a_hundred_kills_lose_and_repeat_nothing(folder):
    rng, kills, held = random.Random(0), 0, [0]
    with launcher() as process:
        assert qw_import(process, held, folder) == 0
        began = time.perf_counter()
        assert qw_import(process, held, folder) == 0
        whole_s = time.perf_counter() - began
        while kills < 100:
            new = range(max(len(held) - 20, 0), len(held) + 10)
            status = qw_import(process, new, folder, whole_s * rng.uniform(0.3, 1.5))
            before, held = held, ids(folder)
            assert held == [*range(new.stop)] or (status == -9 and held == before)
            kills += status == -9


def test_two_imports_and_a_reader_at_once(folder):
    def importer(first):
        with launcher() as process:
            return [qw_import(process, [0, n], folder) for n in range(first, 17, 2)]

    import_history(numbered(0), folder)
    with ThreadPoolExecutor(2) as pool:
        running, seen = [pool.submit(importer, first) for first in (1, 2)], [0]
        while not all(future.done() for future in running):
            before, seen = seen, ids(folder)
            assert set(before) <= set(seen)
            time.sleep(0.01)
    assert [future.result() for future in running] == [[0] * 8] * 2
    assert ids(folder) == [*range(17)]


def test_a_site_of_format_1_opens_whole_and_takes_more(folder):
    shutil.copytree(STORED / "site-1", folder)
    expected = pl.read_csv(STORED / "site-1.csv", infer_schema=False)
    history = read_history(folder)
    assert history.jobs.select(expected.columns).cast(pl.String).equals(expected)
    assert (history.timezone, site.complete_until(folder)) == ("Europe/Oslo", T + 30 * DAY_S)
    assert import_history(history, folder) == site.Imported(0, 0, len(expected))


def test_releases_with_more_or_fewer_columns_share_a_site(folder):
    import_history(numbered(0), folder)
    path = next(folder.glob("*.parquet"))
    pl.read_parquet(path).drop("nice", "qos").with_columns(watts=300).write_parquet(path)
    assert read_history(folder).jobs.schema == JOB_SCHEMA
    import_history(numbered(0, 1), folder)
    (month,) = json.loads((folder / "site.json").read_text())["months"].values()
    assert pl.read_parquet(folder / month["file"])["watts"].to_list() == [300, None]
