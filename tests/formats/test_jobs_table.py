from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from queuewright.errors import InputError
from queuewright.formats import read_history, write_jobs
from queuewright.model.history import History
from tests.formats.samples import ANY_TABLE, T

SHOWN = ("job_id", "user", "submit", "start", "end", "cpus", "gpus", "mem_mb", "state")
EXPECTED = [
    ("a1", "ada", T, T + 120, T + 3720, 4, 0.5, 1536, "COMPLETED"),
    ("b2", "bo", T + 10, T + 10, T + 11, 16, 2, 8192, "CANCELLED"),
]
SEMICOLONS = ANY_TABLE.replace(",", ";")
SPELLINGS = {
    "as it is": ANY_TABLE,
    "tabs": ANY_TABLE.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".5", ",5"),
    "thousands": SEMICOLONS.replace("3600", "3,600.0"),
    "German thousands": SEMICOLONS.replace("3600", "3.600,0"),
    "French thousands": SEMICOLONS.replace("3600", "3\u202f600,0"),
    "blanks around cells": ANY_TABLE.replace("ada", " ada ").replace(",16,", ", 16,"),
    "durations in words": ANY_TABLE.replace("3600", "0.5h 30m").replace(",2,0", ",120 sec,0"),
    "capitals": ANY_TABLE.replace("Run time (s)", "RUN_TIME_S").replace("Killed", "KILLED"),
    "German dates": ANY_TABLE.replace("2023-11-14", "14.11.2023"),
    "offsets": ANY_TABLE.replace(" 22:13:20", "T23:13:20+01:00").replace(" 22:13:30", "T22:13:30Z"),
    "milliseconds": ANY_TABLE.replace("2023-11-14 22:13:20", f"{T}000").replace(
        "2023-11-14 22:13:30", f"{T + 10}000"
    ),
    "durations on a clock": ANY_TABLE.replace("3600", "0 days 01:00:00").replace(",2,0", ",2:00,0"),
    "units in the cells": ANY_TABLE.replace(" (GB)", "")
    .replace("1.5", "1.5G")
    .replace(",8,", ",8 GiB,"),
    "a row of totals": ANY_TABLE + "Total,,,2,3601,20,2.5,9.5,\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_well_known_names_need_no_mapping(read, spelling):
    assert read(SPELLINGS[spelling]).jobs.select(SHOWN).rows() == EXPECTED


def test_columns_name_the_fields_of_a_table_without_a_header(read):
    names = "job user submit wait_min run_s cpus gpus mem_gb state"
    assert read(ANY_TABLE.partition("\n")[2], columns=names).jobs.select(SHOWN).rows() == EXPECTED


OWN_NAMES = "Ticket,In,Minutes,Boxes,Cards each\nx,100,2,3,8\n"


def test_a_mapping_names_columns_and_their_units(read):
    mapping = "job_id=ticket, submit=in, run_s=60*minutes, nodes=boxes, gpus=Cards each*Boxes"
    history = read(OWN_NAMES, mapping=mapping)
    assert history.jobs.select("job_id", "submit", "run_s", "gpus").rows() == [("x", 100, 120, 24)]
    assert (history.epoch_s, history.has("start")) == (None, False)


@pytest.mark.parametrize(
    ("content", "mapping", "cause"),
    [
        (OWN_NAMES, None, "--map submit="),
        (
            OWN_NAMES,
            "submit=in,run_s=hours,nodes=boxes,gpus=ticket",
            "needs: hours. It has Ticket,",
        ),
        (OWN_NAMES, "queued=in", "'queued' does not fit"),
        (OWN_NAMES, "submit=in/0", "is not a column, or a product"),
        (OWN_NAMES, "user=ticket*2", "`user` is text"),
        ("job_id,user,duration\n1,ada,5\n", None, "line 1: It lacks columns that a job history"),
        ("submit;run_s\n1;5\n2;1,234\n", None, "line 3: In '1,234', the mark may be"),
        ("submit;run_s\n1;5\n2;3.600\n", None, "line 3: In '3.600', the mark may be"),
        ("submit,run_s\n45244.926,5\n45244.927,5\n", None, "a spreadsheet's count of days"),
        ("submit,run_s\n01/02/2024 10:00:00,5\n", None, "the day or the month first"),
        (
            "submit,run_s,gpus\n1,5,two\n",
            None,
            "line 2: Most of it is unusable: 1 rows whose `gpus`",
        ),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(refusal, content, mapping, cause):
    assert cause in refusal(content, mapping=mapping)


@pytest.mark.parametrize(("limit", "unit"), [(60, "minutes"), (3600, "seconds")])
def test_run_times_tell_the_unit_of_bare_limits(read, limit, unit):
    history = read(f"arrival,runtime,time_limit\n1,3000,{limit}\n2,5,UNLIMITED\n3,9,01:00:00\n")
    assert history.jobs["limit_s"].to_list() == [3600, None, 3600]
    assert any(f"read as {unit}" in note for note in history.notes)


def test_a_count_of_runs_is_not_a_run_time(read):
    assert read("submit,start,end,Runs,cores\n1,2,62,1,4\n").jobs["run_s"].to_list() == [60]


def test_memory_without_a_unit_is_left_out_with_a_note(read):
    history = read("submit,run_s,mem\n1,5,16\n")
    assert not history.has("mem_mb")
    assert any("--map mem_mb=mem*1024" in note for note in history.notes)


def test_jobs_that_never_started_still_run_or_lost_their_end(read):
    history = read(
        "id,submit_time,start_time,end_time,duration,status,alloc_tres\n"
        f"1,{T},0,{T + 9},9,cancelled,\n"
        f"2,{T},{T + 1},-1,,running,cpu=2\n"
        f"2.batch,{T},{T + 1},-1,,running,cpu=2\n"
        f"3,{T},{T + 1},,,failed,\n"
        f"4,{T},{T + 2},{T + 7},7,done,gres/gpu=3\n"
    )
    assert history.jobs.select("job_id", "run_s", "end", "cpus", "gpus").rows() == [
        ("1", None, T + 9, None, 0),
        ("2", 8, None, 2, 0),
        ("4", 5, T + 7, None, 3),
    ]
    assert history.skipped == {"job steps": 1, "jobs whose run time is not known": 1}


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_parquet_may_hold_dates_and_durations(tmp_path, zone):
    submit = pl.Series([datetime.fromtimestamp(T, UTC)]).dt.convert_time_zone("Asia/Tokyo")
    columns = {"SubmitTime": submit.dt.replace_time_zone(zone), "Duration": timedelta(minutes=2)}
    cores = pl.Series(["4"], dtype=pl.Categorical)
    pl.DataFrame({"tags": [["a"]], **columns, "UID": 7, "cores": cores}).write_parquet(
        tmp_path / "t"
    )
    jobs = read_history(tmp_path / "t", timezone="Asia/Tokyo").jobs
    assert jobs.select("submit", "run_s", "user", "cpus").rows() == [(T, 120, "7", 4)]
    with pytest.raises(InputError, match="`tags` holds List"):
        read_history(tmp_path / "t", mapping={"name": "tags"})


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.parquet"])
def test_flags_and_negative_numbers_survive_an_export(tmp_path, name):
    columns = {"exclusive": [True, False, None], "nice": [-1, 5, None], "name": "None"}
    history = History(pl.DataFrame({"submit": T, "run_s": 5, **columns}))
    write_jobs(history, tmp_path / name)
    assert read_history(tmp_path / name).jobs.equals(history.jobs)
