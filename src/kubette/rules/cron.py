"""A CronJob's schedule: five fields, a name such as `@daily`, or `@every 1h30m`."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple, TypeAlias

from kubette.api.timestamps import parse_duration, time_zone
from kubette.base.clock import Instant

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# Leap days can be eight years apart.
_HORIZON = 9 * 366 * 86400


class _Unit(NamedTuple):
    least: int
    most: int
    names: tuple[str, ...] = ()


_UNITS = (
    _Unit(0, 59),
    _Unit(0, 23),
    _Unit(1, 31),
    _Unit(1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Unit(0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


class Interval(NamedTuple):
    seconds: int

    def next(self, after: Instant) -> Instant | None:
        return int(after) + self.seconds

    def latest(self, after: Instant, until: Instant) -> Instant | None:
        periods = int(until - int(after)) // self.seconds
        return int(after) + periods * self.seconds if periods > 0 else None


class Calendar(NamedTuple):
    """It follows the wall clock: a time that daylight saving skips does not come, and a repeated one comes twice."""

    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either_day: bool
    """Where both days and weekdays are restricted, one of them is enough."""
    zone: tzinfo

    def next(self, after: Instant) -> Instant | None:
        """None for a day that never comes, such as 30 February."""
        time = (int(after) // 60 + 1) * 60
        while self.minutes and time < after + _HORIZON:
            local = datetime.fromtimestamp(time, self.zone)
            on_the_day = self._runs_on(local)
            if not on_the_day and local.hour < 21:
                # Short of midnight, since a change of the clocks may shorten the day.
                time += (21 - local.hour) * 3600
            elif not (on_the_day and local.hour in self.hours):
                # Clocks change on the quarter hour.
                time += (15 - local.minute % 15) * 60
            elif local.minute not in self.minutes:
                time += 60
            else:
                return time
        return None

    def latest(self, after: Instant, until: Instant) -> Instant | None:
        """The last time later than `after` and no later than `until`, however many lie between."""
        minutes = range(int(after) // 60 * 60, int(until) + 1, 60)
        found = bisect_left(minutes, True, key=lambda time: (self.next(time) or until + 1) > until)
        return minutes[found] if found else None

    def _runs_on(self, local: datetime) -> bool:
        by_day = local.day in self.days, local.isoweekday() % 7 in self.weekdays
        return local.month in self.months and (any(by_day) if self.either_day else all(by_day))


Schedule: TypeAlias = Interval | Calendar


def parse_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    """Raises ValueError. A prefix such as `TZ=Europe/Paris` overrides `zone`."""
    if text.startswith(("TZ=", "CRON_TZ=")):
        name, _, text = text.partition("=")[2].partition(" ")
        zone, text = time_zone(name or "UTC"), text.strip()
    if text.startswith("@every "):
        return Interval(max(int(parse_duration(text.removeprefix("@every "))), 1))
    if text.startswith("@") and text not in _NAMED:
        raise ValueError(f"unrecognized descriptor: {text}")
    words = _NAMED.get(text, text).split()
    if len(words) != len(_UNITS):
        raise ValueError(f"expected exactly 5 fields, found {len(words)}: [{' '.join(words)}]")
    minutes, hours, days, months, weekdays = (
        frozenset(value for term in word.split(",") if term for value in _values(term, unit))
        for word, unit in zip(words, _UNITS, strict=True)
    )
    return Calendar(minutes, hours, days, months, weekdays, not (_is_any(words[2]) or _is_any(words[4])), zone)


def _is_any(word: str) -> bool:
    return any(re.fullmatch(r"[*?][^/]*(/\+?0*1)?", term) for term in word.split(","))


def _values(term: str, unit: _Unit) -> range:
    span, *steps = term.split("/")
    low, *highs = span.split("-")
    if len(steps) > 1:
        raise ValueError(f"too many slashes: {term}")
    if low in ("*", "?"):
        first, last = unit.least, unit.most
    elif len(highs) > 1:
        raise ValueError(f"too many hyphens: {term}")
    else:
        first = _value(low, unit)
        last = _value(highs[0], unit) if highs else unit.most if steps else first
    step = _number(steps[0]) if steps else 1
    if first < unit.least:
        raise ValueError(f"beginning of range ({first}) below minimum ({unit.least}): {term}")
    if last > unit.most:
        raise ValueError(f"end of range ({last}) above maximum ({unit.most}): {term}")
    if first > last:
        raise ValueError(f"beginning of range ({first}) beyond end of range ({last}): {term}")
    if not step:
        raise ValueError(f"step of range should be a positive number: {term}")
    return range(first, last + 1, step)


def _value(word: str, unit: _Unit) -> int:
    return unit.least + unit.names.index(word.lower()) if word.lower() in unit.names else _number(word)


def _number(word: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", word):
        raise ValueError(f"failed to parse int from {word}")
    return int(word)
