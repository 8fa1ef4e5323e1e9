from datetime import UTC, datetime

import pytest

from queuewright.errors import InputError
from queuewright.model.rules import MAX_SECONDS, Reservation

NOON = int(datetime(2025, 3, 1, 12, tzinfo=UTC).timestamp())
EVENTS = """
    Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
    c||2025-03-01T00:00:00|Unknown||Cluster Registered TRES|
    c|n1|2025-03-01T12:00:00|2025-03-01T13:00:00|DOWN*|Not responding|slurm(64030)
    c|n2|2025-03-01T12:00:00|2025-03-01T13:00:00|DRAIN|xid|79|root(0)
    c|n3|2025-03-01T12:30:00|Unknown|DRAIN|fan|root(0)
    c|n4|2025-03-01T12:00:00|2025-03-01T12:00:00|DOWN|blip|root(0)
    c|n5|2025-03-01T12:00:00|2025-03-01T15:00:00|IDLE~|Powered down|slurm(64030)
"""
SHOWN = """
    ReservationName=upgrade StartTime=2025-03-01T12:00:00 EndTime=2025-03-01T14:00:00
       Nodes=n[1-2] NodeCnt=2 Features=(null) Flags=MAINT,IGNORE_JOBS,SPEC_NODES

    ReservationName=course StartTime=2025-03-01T13:00:00 EndTime=2025-03-01T14:00:00
       Nodes=n3 NodeCnt=1 Flags=WEEKLY

    ReservationName=cores StartTime=2025-03-01T13:00:00 EndTime=2025-03-01T14:00:00
       Nodes=n4 NodeCnt=1 Flags=
         NodeName=n4 CoreIDs=0-3

    ReservationName=matlab StartTime=2025-03-01T13:00:00 EndTime=2025-03-01T14:00:00
       Nodes=(null) NodeCnt=0 Flags=SPEC_NODES Licenses=matlab:2
"""
STORED = """
    Cluster|Name|TimeStart|TimeEnd|NodeName|Flags
    c|upgrade|2025-03-01T12:00:00|2025-03-01T14:00:00|n[1-2]|MAINT,SPEC_NODES
    c|course|2025-03-01T13:00:00|2025-03-01T14:00:00|n3|WEEKLY
"""


def spans(periods):
    return [(period.start, period.end, sorted(period.nodes)) for period in periods]


def test_events_are_outages_on_the_clock_of_the_history(read):
    outages = read(EVENTS, timezone="Europe/Oslo", epoch_s=NOON).rules.outages
    assert spans(outages) == [(-3600, 0, ["n1", "n2"]), (-1800, MAX_SECONDS, ["n3"])]


@pytest.mark.parametrize("texts", [[SHOWN], [STORED], [STORED, SHOWN]])
def test_maintenance_is_a_drained_outage_and_each_reservation_counts_once(read, texts):
    settings = read(*texts, epoch_s=NOON)
    assert spans(settings.rules.outages) == [(0, 7200, ["n1", "n2"])]
    assert settings.rules.outages[0].drain_s >= 86_400
    assert settings.rules.reservations == (Reservation(3600, 7200, name="course", nodes={"n3"}),)
    assert "reservation Flags=WEEKLY" in settings.not_modelled
    assert ("reservations of cores or licenses" in settings.not_modelled) == (SHOWN in texts)


def test_a_history_without_dates_has_no_place_for_them(read):
    settings = read(EVENTS, epoch_s=None)
    assert settings.rules.outages == ()
    assert "no dates" in settings.not_modelled[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EVENTS.replace("2025-03-01T12:30:00", "soon"), "line 5: .* unreadable start time"),
        (STORED.replace("n[1-2]", "n[1-"), "line 2: The host list"),
        (STORED.replace("|Name|", "|ID|"), "line 3: It has no Name"),
        (STORED.replace("NodeName", "TRES"), "format=Cluster,Name,Start,End,NodeNames,Flags"),
    ],
)
def test_bad_periods(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
