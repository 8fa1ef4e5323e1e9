import gzip

import pytest

from queuewright.formats import read_history, source
from tests.formats.samples import SWF


@pytest.mark.parametrize("chunk_chars", [250, 2**20])
def test_records_are_read_in_file_order_without_cleaning(read, monkeypatch, chunk_chars):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk_chars)
    history = read(SWF)
    assert history.jobs.select("submit", "start", "end", "run_s", "limit_s", "cpus").rows() == [
        (0, 10, 510, 500, 300, 4),
        (30, None, 50, None, 600, 16),
        (20, None, None, 0, None, 1),
    ]
    assert history.skipped == {"jobs with no processor count": 1}


def test_labels_take_names_from_the_header_where_those_tell_them_apart(read):
    assert read(SWF).jobs.select("user", "account", "name", "qos", "partition", "state").rows() == [
        ("3", "4", "5", "short", "1", "COMPLETED"),
        ("3", "4", None, "2", "2", "CANCELLED"),
        (None, None, None, None, None, "FAILED"),
    ]


def test_the_header_gives_the_clock_and_the_capacity(read):
    history = read(SWF, timezone=None)
    assert (history.epoch_s, history.timezone, history.cluster.cpus) == (10**9, "Asia/Tokyo", 64)
    assert read(SWF.replace("MaxProcs", "Note")).cluster.cpus == 8
    bare = read(SWF[SWF.index("   1    0") :], timezone=None)
    assert (bare.epoch_s, bare.timezone, bare.cluster) == (None, "UTC", None)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ("5 50 0 9 1", "rows that are not 18 numbers"),
        ("5 50 0 nine 1 -1 -1 1 60 -1 1 3 4 5 1 1 -1 -1", "rows that are not 18 numbers"),
        ("5 -1 0 9 1 -1 -1 1 60 -1 1 3 4 5 1 1 -1 -1", "rows with no submit time"),
        ("5 50 0 -1 1 -1 -1 1 60 -1 1 3 4 5 1 1 -1 -1", "jobs whose run time is not known"),
        ("5 50 0 9 1 -1 -1 1 60 -1 2 3 4 5 1 1 -1 -1", "parts of jobs that ran in several pieces"),
    ],
)
def test_an_unusable_record_is_counted(read, record, reason):
    history = read(f"{SWF}{record}\n  ; a late comment\n")
    assert history.skipped == {"jobs with no processor count": 1, reason: 1}


def test_every_archive_log_equals_a_plain_reading(data):
    paths = sorted(data.glob("hpc/swf/*.swf.gz")) + sorted(data.glob("reference/*.swf.gz"))
    assert len(paths) == 16
    for path in paths:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        records = [line for line in lines if line.strip() and not line.startswith(b";")]
        submit_s = cpu_s = 0
        for record in records:
            _, submit, _, run_s, given, _, _, asked, _, _, status, _ = record.split(None, 11)
            cpus = int(given) if int(given) > 0 else int(asked)
            if cpus > 0 and (int(run_s) >= 0 or status == b"5"):
                submit_s += int(submit)
                cpu_s += max(int(run_s), 0) * cpus

        history = read_history(path)
        jobs = history.jobs
        totals = (history.rows_read, jobs["submit"].sum(), (jobs["run_s"] * jobs["cpus"]).sum())
        assert totals == (len(records), submit_s, cpu_s), path.name


def test_a_log_with_unix_times_and_no_header_starts_at_the_epoch(data):
    history = read_history(data / "hpc/swf/wagap-2013.swf.gz")
    assert (history.epoch_s, history.cluster, history.jobs["submit"][0]) == (0, None, 1_356_996_147)
