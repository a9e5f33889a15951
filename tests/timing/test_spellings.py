import pytest

from reconciler.model.resources.calendars import Calendar
from reconciler.timing.instants import format_instant, parse_end, parse_instant


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[
            (day, "03-01T00:00:00")
            for day in ("2027/03/01", "2027.3.1", "2027-3-1", "20270301", "1-mar-2027")
        ],
        *[
            (day, "03-01T00:00:00")
            for day in ("1 March 2027", "Mar 1, 2027", "March 1st, 2027", "1st Mar 2027")
        ],
        *[(day, "08-25T00:00:00") for day in ("25/08/2027", "8/25/2027", "25.8.2027", "25 August 2027")],
        ("3/3/2027", "03-03T00:00:00"),
        ("2027/03/01 9:05", "03-01T09:05:00"),
        ("2027-03-01 09:05:07 UTC", "03-01T09:05:07"),
        ("2027-03-01t09:05:07.250+01:00", "03-01T08:05:07.250"),
        ("20270301T0905Z", "03-01T09:05:00"),
        ("1 Oct 2027, 12:05 am", "10-01T00:05:00"),
        ("1 Oct 2027 12:05PM", "10-01T12:05:00"),
        ("1 Oct 2027 9:05 pm -0200", "10-01T23:05:00"),
    ],
)
def test_each_spelling(text, expected):
    assert format_instant(parse_instant(text)) == f"2027-{expected}Z"


@pytest.mark.parametrize(
    "text", ["27/03/01", "31 Feb 2027", "March 2027", "1 Mar 2027 13:00 pm", "2027-03-01 9"]
)
def test_nothing_is_guessed(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_instant(text)


def test_two_readings_are_both_named():
    with pytest.raises(ValueError, match="may be 2027-01-03 or 2027-03-01"):
        parse_instant("01/03/2027 10:00")


def test_a_spelled_day_is_a_whole_day():
    assert parse_end("25 December 2027") == parse_instant("2027-12-26")
    calendar = Calendar(kind="Calendar", name="c", skip="24 Dec 2027 .. 2027/12/26")
    assert calendar.skip == ("2027-12-24..2027-12-26",)
