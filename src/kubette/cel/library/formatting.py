"""`'%s has %d'.format([a, b])`."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kubette.cel import times
from kubette.cel.budget import Meter
from kubette.cel.library.conversions import format_double
from kubette.cel.overloads import Overload, method, scan
from kubette.cel.types import DURATION, DYN, STRING, TIMESTAMP, Type, list_of
from kubette.cel.values import from_key, kind_of

_CLAUSE = r"(?s)%%|%(?:\.([0-9]*))?(.?)"
_MOST_DECIMALS = 1000
_PRINTABLE = ("string", "bool", "bytes", "int", "uint", "double", "list", "map", "type", "null_type")
# For each verb, the kinds that it takes, and how a refusal describes them.
_VERBS = {
    "s": (
        (*_PRINTABLE, DURATION.name, TIMESTAMP.name),
        "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, durations, "
        "and timestamps",
    ),
    "d": (("int", "uint"), "decimal clause can only be used on integers"),
    "f": (("double", "string"), "fixed-point clause can only be used on doubles"),
    "e": (("double", "string"), "scientific clause can only be used on doubles"),
    "b": (("int", "uint", "bool"), "only integers and bools can be formatted as binary"),
    "o": (("int", "uint"), "octal clause can only be used on integers"),
    **dict.fromkeys(
        "xX", (("int", "uint", "string", "bytes"), "only integers, byte buffers, and strings can be formatted as hex")
    ),
}
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_SUPERSCRIPTS = str.maketrans("-0123456789", "\u207b\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079", "+")


def _clause(found: re.Match[str], index: int, count: int) -> tuple[str, int]:
    """The verb and the precision."""
    precision, verb = found.groups()
    if index >= count:
        raise ValueError(f"index {index} out of range")
    if not verb:
        raise ValueError("unexpected end of string")
    if verb not in _VERBS:
        raise ValueError(f'could not parse formatting clause: unrecognized formatting clause "{verb}"')
    if precision is not None and not (0 < len(precision) < 10 and int(precision) <= _MOST_DECIMALS):
        raise ValueError(f"could not parse formatting clause: precision must be a number up to {_MOST_DECIMALS}")
    return verb, int(precision or 6)


def _require(verb: str, kind: str) -> None:
    kinds, refusal = _VERBS[verb]
    if kind not in kinds:
        raise ValueError(f"error during formatting: {refusal}, was given {kind}")


def check(template: str, arguments: Sequence[Type]) -> None:
    clauses = [found for found in re.finditer(_CLAUSE, template) if found[0] != "%%"]
    for index, found in enumerate(clauses):
        verb, _ = _clause(found, index, len(arguments))
        if arguments[index] != DYN and not arguments[index].is_variable:
            _require(verb, arguments[index].name)
    if len(clauses) < len(arguments):
        raise ValueError(
            f"too many arguments supplied to string.format (expected {len(clauses)}, got {len(arguments)})"
        )


def _show(meter: Meter, value: Any) -> str:
    kind = kind_of(value)
    _require("s", kind)
    match kind:
        case "list":
            text = f"[{', '.join(_show_part(meter, item) for item in value)}]"
        case "map":
            entries = sorted((_show_part(meter, from_key(key)), _show_part(meter, value.get(key))) for key in value)
            text = f"{{{', '.join(map(':'.join, entries))}}}"
        case "bytes":
            text = value.decode()
        case "double":
            text = format_double(value)
        case "bool":
            text = str(value).lower()
        case "null_type":
            text = "null"
        case "type":
            text = value.name
        case TIMESTAMP.name:
            text = times.format_timestamp(value)
        case DURATION.name:
            text = times.format_duration(value)
        case _:
            text = str(value)
    meter.charge(1 + scan(len(text)))
    return text


def _show_part(meter: Meter, value: Any) -> str:
    """Inside a list or a map, a value appears as it would be written."""
    text = _show(meter, value)
    match kind_of(value):
        case "string":
            return _quote(text)
        case "bytes":
            return f"b{_quote(text)}"
        case "double":
            return f"{value:.6f}" if math.isfinite(value) else _quote(text)
        case TIMESTAMP.name:
            return f'timestamp("{text}")'
        case DURATION.name:
            return f'duration("{text}")'
    return text


def _quote(text: str) -> str:
    # The quote in front makes repr choose single quotes, whatever the text holds.
    return '"' + repr(f'"{text}')[2:-1].replace("\\'", "'").replace('"', '\\"') + '"'


def _show_double(value: Any, verb: str, precision: int) -> str:
    if isinstance(value, str):
        if value not in _NOT_FINITE:
            raise ValueError(f"error during formatting: {_VERBS[verb][1]}, was given string")
        value = _NOT_FINITE[value]
    if not math.isfinite(value):
        return str(value).replace("nan", "NaN").replace("inf", "\u221e")
    if verb == "f":
        return f"{value:,.{precision}f}"
    # Upstream writes the American typographic form, and takes the precision for a width.
    mantissa, exponent = f"{value:e}".split("e")
    return f"{mantissa}\u00d710{exponent.translate(_SUPERSCRIPTS)}".rjust(precision)


def _format(meter: Meter, template: str, arguments: Sequence[Any]) -> str:
    meter.charge(scan(len(template)))
    used = 0

    def fill(found: re.Match[str]) -> str:
        nonlocal used
        if found[0] == "%%":
            meter.charge(1)
            return "%"
        verb, precision = _clause(found, used, len(arguments))
        value, used = arguments[used], used + 1
        _require(verb, kind_of(value))
        if verb == "s":
            return _show(meter, value)
        if verb in "fe":
            text = _show_double(value, verb, precision)
        elif isinstance(value, int):
            text = format(value, verb)
        else:
            text = (value.encode() if isinstance(value, str) else value).hex()
        meter.charge(1 + scan(len(text)))
        return text.upper() if verb == "X" else text

    return re.sub(_CLAUSE, fill, template)


def overloads() -> Iterator[Overload]:
    yield method("format", [STRING, list_of(DYN)], STRING, _format, cost=scan, metered=True)
