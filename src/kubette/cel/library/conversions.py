"""`int(x)`, `string(x)` and their like."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from kubette.cel import times
from kubette.cel.budget import Meter
from kubette.cel.errors import EvaluationError
from kubette.cel.overloads import Overload, first_size, function, scan
from kubette.cel.types import BOOL, BYTES, DOUBLE, DURATION, INT, STRING, TIMESTAMP, UINT, A, Type, type_of_type
from kubette.cel.values import MAX_INT, MIN_INT, TypeValue, UInt, checked_int, checked_uint
from kubette.cel.views import type_name

_BOOLS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_LONGEST_SCALAR = 40


def format_double(number: float) -> str:
    """The shortest digits that read back the same, laid out as Go's %g does."""
    if not math.isfinite(number):
        return {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}[str(number)]
    digits = Decimal(repr(number)).normalize()
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{digits.scaleb(-digits.adjusted()):f}e{digits.adjusted():+03d}"


def _parse_integer(text: str, pattern: str) -> int:
    if not (parts := re.fullmatch(pattern, text)):
        raise ValueError
    return int(parts[1] + parts[2])


def _parse_double(text: str) -> float:
    if re.fullmatch(r"(?ai)[+-]?inf(inity)?|nan", text):
        return float(text)
    if not re.fullmatch(r"[-+0-9.eE]+", text) or math.isinf(number := float(text)):
        raise ValueError
    return number


def _from_text(target: Type, parse: Callable[[str], Any]) -> Overload:
    def convert(meter: Meter, text: str) -> Any:
        meter.charge(scan(len(text)))
        try:
            return parse(text)
        except (ValueError, KeyError, EvaluationError):
            raise EvaluationError(f"type conversion error from 'string' to '{target.name}'") from None

    return function(str(target), [STRING], target, convert, metered=True)


def _double_to_int(number: float) -> int:
    if not MIN_INT < number < MAX_INT:
        raise EvaluationError("integer overflow")
    return int(number)


def _double_to_uint(number: float) -> UInt:
    return checked_uint(int(number) if 0 <= number < math.inf else -1)


def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvaluationError("invalid UTF-8 in bytes, cannot convert to string") from None


def overloads() -> Iterator[Overload]:
    for same in (BOOL, BYTES, DOUBLE, DURATION, INT, STRING, TIMESTAMP, UINT):
        yield function(str(same), [same], same, lambda value: value, size=first_size)
    yield _from_text(BOOL, _BOOLS.__getitem__)
    yield _from_text(INT, lambda text: checked_int(_parse_integer(text, r"([+-]?)0*([0-9]{1,20})")))
    yield _from_text(UINT, lambda text: checked_uint(_parse_integer(text, r"()0*([0-9]{1,20})")))
    yield _from_text(DOUBLE, _parse_double)
    yield _from_text(DURATION, times.parse_duration)
    yield _from_text(TIMESTAMP, times.parse_timestamp)
    yield function("int", [UINT], INT, lambda number: checked_int(int(number)))
    yield function("int", [DOUBLE], INT, _double_to_int)
    yield function("int", [TIMESTAMP], INT, lambda timestamp: timestamp.nanos // times.SECOND)
    yield function("int", [DURATION], INT, lambda duration: duration.nanos)
    yield function("uint", [INT], UINT, checked_uint)
    yield function("uint", [DOUBLE], UINT, _double_to_uint)
    yield function("double", [INT], DOUBLE, float)
    yield function("double", [UINT], DOUBLE, float)
    yield function("timestamp", [INT], TIMESTAMP, lambda seconds: times.timestamp_at(seconds * times.SECOND))
    yield function("bytes", [STRING], BYTES, str.encode, cost=scan, size=lambda size: 4 * size)
    yield function("string", [BYTES], STRING, _decode, cost=scan, size=first_size)
    writers: dict[Type, Callable[[Any], str]] = {
        BOOL: lambda value: str(value).lower(),
        INT: str,
        UINT: str,
        DOUBLE: format_double,
        TIMESTAMP: times.format_timestamp,
        DURATION: times.format_duration,
    }
    for source, write in writers.items():
        yield function("string", [source], STRING.sized(_LONGEST_SCALAR), write)
    yield function("type", [A], type_of_type(A), lambda value: TypeValue(type_name(value)))
