"""Functions on strings. Positions count code points."""

from collections.abc import Iterator, Sequence
from typing import Any

from kubette.cel.budget import Meter
from kubette.cel.errors import EvaluationError, no_overload
from kubette.cel.overloads import Overload, first_size, function, method, scan
from kubette.cel.types import BOOL, INT, STRING, list_of

_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = str.maketrans({plain: f"\\{letter}" for plain, letter in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)})


def _within(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise EvaluationError(f"index out of range: {index}")
    return index


def _index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _within(text, start))


def _last_index_of(meter: Meter, text: str, part: str, start: int | None = None) -> int:
    meter.charge(scan(len(text) + len(part)))
    searched = text if start is None else text[: _within(text, start) + len(part)]
    # rfind takes quadratic time on some inputs, and find does not.
    found = searched[::-1].find(part[::-1])
    return found if found < 0 else len(searched) - found - len(part)


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvaluationError(f"invalid substring range. start: {start}, end: {end}")
    return text[_within(text, start) : None if end is None else _within(text, end)]


def _replace(meter: Meter, text: str, old: str, new: str, limit: int = -1) -> str:
    meter.charge(scan(2 * len(text)))
    count = text.count(old) if limit < 0 else min(text.count(old), limit)
    meter.charge(count * len(new) // 10)
    return text.replace(old, new, count)


def _replaced_size(text: int, old: int, new: int, *_: int) -> int:
    return text + (text + 1) * new if not old else text * max(new, old) // old


def _split(meter: Meter, text: str, separator: str, limit: int = -1) -> list[str]:
    pieces = text.count(separator) + (1 if separator else -1)
    pieces = pieces if limit < 0 else min(pieces, limit)
    meter.charge(max(scan(2 * len(text)), pieces))
    if not pieces:
        return []
    return text.split(separator, pieces - 1) if separator else [*text[: pieces - 1], text[pieces - 1 :]]


def _join(meter: Meter, items: Sequence[Any], separator: str = "") -> str:
    meter.charge(len(items) // 4)
    if not all(type(item) is str for item in items):
        raise no_overload()
    meter.charge(scan(2 * (sum(map(len, items)) + len(separator) * max(len(items) - 1, 0))))
    return separator.join(items)


def _contains(meter: Meter, text: str, part: str) -> bool:
    meter.charge(max(scan(len(text)) * scan(len(part)) - 1, 0))
    return part in text


def overloads() -> Iterator[Overload]:
    two = [STRING, STRING]
    yield method("contains", two, BOOL, _contains, cost=lambda text, part: scan(text) * scan(part), metered=True)
    yield method("startsWith", two, BOOL, str.startswith, cost=lambda _, part: scan(part))
    yield method("endsWith", two, BOOL, str.endswith, cost=lambda _, part: scan(part))
    yield method("charAt", [STRING, INT], STRING.sized(1), lambda text, at: text[_within(text, at) : at + 1])
    yield method(
        "lowerAscii", [STRING], STRING, lambda text: text.encode().lower().decode(), cost=scan, size=first_size
    )
    yield method(
        "upperAscii", [STRING], STRING, lambda text: text.encode().upper().decode(), cost=scan, size=first_size
    )
    yield method("trim", [STRING], STRING, lambda text: text.strip(_SPACES), cost=scan, size=first_size)
    yield function(
        "strings.quote",
        [STRING],
        STRING,
        lambda text: f'"{text.translate(_QUOTED)}"',
        cost=scan,
        size=lambda n: 2 * n + 2,
    )
    for extra in ([], [INT]):
        yield method("indexOf", two + extra, INT, _index_of, cost=scan)
        yield method("lastIndexOf", two + extra, INT, _last_index_of, cost=scan, metered=True)
        yield method("substring", [STRING, INT, *extra], STRING, _substring, cost=scan, size=first_size)
        yield method(
            "replace", [*two, STRING, *extra], STRING, _replace, cost=_twice, size=_replaced_size, metered=True
        )
        yield method("split", two + extra, list_of(STRING), _split, cost=_twice, size=first_size, metered=True)
    for extra in ([], [STRING]):
        yield method("join", [list_of(STRING), *extra], STRING, _join, cost=_separators, metered=True, reads_items=True)


def _twice(size: int, *_: int) -> int:
    return scan(2 * size)


def _separators(items: int, separator: int = 0) -> int:
    return max(items - 1, 0) * separator // 10
