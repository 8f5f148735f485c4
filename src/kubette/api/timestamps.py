"""Times and durations as the API writes them."""

import functools
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from kubette.base.clock import Instant

_EPOCH = datetime.fromtimestamp(0, UTC)
# The first and the last second that four digits of a year can name.
_FIRST, _LAST = -62135596800, 253402300799
_RFC3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
_UNITS = {1: "s", _MINUTE: "m", _HOUR: "h", _DAY: "d", _YEAR: "y"}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
_LONGEST_DURATION = 2**63 / 1e9
# Below each limit, an age shows these units.
_PRECISION = (
    (2 * _MINUTE, 1, 0),
    (10 * _MINUTE, _MINUTE, 1),
    (3 * _HOUR, _MINUTE, 0),
    (8 * _HOUR, _HOUR, _MINUTE),
    (2 * _DAY, _HOUR, 0),
    (8 * _DAY, _DAY, _HOUR),
    (2 * _YEAR, _DAY, 0),
    (8 * _YEAR, _YEAR, _DAY),
)


def format_time(instant: Instant) -> str:
    # Rounded to microseconds first, as the finer format is.
    return _format_second((instant + 5e-7) // 1)


@functools.lru_cache(maxsize=64)
def _format_second(second: float) -> str:
    return _format(second, "seconds")


def format_micro_time(instant: Instant) -> str:
    return _format(instant, "microseconds")


def _format(instant: Instant, precision: str) -> str:
    return (_EPOCH + timedelta(seconds=min(max(instant, _FIRST), _LAST))).isoformat(timespec=precision)[:-6] + "Z"


def parse_time(text: str) -> Instant:
    """Read RFC 3339, or raise ValueError."""
    if not _RFC3339.fullmatch(text):
        raise ValueError(f'parsing time "{text}": not in RFC 3339 form, such as 2006-01-02T15:04:05Z')
    return datetime.fromisoformat(text).timestamp()


def time_zone(name: str) -> tzinfo:
    """A zone of the IANA database, or ValueError."""
    from zoneinfo import ZoneInfo

    # zoneinfo takes a name that it finds no file for as that of a module to import.
    if re.fullmatch(r"[a-z][\w+-]{0,30}(/[a-z][\w+-]{0,30}){0,3}", name, re.ASCII | re.IGNORECASE):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    raise ValueError(f"unknown time zone {name[:100]}")


def parse_duration(text: str) -> float:
    """The seconds in a duration such as `1h30m`, or ValueError."""
    if re.fullmatch(f"[-+]?(0|({_DURATION_PART})+)", text):
        seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, text))
        if seconds < _LONGEST_DURATION:
            return -seconds if text.startswith("-") else seconds
    raise ValueError(f'invalid duration "{text}"')


def format_age(seconds: float) -> str:
    """A duration as kubectl's AGE column shows it."""
    whole = int(seconds)
    if whole < -1:
        return "<invalid>"
    major, minor = next(((a, b) for limit, a, b in _PRECISION if whole < limit), (_YEAR, 0))
    count, rest = divmod(max(whole, 0), major)
    return f"{count}{_UNITS[major]}" + (f"{rest // minor}{_UNITS[minor]}" if minor and rest >= minor else "")
