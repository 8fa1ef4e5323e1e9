from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import tzlocal

from tests.formats.samples import T, table

OSLO = "Europe/Oslo"
CLOCKS_BACK = int(datetime(2024, 10, 27, 1, tzinfo=UTC).timestamp())
CLOCKS_FORWARD = int(datetime(2024, 3, 31, 1, tzinfo=UTC).timestamp())


def row(submit, start, end, spelling="%Y-%m-%dT%H:%M:%S"):
    times = (datetime.fromtimestamp(time, ZoneInfo(OSLO)) for time in (submit, start, end))
    written = [time.strftime(spelling) for time in times]
    return dict(zip(("Submit", "Start", "End"), written, strict=True)) | {"ElapsedRaw": end - start}


def times(history):
    return history.jobs.select("submit", "start", "end").rows()


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y/%m/%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"),
        *("%d.%m.%Y %H:%M:%S", "%d/%m/%y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"),
    ],
)
def test_dates_may_be_spelled_in_many_ways(read, spelling):
    history = read(table(row(T, T + 5, T + 9, spelling)), timezone=OSLO)
    assert (times(history), history.timezone) == ([(T, T + 5, T + 9)], OSLO)


def test_unix_and_local_times_may_share_a_file(read):
    history = read(table(row(T, T + 10, T + 70), {"ElapsedRaw": 60}), timezone=OSLO)
    assert times(history) == [(T, T + 10, T + 70)] * 2


def test_a_date_that_reads_both_ways_is_refused(refusal):
    dates = dict.fromkeys(("Submit", "Start", "End"), "01/02/2024 10:00:00")
    assert "'01/02/2024 10:00:00' may have the day or the month first" in refusal(table(dates))


@pytest.mark.parametrize(
    "minutes",
    [
        (-200, -30, -10),
        (-200, -30, 10),
        (-200, -30, 40),
        (-10, 5, 200),
        (20, 30, 200),
        (-70, 9, 70),
    ],
    ids=str,
)
def test_the_hour_that_autumn_repeats_is_settled(read, minutes):
    true = tuple(CLOCKS_BACK + 60 * minute for minute in minutes)
    assert times(read(table(row(*true)), timezone=OSLO)) == [true]


def test_a_wait_across_the_spring_change_is_not_an_hour_too_long(read):
    true = (CLOCKS_FORWARD - 5, CLOCKS_FORWARD + 5, CLOCKS_FORWARD + 9)
    assert times(read(table(row(*true)), timezone=OSLO)) == [true]


def test_signs_of_the_wrong_zone_are_reported(read, refusal):
    across = row(CLOCKS_FORWARD - 9, CLOCKS_FORWARD - 5, CLOCKS_FORWARD + 5)
    assert "by exactly an hour" in read(table(across), timezone="UTC").notes[0]
    in_the_gap = table({"Submit": "2024-03-31T02:30:00"})
    assert "line 2: Clocks in Europe/Oslo never showed" in refusal(in_the_gap, timezone=OSLO)


def test_the_machines_zone_is_assumed_with_a_note(read, monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone_name", lambda: OSLO)
    history = read(table(row(T, T + 5, T + 9)), timezone=None)
    assert times(history) == [(T, T + 5, T + 9)]
    assert f"read in this machine's, {OSLO}" in history.notes[0]
    assert not any("zone" in note for note in read(table({}), timezone=None).notes)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../zone", "", "Europe"])
def test_an_unknown_zone_is_refused(refusal, zone):
    assert "is not a time zone" in refusal(table({}), timezone=zone)
