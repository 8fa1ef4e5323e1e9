import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from queuewright.formats import read_history, source
from queuewright.formats import table as table_reader
from tests.formats.samples import HEADER, SACCT, table

ROWS = [line.split("|") for line in SACCT.splitlines()]


def spreadsheet(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def fixed_width(rows=ROWS, widths=(12, 12, 8, 10, 19, 19, 19, 10, 10, 60, 70, 15)):
    """As sacct prints it: padded by bytes, and cut with a plus."""

    def cell(text, width):
        text = text.encode()
        return (text if len(text) <= width else text[: width - 1] + b"+").rjust(width) + b" "

    header = [name[:width] for name, width in zip(rows[0], widths, strict=True)]
    rows = [header, ["-" * width for width in widths], *rows[1:]]
    return b"".join(b"".join(map(cell, row, widths)) + b"\n" for row in rows)


DELIMITED = {
    "--parsable": SACCT.replace("\n", "|\n"),
    "semicolons": SACCT.replace("|", ";"),
    "two characters": SACCT.replace("|", "|#"),
    "a character outside ASCII": SACCT.replace("|", "¦"),
    "padded cells": SACCT.replace("|", " | "),
    "a spreadsheet's CSV": spreadsheet(),
    "a spreadsheet's TSV, all quoted": spreadsheet(delimiter="\t", quoting=csv.QUOTE_ALL),
}
FORMS = DELIMITED | {
    "fixed width": fixed_width(),
    "a header in lower case": SACCT.replace(HEADER, HEADER.lower()),
    "rows of empty cells": SACCT + "|" * 11 + "\n||\n",
    "columns in another order": "".join("|".join(row[::-1]) + "\n" for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_jobs(read, form):
    history = read(FORMS[form])
    assert_frame_equal(history.jobs, read(SACCT).jobs)
    assert history.skipped == {"job steps": 1}


@pytest.mark.parametrize("form", DELIMITED)
def test_columns_name_the_fields_of_a_file_without_a_header(read, form):
    rows = DELIMITED[form].split("\n", 1)[1]
    history = read(rows, columns=HEADER.lower().replace("|", "%20,"))
    assert_frame_equal(history.jobs, read(SACCT).jobs)


@pytest.mark.parametrize("name", ["train", '"train"'])
def test_commas_may_delimit_although_resources_and_node_lists_have_them_too(read, name):
    text = SACCT.replace("cpu,gpu", "cpu").replace("train", name)
    assert_frame_equal(read(text.replace("|", ",")).jobs, read(text).jobs)


def test_the_wrong_number_of_columns_is_refused(refusal):
    message = refusal(SACCT.removeprefix(HEADER), columns=[f"Field{i}" for i in range(30)])
    assert "into the 30 columns given" in message


def test_a_step_whose_id_a_spreadsheet_rounded_is_still_a_step(read):
    assert read(SACCT.replace("7.batch", "7")).skipped == {"job steps": 1}


def test_fixed_width_finds_a_column_whose_name_was_cut(read):
    rows = [["JobID", "Submit", "Start", "End", "TimelimitR"], ["1", *["1700000000"] * 3, "5"]]
    assert read(fixed_width(rows, [10] * 5)).jobs["limit_s"].to_list() == [300]


def test_fixed_width_refuses_cut_resources_and_notes_cut_names(read, refusal):
    message = refusal(fixed_width(widths=(12, 12, 8, 10, 19, 19, 19, 10, 10, 10, 70, 15)))
    assert "line 3: sacct cut ReqTRES short" in message
    assert "line 6: It is cut off" in refusal(fixed_width()[:-5])
    history = read(fixed_width(widths=(12, 12, 8, 4, 19, 19, 19, 10, 10, 60, 70, 15)))
    assert any("cut Partition short" in note for note in history.notes)


typed = st.text('ab |\n"', max_size=8)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    texts=st.lists(
        st.tuples(st.text('ab|"', min_size=1, max_size=6), typed, typed), min_size=1, max_size=6
    ),
    constraint=st.sampled_from(["", "ib", "a100|h100", "[x*2&(y|z)]"]),
    chunk_chars=st.sampled_from([200, 2**20]),
)
def test_jobs_are_recovered_whatever_users_typed(read, monkeypatch, texts, constraint, chunk_chars):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk_chars)
    monkeypatch.setattr(table_reader, "_REPAIR_BATCH", 2)
    lines = ["JobID|JobName|User|Submit|Comment|Start|End|Constraints|NCPUS|SubmitLine"] + [
        f"{i}|{name}|ada|1700000000|{comment}|1700000010|1700000070|{constraint}|{i + 1}"
        f"|sbatch {command}"
        for i, (name, comment, command) in enumerate(texts)
    ]
    history = read("\n".join(lines) + "\n")
    assert history.skipped == {}
    assert history.jobs.select("job_id", "name", "user", "run_s", "constraint", "cpus").rows() == [
        (str(i), name, "ada", 60, constraint or None, i + 1) for i, (name, *_) in enumerate(texts)
    ]


def test_a_name_with_a_line_end_is_kept_whole(read):
    assert read(SACCT.replace("train", "two\nlines")).jobs["name"][0] == "two\nlines"


def test_a_quoted_line_end_may_fall_between_two_reads(read, monkeypatch):
    rows = [ROWS[0], *([str(i), "a\n" * 150, *ROWS[1][2:]] for i in range(5))]
    monkeypatch.setattr(source, "CHUNK_CHARS", 200)
    assert read(spreadsheet(rows)).jobs["name"].to_list() == ["a\n" * 150] * 5


def test_a_row_that_can_be_split_in_two_ways_is_counted_and_not_guessed(read):
    row = {"JobName": "a", "User": "ada", "Comment": "b"}
    history = read(table(row, row | {"JobName": "x|y"}))
    assert history.jobs["job_id"].to_list() == ["1"]
    assert history.skipped == {"rows that a delimiter in their text makes ambiguous": 1}


def test_a_last_row_without_a_line_end_is_refused_only_if_it_is_cut(read, refusal):
    text = table({"AllocTRES": "cpu=1,gres/gpu=1"}, {"End": "", "AllocTRES": "cpu=1,gres/gpu=2"})
    assert read(text.rstrip()).jobs["gpus"].to_list() == [1, 2]
    assert "line 3: It is cut off" in refusal(text.removesuffix("pu=2\n"))


def test_a_short_row_is_counted_and_spares_its_neighbours(read):
    history = read(SACCT.replace("8_1|", "6|half|a row\n8_1|"))
    assert history.jobs["job_id"].to_list() == ["7", "8_1", "9"]
    assert history.skipped == {"job steps": 1, "rows that do not fit the columns": 1}


def test_real_rows_with_bars_in_names_and_constraints_are_recovered(data):
    history = read_history(data / "hpc/sacct/ub-all-fields-pipes.psv", timezone="UTC")
    assert history.rows_read == 15
    assert history.jobs.select("job_id", "name", "constraint", "cpus").rows()[-4:] == [
        ("4830974", "JobName003", "cpu-a|cpu-b", 40),
        ("4830975", "Job| Name003", None, 40),
        ("4830976", "Job| Name |003", "cpu-a|cpu-b|gpu", 40),
        ("4830977", "Jo| bNa| me003", None, 40),
    ]


@pytest.mark.parametrize(
    ("name", "records", "job_ids"),
    [
        ("ub-submitline-multiline", 13, ["7957382"]),
        ("gcm-multiline-gpu", 6, ["201729", "201844"]),
        ("gcm-invalid-utf8", 11, ["3557891", "3557892"]),
        ("slurm2sql-steps", 5, ["43974388", "43977780"]),
    ],
)
def test_every_record_of_an_awkward_real_file_is_accounted_for(data, name, records, job_ids):
    history = read_history(data / f"hpc/sacct/{name}.psv", timezone="UTC")
    assert history.jobs["job_id"].to_list() == job_ids
    assert history.rows_read == records
    assert not any("fit" in reason or "ambiguous" in reason for reason in history.skipped)
