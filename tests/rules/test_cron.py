from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.timestamps import format_time, parse_time, time_zone
from kubette.rules.cron import parse_schedule


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "expected"),
    [
        ("*/20 * * * *", "UTC", "2026-01-01T00:20:00Z", ["2026-01-01T00:40:00Z", "2026-01-01T01:00:00Z"]),
        ("50/5 0 * * *", "UTC", "2026-01-01T00:50:30Z", ["2026-01-01T00:55:00Z", "2026-01-02T00:50:00Z"]),
        ("@weekly", "UTC", "2026-01-01T00:00:00Z", ["2026-01-04T00:00:00Z"]),
        ("@every 1h30m", "UTC", "2026-01-01T00:00:07Z", ["2026-01-01T01:30:07Z"]),
        ("0 0 29 FEB ?", "UTC", "2096-03-01T00:00:00Z", ["2104-02-29T00:00:00Z"]),
        # The 3rd or a Friday, but with a star only Fridays.
        ("0 0 3 * fri", "UTC", "2026-01-01T00:00:00Z", ["2026-01-02T00:00:00Z", "2026-01-03T00:00:00Z"]),
        ("0 0 * * fri", "UTC", "2026-01-01T00:00:00Z", ["2026-01-02T00:00:00Z", "2026-01-09T00:00:00Z"]),
        ("0 9 * * *", "Asia/Kathmandu", "2026-01-01T00:00:00Z", ["2026-01-01T03:15:00Z"]),
        # The hour that spring skips, and the one that autumn repeats.
        ("30 2 * * *", "Europe/Paris", "2026-03-28T12:00:00Z", ["2026-03-30T00:30:00Z"]),
        ("30 2 * * *", "Europe/Paris", "2026-10-24T12:00:00Z", ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"]),
    ],
)
def test_next_times(schedule, zone, after, expected):
    parsed, time = parse_schedule(schedule, time_zone(zone)), parse_time(after)
    assert [format_time(time := parsed.next(time)) for _ in expected] == expected


def test_a_day_that_never_comes():
    assert parse_schedule("0 0 30 2 *").next(0) is None


@pytest.mark.parametrize(
    "text",
    ["", "* * * *", "60 * * * *", "* * 0 * *", "* * * * 7", "5-1 * * * *", "*/0 * * * *", "@reboot", "@every 1"],
)
def test_refusals(text):
    with pytest.raises(ValueError):
        parse_schedule(text)


@given(st.lists(st.text("0123456789*?/,-+@=TZjan", max_size=5), min_size=4, max_size=6).map(" ".join) | st.text())
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError):
        assert parse_schedule(text) == parse_schedule(text)


@given(
    minutes=st.sets(st.integers(0, 59), min_size=1, max_size=3),
    hours=st.sets(st.integers(0, 23), min_size=1, max_size=4),
    weekdays=st.sets(st.integers(0, 6), min_size=1),
    zone=st.sampled_from(["UTC", "America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham"]).map(time_zone),
    # Around the changes of these zones' clocks.
    start=st.sampled_from(["2026-04-03", "2026-09-04", "2026-09-25", "2026-10-02"]),
)
def test_agrees_with_looking_at_every_minute(minutes, hours, weekdays, zone, start):
    text = "{} {} * * {}".format(*(",".join(map(str, each)) for each in (minutes, hours, weekdays)))
    after = int(parse_time(f"{start}T00:00:00Z"))
    until = after + 3 * 86400
    clock = ((time, datetime.fromtimestamp(time, zone)) for time in range(after + 60, until + 1, 60))
    expected = [t for t, at in clock if at.minute in minutes and at.hour in hours and at.isoweekday() % 7 in weekdays]
    schedule, found, time = parse_schedule(text, zone), [], after
    while (time := schedule.next(time)) <= until:
        found.append(time)
    assert found == expected
    assert schedule.latest(after, until) == max(expected, default=None)
