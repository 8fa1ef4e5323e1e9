import csv
import gzip
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from queuewright.errors import InputError
from queuewright.formats import atomic_output, read_history, write_jobs, write_table
from queuewright.model.history import History
from tests.formats.samples import SACCT, SWF, T

NAMES = ["=cmd()", "+1", "-x", "@a", "\tb", "'=quoted", "it's", 'a,"b"\nc', " c ", "<script>"]
AWKWARD = History(
    pl.DataFrame({"submit": T, "run_s": 5, "name": NAMES, "gpus": [0.25] + [2.0] * 9})
)


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.csv.gz", "jobs.csv.zst", "jobs.parquet"])
def test_exported_jobs_read_back_the_same(read, tmp_path, name):
    for history in (read(SACCT), read(SWF), AWKWARD):
        write_jobs(history, tmp_path / name)
        assert_frame_equal(read_history(tmp_path / name).jobs, history.jobs)


def test_parquet_keeps_the_logs_clock(read, tmp_path):
    write_jobs(read(SWF, timezone=None), tmp_path / "jobs.parquet")
    again = read_history(tmp_path / "jobs.parquet")
    assert (again.epoch_s, again.timezone) == (10**9, "Asia/Tokyo")


def test_swf_reads_back_to_the_same_replayable_jobs(read, tmp_path):
    replayed = ["submit", "start", "end", "run_s", "limit_s", "cpus"]
    for history in (read(SACCT), read(SWF)):
        write_jobs(history, tmp_path / "jobs.swf.gz")
        again = read_history(tmp_path / "jobs.swf.gz")
        assert_frame_equal(again.jobs.select(replayed), history.jobs.select(replayed))
        assert again.epoch_s == history.epoch_s
    assert_frame_equal(again.jobs, history.jobs)
    assert again.cluster.cpus == 64


def test_chosen_columns_are_written_in_their_order(read, tmp_path):
    write_jobs(read(SWF), tmp_path / "jobs.csv", ["run_s", "job_id", "submit"])
    assert (tmp_path / "jobs.csv").read_text() == "run_s,job_id,submit\n500,1,0\n,2,30\n0,3,20\n"
    assert read_history(tmp_path / "jobs.csv").jobs["run_s"].to_list() == [500, None, 0]
    with pytest.raises(InputError, match="no column 'cores'"):
        write_jobs(read(SWF), tmp_path / "jobs.csv", ["cores"])


def test_a_spreadsheet_sees_text_and_whole_numbers(tmp_path):
    write_table([AWKWARD.jobs], tmp_path / "jobs.csv.gz")
    with gzip.open(tmp_path / "jobs.csv.gz", "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == [f"'{name}" for name in NAMES[:6]] + NAMES[6:]
    assert [row["gpus"] for row in rows[:2]] == ["0.25", "2"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("jobs.xlsx", "must end in .csv or .parquet"),
        ("jobs.parquet.gz", "must end in"),
        ("nowhere/jobs.csv", "cannot be written: No such file"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write_table([AWKWARD.jobs], tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    def fail_halfway():
        with atomic_output(target) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    (target := tmp_path / "report.html").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])


def test_permissions_are_those_of_a_plain_write(tmp_path):
    (plain := tmp_path / "plain").touch()
    (private := tmp_path / "private.csv").touch(mode=0o600)
    for path in (tmp_path / "new.csv", private):
        write_table([AWKWARD.jobs], path)
    assert (tmp_path / "new.csv").stat().st_mode == plain.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600


def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "latest.html").symlink_to("monday.html")
    with atomic_output(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), (tmp_path / "monday.html").read_text()) == (True, "new")


def test_redirected_standard_output_is_added_to_and_not_replaced(tmp_path):
    program = (
        "import polars, queuewright.formats as formats;"
        "formats.write_table([polars.DataFrame({'a': [1]})], '/dev/stdout')"
    )
    (log := tmp_path / "log").write_text("before\n")
    with log.open("a") as stdout:
        subprocess.run([sys.executable, "-c", program], stdout=stdout, check=True)
    assert log.read_text() == "before\na\n1\n"
