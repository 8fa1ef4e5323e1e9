import gzip
from datetime import UTC, datetime

import polars as pl
import pytest

from queuewright import InputError
from queuewright.formats.plain_table import is_series, read_plain_table

CLEAN = "time,A100-80GB,3090\n2026-01-13 00:00:00,1.5,2\n2026-01-14 00:00:00,,3\n"
ROWS = [(datetime(2026, 1, 13), 1.5, 2), (datetime(2026, 1, 14), None, 3)]


def saved(tmp_path, content):
    (path := tmp_path / "table.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "GPUs wanted, by day,\n,,\n" + CLEAN + "Total,1.5,5\n",
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",,", ",NA,").replace(",", ", "),
        CLEAN.replace(" 00:00:00", ""),
        'time,"A100-80GB","3090"\n"13.01.2026 00:00","1.5","2"\n"14.01.2026 00:00","","3"',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    path = saved(tmp_path, content)
    rows = read_plain_table(path).rows
    assert (rows.columns, rows.rows()) == (["time", "A100-80GB", "3090"], ROWS)
    assert is_series(path)


def test_columns_are_found_in_any_case_and_offsets_are_honoured(tmp_path):
    path = saved(tmp_path, "User,Queued At,Start,x\n1e5,2026-01-13T02:00:00+02:00,5,\nab,,6,\n")
    rows = read_plain_table(path, ["queued_at", "user"], optional=["start", "end"]).rows
    assert rows.row(0) == (datetime(2026, 1, 13, tzinfo=UTC), "1e5", 5)


def test_parquet_is_read_as_it_is(tmp_path):
    pl.DataFrame({"hour": [0, 1], "a": [2.0, 3.0]}).write_parquet(path := tmp_path / "t.parquet")
    assert is_series(path)
    assert read_plain_table(path).rows.rows() == [(0, 2), (1, 3)]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", None, "no header"),
        ("0,1\n1,2\n", None, "no header"),
        ("t,a,a\n1,2,3\n", None, "two columns named `a`"),
        (CLEAN, ["user"], "no column `user`.\nChoose from time, A100-80GB"),
        (CLEAN + "soon,1,1\n", None, "line 4: In `time`, 'soon' is not a time"),
        ("day,a\n01/02/2026,1\n02/02/2026,1\n", None, "day or the month first"),
        ('t,a\n1,"1,234"\n', None, "thousands or for decimals"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, content, columns, message):
    with pytest.raises(InputError, match=message):
        read_plain_table(saved(tmp_path, content), columns)


def test_no_real_history_is_taken_for_a_series(data):
    logs = [
        *data.glob("gpu/[hip]*/*jobs*"),
        *data.glob("gpu/itp/*"),
        *data.glob("gpu/*/*pod_list*"),
    ]
    logs += [*data.glob("gpu/mit*/*"), *data.glob("**/*.swf*"), *data.glob("gpu/pai2020/tasks*")]
    assert len(logs) > 12
    assert [path.name for path in logs if is_series(path)] == []
