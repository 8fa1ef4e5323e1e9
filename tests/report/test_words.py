import pytest

from queuewright.report import words


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (0, "0 s"),
        (89, "89 s"),
        (90, "1.5 min"),
        (599, "10 min"),
        (5400, "1.5 h"),
        (172_800, "2.0 days"),
    ],
)
def test_durations_use_the_unit_that_people_would(seconds, said):
    assert words.duration(seconds).replace("\N{NO-BREAK SPACE}", " ") == said


def test_shares_never_round_something_to_nothing():
    assert [words.percent(share) for share in (0, 0.001, 0.256)] == ["0%", "<1%", "26%"]


def test_changes_carry_their_sign():
    assert [words.signed_percent(c) for c in (-0.31, 0.001, 1.5, 50)] == [
        "−31%",
        "0%",
        "+150%",
        "51×",
    ]
