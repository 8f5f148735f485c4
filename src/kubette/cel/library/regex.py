"""Regular expressions, in RE2's syntax."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubette.api.patterns import compile_pattern
from kubette.cel.budget import Meter
from kubette.cel.overloads import Overload, first_size, function, method, scan
from kubette.cel.types import BOOL, INT, STRING, list_of

# Upstream prices a pattern by its length, yet `\pL{99}` is short and huge. We also price its compiled size.
_INSTRUCTIONS_COMPILED_PER_UNIT = 2
_INSTRUCTIONS_RUN_PER_UNIT = 500
_MATCH_COST = 3


def _cost(text: int, pattern: int, *_: int) -> int:
    return scan(text + 1) * ((pattern + 3) // 4)


def _matches(meter: Meter, compiled: Any, text: str) -> bool:
    return compiled.search(text.encode()) is not None


def _find(meter: Meter, compiled: Any, text: str) -> str:
    found = compiled.search(text)
    return str(found[0]) if found else ""


def _find_all(meter: Meter, compiled: Any, text: str, limit: int = -1) -> list[str]:
    pieces: list[str] = []
    last_end = -1
    for found in compiled.finditer(text):
        meter.charge(_MATCH_COST)
        if len(pieces) == limit:
            break
        # An empty match right after another match does not count.
        if found.end() != last_end:
            pieces.append(found[0])
        last_end = found.end()
    return pieces


_SEARCHES: dict[str, Any] = {"matches": _matches, "find": _find, "findAll": _find_all}


def _search(name: str, compiled: Any, meter: Meter, text: str, pattern: str, *limit: int) -> Any:
    meter.charge(max(_cost(len(text), len(pattern)), scan(len(text))))
    if compiled is None:
        meter.charge(len(pattern))
        compiled = compile_pattern(pattern)
        meter.charge(compiled.programsize // _INSTRUCTIONS_COMPILED_PER_UNIT)
    meter.charge(len(text) * compiled.programsize // _INSTRUCTIONS_RUN_PER_UNIT)
    return _SEARCHES[name](meter, compiled, text, *limit)


def precompiled(overload: Overload, pattern: str) -> Overload:
    """The overload for a call whose pattern is a literal. Raises ValueError."""
    return replace(overload, run=functools.partial(_search, overload.name, compile_pattern(pattern)))


def overloads() -> Iterator[Overload]:
    two, strings = [STRING, STRING], list_of(STRING)
    for declare, name, takes, gives in (
        (function, "matches", two, BOOL),
        (method, "matches", two, BOOL),
        (method, "find", two, STRING),
        (method, "findAll", two, strings),
        (method, "findAll", [*two, INT], strings),
    ):
        run = functools.partial(_search, name, None)
        yield declare(name, takes, gives, run, cost=_cost, size=None if gives == BOOL else first_size, metered=True)
