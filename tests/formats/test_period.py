import time
from datetime import date

import pytest

from queuewright.errors import InputError
from queuewright.formats.period import OUTSIDE
from tests.formats.samples import SWF, table

MIDNIGHT = 1_700_002_800  # 2023-11-15 in Oslo
TIMES = [{"Submit": t, "Start": t, "End": t + 60} for t in (MIDNIGHT - 1, MIDNIGHT, MIDNIGHT + 1)]


@pytest.mark.parametrize(
    "moment", ["2023-11-15", "20231115", "2023-11-14T23:00Z", date(2023, 11, 15), MIDNIGHT]
)
def test_adjoining_periods_share_the_jobs_out(read, moment):
    before, after = (
        read(table(*TIMES), timezone="Europe/Oslo", **{side: moment}) for side in ("until", "since")
    )
    assert (before.jobs["job_id"].to_list(), after.jobs["job_id"].to_list()) == (["1"], ["2", "3"])
    assert (before.skipped, after.skipped) == ({OUTSIDE: 2}, {OUTSIDE: 1})
    assert "1 of the earlier jobs ran in the period too" in after.notes[-1]


def test_four_digits_are_a_year_where_the_clock_has_dates(read):
    assert len(read(table(*TIMES), since="2023", until="2024").jobs) == 3
    assert len(read(SWF, timezone=None, since="2001", until="2002").jobs) == len(read(SWF).jobs)
    assert len(read("submit,run_s\n1,5\n2030,5\n", since="2024").jobs) == 1


@pytest.mark.parametrize("ago", ["2d", "now-48hours"])
def test_a_while_ago(read, monkeypatch, ago):
    monkeypatch.setattr(time, "time", lambda: MIDNIGHT + 2 * 86_400)
    assert len(read(table(*TIMES), since=ago).jobs) == 2


@pytest.mark.parametrize("since", ["2001-09-09T10:47:05", 25, "25"])
def test_a_log_with_a_clock_of_its_own_takes_dates_and_seconds(read, since):
    assert read(SWF, timezone=None, since=since).jobs["job_id"].to_list() == ["2"]


@pytest.mark.parametrize(
    ("content", "period", "cause"),
    [
        (table(*TIMES), {"since": "2024-01"}, "They run from 2023-11-14T22:59 to 2023-11-14T23:00"),
        (table(*TIMES), {"since": "2024"}, "no jobs in that period"),
        (table(*TIMES), {"since": "30"}, "is not a time"),
        (table(*TIMES), {"since": "202401"}, "is not a time"),
        (table(*TIMES), {"since": "01/02/2024"}, "is not a time"),
        (table(*TIMES), {"since": "2024-02", "until": "2024-01"}, "is empty"),
        ("submit,run_s\n1,5\n", {"until": "2024-01-01"}, "no dates"),
    ],
)
def test_a_period_that_cannot_be_had_is_refused(read, content, period, cause):
    with pytest.raises(InputError, match=cause):
        read(content, **period)
