from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.timing.cron import parse_cron
from reconciler.timing.instants import format_duration, format_instant, parse_duration, parse_instant
from reconciler.timing.rules import Rule
from reconciler.timing.words import describe_cron
from reconciler.timing.zones import zone


def fires(cron, after, count, timezone="UTC"):
    slots = Rule(parse_cron(cron), zone(timezone)).slots_after(parse_instant(after))
    return " ".join(format_instant(slot)[5:16] for slot in islice(slots, count))


@pytest.mark.parametrize(
    ("cron", "timezone", "after", "expected"),
    [
        # A repeated hour.
        ("30 * * * *", "Europe/Helsinki", "2017-10-29T02:45+03:00", "10-29T00:30 10-29T01:30 10-29T02:30"),
        ("30 1 * * *", "America/Chicago", "2024-11-03T07:10Z", "11-04T07:30"),
        ("30 1 * * *", "America/Chicago", "2024-11-03T00:00Z", "11-03T06:30 11-04T07:30"),
        # A missing hour.
        ("30 2 * * *", "America/Chicago", "2024-03-10T00:00Z", "03-10T08:00 03-11T07:30"),
        ("30 2 * * *", "America/Chicago", "2024-03-10T07:59:59.500Z", "03-10T08:00"),
        ("0,30 2,3 * * *", "America/Chicago", "2024-03-10T00:00Z", "03-10T08:00 03-10T08:30"),
        ("20 */4 * * *", "America/Los_Angeles", "2023-03-12T00:30-08:00", "03-12T11:20"),
        # Unusual changes, and the day after one.
        (
            "0 0 * * 0",
            "America/Santiago",
            "2022-08-27T12:00Z",
            "08-28T04:00 09-04T04:00 09-11T04:00 09-18T03:00",
        ),
        ("0 * * * *", "Australia/Lord_Howe", "2019-10-06T01:43+10:30", "10-05T16:00"),
        ("0 20 * * *", "Europe/Paris", "2022-10-30T00:00Z", "10-30T19:00 10-31T19:00"),
        # Weekday numbers. 1 January 2027 is a Friday.
        *((f"0 2 * * {day}", "UTC", "2027-01-01", "01-03T02:00") for day in ("0", "7", "SUN", "sunday")),
        ("30 7 * * 4", "UTC", "2027-01-01", "01-07T07:30"),
        ("0 0 2 ? * 1", "UTC", "2027-01-01", "01-03T02:00"),
        ("0 0 13 * 5", "UTC", "2027-01-02", "01-08T00:00 01-13T00:00 01-15T00:00"),
        ("0 0 * * FRI-MON", "UTC", "2027-01-01", "01-02T00:00 01-03T00:00 01-04T00:00 01-08T00:00"),
        # Steps as long as their field, or longer.
        ("14 16-23/24 * * *", "UTC", "2027-01-01", "01-01T16:14 01-02T16:14"),
        ("0 */24 * * *", "UTC", "2027-01-01", "01-02T00:00 01-03T00:00"),
        ("*/60 * * * *", "UTC", "2027-01-01", "01-01T01:00 01-01T02:00"),
        ("0 0 */32 */13 *", "UTC", "2026-06-01", "01-01T00:00"),
        # Lists that Quartz cannot read.
        ("0 0 1,L * *", "UTC", "2027-01-02", "01-31T00:00 02-01T00:00 02-28T00:00"),
        ("0 0 1W,15W * *", "UTC", "2027-04-30", "05-03T00:00 05-14T00:00 06-01T00:00"),
        ("0 0 * * 5L,1#2", "UTC", "2027-01-01", "01-11T00:00 01-29T00:00"),
        ("0 9 * * *", "PST", "2027-07-01", "07-01T16:00"),
        ("0 9 * * *", "EST", "2027-07-01", "07-01T14:00"),
        ("0 9 * * *", "GMT+5:30", "2027-07-01", "07-01T03:30"),
    ],
)
def test_fire_times(cron, timezone, after, expected):
    assert fires(cron, after, len(expected.split()), timezone) == expected


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("0 0 30 2 *", "can never fire"),
        ("0 0 0 29 2 ? 2027", "can never fire"),
        ("0 0 L-31 * *", "can never fire"),
        ("60 * * * *", "minute '60' is not between 0 and 59"),
        ("*/0 * * * *", "step"),
        ("0 0 * * 8", "weekday '8'"),
        ("0 0 0 ? * 0", "weekday '0' is not between 1 and 7"),
        ("0 0 * *", "has 4 fields"),
        ("0,,5 * * * *", "cannot read minute"),
        ("0 0 * * 5#6", "after #"),
    ],
)
def test_a_bad_expression_names_its_fault(cron, cause):
    with pytest.raises(ValueError, match=cause):
        parse_cron(cron)


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("30 2 * * *", "at 02:30 every day"),
        ("30 7 * * 4", "at 07:30 on Thursday"),
        ("0 0 13 * 5", "at 00:00 on the 13th of the month or on Friday"),
        ("*/15 9-17 * * 1-5", "every 15 minutes of hours 9 to 17 on Monday to Friday"),
        ("5 * * * *", "at minute 5 of every hour"),
        (
            "0 0 6 LW 3,6 ? 2027",
            "at 06:00 on the weekday nearest the last day of the month in March and June in 2027",
        ),
    ],
)
def test_an_expression_in_words(cron, words):
    assert describe_cron(parse_cron(cron)) == words


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("BST", "Europe/London"),
        ("EDT", "America/New_York"),
        ("europe/london", "Europe/London"),
        ("Europe/Londn", "Europe/London"),
        ("New York", "America/New_York"),
        ("UTC+5", "GMT+5"),
    ],
)
def test_an_unknown_or_misleading_zone_gets_a_suggestion(name, suggestion):
    with pytest.raises(ValueError, match="time zone") as raised:
        zone(name)
    assert f"did you mean '{suggestion}'" in str(raised.value)


CRONS = st.builds(
    "{} {} {} * {}".format,
    st.sampled_from(["0", "30", "*/20", "15,45", "58-1"]),
    st.sampled_from(["*", "0", "1", "2", "1-3", "22-2", "*/4"]),
    st.sampled_from(["*", "*", "L", "15W", "*/10"]),
    st.sampled_from(["*", "*", "0", "5L", "1-5"]),
)
CHANGES = [
    ("Europe/London", "2027-03-28"),
    ("Europe/London", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-03T15:00"),
    ("America/Santiago", "2027-09-05"),
    ("Pacific/Apia", "2011-12-30"),
]


@given(CRONS, st.sampled_from(CHANGES), st.integers(-(10**7), 10**7))
def test_each_fire_time_is_later_than_the_last_and_can_be_found_backwards(cron, change, offset):
    rule, after = Rule(parse_cron(cron), zone(change[0])), parse_instant(change[1]) + offset
    slots = list(islice(rule.slots_after(after), 12))
    assert after < slots[0]
    assert slots == sorted(set(slots))
    assert [rule.last_before(slot) for slot in slots[1:]] == slots[:-1]
    assert [rule.next_after(slot - 1) for slot in slots] == slots


@given(
    st.text("0123456789*/-,?LW# FRIJAN@²", max_size=30),
    st.sampled_from([parse_cron, parse_duration, parse_instant]),
)
def test_any_text_parses_or_is_refused_clearly(text, parse):
    try:
        assert parse(text) is not None
    except ValueError as error:
        assert "'" in str(error)
        assert "invalid literal" not in str(error)


@pytest.mark.parametrize(
    ("text", "normal"), [("60m", "1h"), ("1.5 Hours", "1h30m"), ("1w", "7d"), ("1h 5s", "1h5s")]
)
def test_durations_are_normalised(text, normal):
    assert format_duration(parse_duration(text)) == normal
