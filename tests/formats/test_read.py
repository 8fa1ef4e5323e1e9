import bz2
import gzip
import lzma
import os
import subprocess
import sys
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuewright.errors import InputError
from queuewright.formats import ledger, read_history, source, write_jobs
from tests.formats.samples import (
    ANY_TABLE,
    HEADER,
    JOBCOMP,
    PAI,
    PBS_LOG,
    PHILLY,
    QSTAT,
    SACCT,
    SWF,
    json_job,
    json_text,
    table,
)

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


PAI_TASKS = "".join(PAI["pai_task_table.csv"].replace("a" * 24, c * 24) for c in "123")
TEXTS = {
    **{"sacct": SACCT, "swf": SWF, "json": JSON, "pbs": PBS_LOG, "qstat": QSTAT},
    **{"jobcomp": JOBCOMP, "table": ANY_TABLE, "philly": PHILLY, "pai": PAI_TASKS},
}


@pytest.mark.parametrize("kind", TEXTS)
def test_the_way_a_file_was_saved_makes_no_difference(read, kind):
    clean = read(TEXTS[kind])
    for form, saved in SAVED_AS.items():
        other = read(saved(TEXTS[kind]))
        assert other.jobs.equals(clean.jobs), form
        assert other.skipped == clean.skipped or form == "a title", form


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
        ("Dear all,\nthe cluster is down.\n", "no known log"),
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
    with pytest.raises(InputError, match="No file in it has jobs"):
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


def test_a_folder_of_overlapping_dumps_has_each_run_once(tmp_path):
    running = {"JobID": 2, "End": "Unknown", "State": "RUNNING"}
    (tmp_path / "a").write_text(table({"State": "FAILED"}, running))
    (tmp_path / "b.gz").write_bytes(gzip.compress(table({"JobID": 2, "State": "TIMEOUT"}).encode()))
    (tmp_path / "c").write_text(HEADER + "\n")
    history = read_history(tmp_path)
    assert history.jobs.select("job_id", "state").rows() == [("1", "FAILED"), ("2", "TIMEOUT")]
    assert (history.rows_read, history.notes[-1]) == (3, "1 of the files had no jobs.")
    (tmp_path / "README").write_text("Nightly dumps")
    with pytest.raises(InputError, match="README: It is no known log"):
        read_history(tmp_path)


BOMB = """
import gzip, sys, queuewright as qw
for start, filler in [(b"", b"\\0"), (b"submit,run_s\\n", b"1"), (sys.argv[2].encode(), b"x=' ")]:
    with open(sys.argv[1], "wb") as file:  # 40 GB each
        file.write(gzip.compress(start) + gzip.compress(filler * (10**7 // len(filler))) * 4000)
    try:
        qw.read_history(sys.argv[1])
    except qw.InputError as error:
        print(str(error).splitlines()[0].partition(": ")[2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_compression_bombs_are_refused_in_little_memory(tmp_path):
    command = [sys.executable, "-c", BOMB, tmp_path / "bomb.gz", PBS_LOG]
    *causes, peak_kb = subprocess.check_output(command, text=True, timeout=120).splitlines()
    assert [cause[:14] for cause in causes] == ["It is not text", *["The line is lo"] * 2]
    assert int(peak_kb) < 1_000_000


FIXED = """\
JobID        Submit      Start        End   NCPUS
-------- ---------- ---------- ---------- -------
1        1700000000 1700000010 1700000070       4
2        1700000000    Unknown    Unknown       8
"""
DEBRIS = [b"|", b",", b'"', b"\n", b" ", b"\0", b"\xff", b"-", b".", b"9" * 25, b"nan", b"[", b"{"]
DEBRIS += [b";", b"=", b"'", b"+", b"*", b":", b"/", b"inf", b"1e300", b"\x1f"]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 40), st.sampled_from([b"", *DEBRIS])), max_size=4
)


@pytest.mark.parametrize("kind", [*TEXTS, "headerless", "fixed", "csv", "parquet"])
@settings(
    max_examples=int(os.environ.get("QW_TEST_SEEDS", 20)),
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(edits=edits)
def test_any_damage_gives_a_history_or_an_input_error(read, tmp_path, kind, edits):
    texts = TEXTS | {"fixed": FIXED}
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
