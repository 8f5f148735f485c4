"""Timestamps and durations, to the nanosecond, from and to text. Parsers raise ValueError."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from kubette.cel.values import MAX_INT, MIN_INT, Duration, Timestamp

SECOND = 10**9
MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _END = -62135596800 * SECOND, 253402300800 * SECOND
_UNITS = {"ns": 1, "us": 1000, "\u00b5s": 1000, "\u03bcs": 1000, "ms": 10**6, "s": SECOND, "m": MINUTE, "h": HOUR}
_DAYS = {"d": 24 * HOUR, "w": 168 * HOUR}
# What OpenAPI's duration format allows besides: a unit's abbreviations, and any word that starts with its name.
_WORDS = {"nano": "ns", "micro": "us", "milli": "ms", "sec": "s", "min": "m", "hour": "h", "day": "d", "week": "w"}
_ABBREVIATIONS = {"hr": "h", "wk": "w"}
_LONGEST_DURATION = 1000


def timestamp_at(nanos: int, offset_seconds: int = 0) -> Timestamp:
    if not _FIRST <= nanos < _END:
        raise ValueError("timestamp overflow")
    return Timestamp(nanos, offset_seconds)


def duration_of(nanos: int) -> Duration:
    if not MIN_INT <= nanos <= MAX_INT:
        raise ValueError("integer overflow")
    return Duration(nanos)


def parse_timestamp(text: str) -> Timestamp:
    parts = re.fullmatch(r"(\d{4}-\d\d-\d\dT[012]\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)", text, re.ASCII)
    if not parts or text[11:13] > "23":
        raise ValueError("not in RFC 3339 form")
    moment = datetime.fromisoformat(parts[1] + parts[3])
    nanos = (moment - _EPOCH) // timedelta(seconds=1) * SECOND + int((parts[2] or "")[:9].ljust(9, "0"))
    return timestamp_at(nanos, int((moment.utcoffset() or timedelta()).total_seconds()))


def parse_duration(text: str) -> Duration:
    """Read Go's form, such as `-1h30m` or `1.5s`."""
    body = text[1:] if text.startswith(("+", "-")) else text
    if body == "0":
        return Duration(0)
    if not body or len(body) > _LONGEST_DURATION:
        raise ValueError("invalid duration")
    total = 0
    for whole, fraction, unit in re.findall(r"(?!\Z)([0-9]*)(?:\.([0-9]*))?([^0-9.]*)", body):
        if unit not in _UNITS or not (whole or fraction):
            raise ValueError("invalid duration")
        total += int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
    return duration_of(-total if text[0] == "-" else total)


def parse_schema_duration(text: str) -> Duration:
    """Read OpenAPI's duration format: Go's form, or words such as `3 days`."""
    try:
        return parse_duration(text)
    except ValueError:
        units, amounts = _UNITS | _DAYS, []
        for count, word in re.findall(r"(?<![0-9])([0-9]+)\s*([a-z\u00b5]+)", text[:_LONGEST_DURATION].lower()):
            unit = next(
                (unit for name, unit in _WORDS.items() if word.startswith(name)), _ABBREVIATIONS.get(word, word)
            )
            if unit in units:
                amounts.append(int(count) * units[unit])
        if not amounts:
            raise
        return duration_of(sum(amounts))


def in_zone(timestamp: Timestamp, zone: tzinfo) -> datetime:
    try:
        return (_EPOCH + timedelta(microseconds=timestamp.nanos // 1000)).astimezone(zone)
    except OverflowError:
        raise ValueError("timestamp overflow") from None


def format_timestamp(timestamp: Timestamp) -> str:
    text = in_zone(timestamp, timezone(timedelta(seconds=timestamp.offset_seconds))).isoformat(timespec="seconds")
    return text[:19] + _fraction(timestamp.nanos) + text[19:].replace("+00:00", "Z")


def format_duration(duration: Duration) -> str:
    nanos = abs(duration.nanos)
    return f"{'-' if duration.nanos < 0 else ''}{nanos // SECOND}{_fraction(nanos)}s"


def _fraction(nanos: int) -> str:
    return f".{nanos % SECOND:09d}".rstrip("0").rstrip(".")
