import bz2
import gzip
import lzma
import os
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from queuewright.errors import InputError
from queuewright.formats import ledger, read_history, source, write_jobs
from tests.formats.samples import HEADER, SACCT, SWF, json_job, json_text, table

JSON = json_text(json_job(1), json_job(2))
SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "UTF-8 with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "no last line end": lambda text: text.rstrip("\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "a title": lambda text: f"Jobs of November\nsacct -o {HEADER.replace('|', ',')}\n{text}",
}


@pytest.mark.parametrize("text", [SACCT, SWF, JSON], ids=["sacct", "SWF", "JSON"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_a_file_was_saved_makes_no_difference(read, text, form):
    clean, other = read(text), read(SAVED_AS[form](text))
    assert_frame_equal(other.jobs, clean.jobs)
    assert other.skipped == clean.skipped


def test_content_decides_and_not_the_name(read):
    history = read(SACCT, name="log.swf.gz")
    assert history.jobs["job_id"].to_list() == ["7", "8_1", "9"]
    assert history.source == "log.swf.gz"


def test_a_compressed_pipe_is_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[gzip.compress(SWF.encode())])
    writer.start()
    assert read_history(pipe).jobs["job_id"].to_list() == ["1", "2", "3"]
    writer.join()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "It is empty"),
        (" \n\n", "It is empty"),
        (HEADER + "\n", "It has no jobs"),
        (b"\x7fELF\x02\x01\0\0" * 9, "not text"),
        ("Dear all,\nthe cluster is down.\n", "neither an SWF log nor sacct"),
        (gzip.compress(SACCT.encode())[:-20], "cut off"),
        (SACCT[:-30], "line 5: It is cut off"),
        (SWF[:-12], "line 12: It is cut off"),
        (JSON[:100], "line 8: The JSON is cut off"),
        ('{"jobs": [{"job_id": 1, "job_state": "RUNNING"}]}', "not that of sacct --json"),
        ('{"nodes": []}', "not that of sacct --json"),
        ('{"jobs": []}', "It has no jobs"),
        (b"PAR1 and no more", "cut off or damaged"),
        ("Submit|Partition|State\n", "line 1: It lacks columns that a job history needs: JobID,"),
        (table({"JobID": "1.batch"}), "no jobs, only 1 job steps"),
        (table({}, {"End": "soon"}, {"End": "late"}), "line 3: Most of it is unusable: 2 rows"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_refusal_names_the_file_the_cause_and_the_command(refusal, content, cause):
    message = refusal(content)
    assert "jobs.txt" in message
    assert cause in message
    assert "sacct --allusers --allocations --duplicates --parsable2" in message


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"gone\.psv: .*No such file"):
        read_history(tmp_path / "gone.psv")
    with pytest.raises(InputError, match="Is a directory"):
        read_history(tmp_path)


@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [
        (ledger, "MAX_JOBS", 2, "more than 2 jobs"),
        (source, "MAX_LINES", 3, "more than 3 lines"),
        (source, "MAX_LINE_BYTES", 50, "longer than 50 bytes"),
    ],
)
def test_a_file_past_a_limit_is_refused(refusal, monkeypatch, module, limit, value, cause):
    monkeypatch.setattr(module, limit, value)
    assert cause in refusal(SACCT.rstrip())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hpc/sacct/kabre-no-jobid.psv.gz", "needs: JobID, Start, End"),
        ("hpc/sacct/fixed-width-default.txt", "needs: Submit, Start, End"),
        ("hpc/sacct/gcm-steps-only.psv", "only 68 job steps"),
        ("slurm-captures/24.11/squeue.json", "not that of sacct"),
        ("slurm-captures/22.05/sinfo.json", "not that of sacct"),
        ("hpc/slurm-state/rest-jobs-25.11.json.gz", "not that of sacct"),
    ],
)
def test_real_files_without_a_history_are_refused(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_history(data / name)


FIXED = """\
JobID        Submit      Start        End   NCPUS
-------- ---------- ---------- ---------- -------
1        1700000000 1700000010 1700000070       4
2        1700000000    Unknown    Unknown       8
"""
DEBRIS = [b"|", b",", b'"', b"\n", b" ", b"\0", b"\xff", b"-", b".", b"9" * 25, b"nan", b"[", b"{"]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 40), st.sampled_from([b"", *DEBRIS])), max_size=4
)


@pytest.mark.parametrize("kind", ["sacct", "headerless", "fixed", "swf", "json", "csv", "parquet"])
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=edits)
def test_any_damage_gives_a_history_or_an_input_error(read, tmp_path, kind, edits):
    texts = {"sacct": SACCT, "fixed": FIXED, "swf": SWF, "json": JSON}
    content = bytearray(texts.get(kind, SACCT.removeprefix(HEADER)).encode())
    if kind in ("csv", "parquet"):
        write_jobs(read(SACCT), exported := tmp_path / f"jobs.{kind}")
        content = bytearray(exported.read_bytes())
    for share, length, debris in edits:
        at = int(share * len(content))
        content[at : at + length] = debris
    try:
        outcome = read(bytes(content), columns=HEADER.split("|") if kind == "headerless" else None)
    except InputError as error:
        outcome = error
    if isinstance(outcome, InputError):
        assert "jobs.txt" in str(outcome)
        assert edits
    else:
        assert len(outcome.jobs) > 0
        assert (outcome.jobs["run_s"].drop_nulls() >= 0).all()
