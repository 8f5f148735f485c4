"""Arithmetic on timestamps and durations, and their parts."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from kubette.api.timestamps import time_zone
from kubette.cel.budget import Meter
from kubette.cel.overloads import Overload, function, method
from kubette.cel.times import HOUR, MINUTE, SECOND, duration_of, in_zone, timestamp_at
from kubette.cel.types import DURATION, INT, STRING, TIMESTAMP
from kubette.cel.values import Duration, Timestamp

_PARTS: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
_UNITS = {"getHours": HOUR, "getMinutes": MINUTE, "getSeconds": SECOND, "getMilliseconds": SECOND // 1000}
# A zone that has a name may have to be read from its file.
_NAMED_ZONE_COST = 100


def _zone(meter: Meter, name: str) -> tzinfo:
    if name in ("", "UTC"):
        return UTC
    if offset := re.fullmatch(r"([+-]?)([0-9]{1,2}):([0-9]{1,2})", name):
        return timezone(timedelta(hours=int(offset[2]), minutes=int(offset[3])) * (-1 if offset[1] == "-" else 1))
    meter.charge(_NAMED_ZONE_COST)
    if not name[0].isupper():  # Such as `localtime`, which differs from machine to machine.
        raise ValueError(f"unknown time zone {name[:100]}")
    return time_zone(name)


def _part_methods(name: str, part: Callable[[datetime], int]) -> Iterator[Overload]:
    def in_named_zone(meter: Meter, timestamp: Timestamp, zone: str) -> int:
        return part(in_zone(timestamp, _zone(meter, zone)))

    yield method(name, [TIMESTAMP], INT, lambda timestamp: part(in_zone(timestamp, UTC)))
    yield method(name, [TIMESTAMP, STRING], INT, in_named_zone, metered=True)
    if unit := _UNITS.get(name):
        yield method(name, [DURATION], INT, lambda span: abs(span.nanos) // unit * (-1 if span.nanos < 0 else 1))


def _later(timestamp: Timestamp, duration: Duration, sign: int = 1) -> Timestamp:
    return timestamp_at(timestamp.nanos + sign * duration.nanos, timestamp.offset_seconds)


def overloads() -> Iterator[Overload]:
    yield function("_+_", [TIMESTAMP, DURATION], TIMESTAMP, _later)
    yield function("_+_", [DURATION, TIMESTAMP], TIMESTAMP, lambda duration, timestamp: _later(timestamp, duration))
    yield function("_+_", [DURATION, DURATION], DURATION, lambda a, b: duration_of(a.nanos + b.nanos))
    yield function("_-_", [TIMESTAMP, DURATION], TIMESTAMP, lambda timestamp, duration: _later(timestamp, duration, -1))
    for kind in (TIMESTAMP, DURATION):
        yield function("_-_", [kind, kind], DURATION, lambda a, b: duration_of(a.nanos - b.nanos))
    for name, part in _PARTS.items():
        yield from _part_methods(name, part)
