"""Functions on lists, and on lists taken as sets."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from kubette.cel.budget import Meter
from kubette.cel.comparison import ORDERED, contains, equal, identity, orderable
from kubette.cel.errors import EvaluationError, no_overload
from kubette.cel.overloads import Overload, first_size, function, method
from kubette.cel.times import duration_of
from kubette.cel.types import BOOL, DOUBLE, DURATION, DYN, INT, UINT, A, list_of
from kubette.cel.values import Duration, UInt, checked_int, checked_uint, kind_of

#: Upstream 1.34 evaluates these in stored expressions, but refuses them in new ones.
EXTENSIONS = frozenset({"distinct", "flatten", "lists.range", "reverse", "slice", "sort", "sortBy"})
_LIST = list_of(A)
_ADDERS: dict[type, Callable[[Any, Any], Any]] = {
    int: lambda a, b: checked_int(a + b),
    UInt: lambda a, b: checked_uint(a + b),
    float: lambda a, b: a + b,
    Duration: lambda a, b: duration_of(a.nanos + b.nanos),
}
_ZEROS = {INT: 0, UINT: UInt(0), DOUBLE: 0.0, DURATION: Duration(0)}


def _sum(zero: Any, items: Sequence[Any]) -> Any:
    classes = set(map(type, items)) or {type(zero)}
    if len(classes) > 1 or not (add := _ADDERS.get(classes.pop())):
        raise no_overload()
    return functools.reduce(add, items) if items else zero


def _extreme(choose: Callable[[Iterable[Any]], Any], meter: Meter, items: Sequence[Any]) -> Any:
    if not items:
        raise EvaluationError(f"{choose.__name__} called on empty list")
    return choose(orderable(meter, items))


def _is_sorted(meter: Meter, items: Sequence[Any]) -> bool:
    return not any(a > b for a, b in itertools.pairwise(orderable(meter, items)))


def _sort(meter: Meter, items: Sequence[Any]) -> list[Any]:
    return sorted(orderable(meter, items))


def _search(direction: int, meter: Meter, items: Sequence[Any], wanted: Any) -> int:
    meter.charge(len(items))
    return next((at for at in range(len(items))[::direction] if equal(meter, items[at], wanted)), -1)


def _slice(meter: Meter, items: Sequence[Any], start: int, end: int) -> list[Any]:
    rules = (
        (min(start, end) >= 0, "negative indexes not supported"),
        (start <= end, "start index must be less than or equal to end index"),
        (end <= len(items), f"list is length {len(items)}"),
    )
    for holds, problem in rules:
        if not holds:
            raise EvaluationError(f"cannot slice({start}, {end}), {problem}")
    meter.charge(end - start)
    return [items[at] for at in range(start, end)]


def _flatten(meter: Meter, items: Sequence[Any], levels: int = 1) -> list[Any]:
    if levels < 0:
        raise EvaluationError("level must be non-negative")
    meter.charge(1 + len(items))
    flat = []
    for item in items:
        flat += _flatten(meter, item, levels - 1) if levels and kind_of(item) == "list" else [item]
    return flat


def _distinct(meter: Meter, items: Sequence[Any]) -> list[Any]:
    first: dict[Any, Any] = {}
    for item in items:
        first.setdefault(identity(meter, item), item)
    return list(first.values())


def _range(meter: Meter, count: int) -> list[int]:
    meter.charge(max(count, 0))
    return list(range(count))


def _covers(meter: Meter, items: Sequence[Any], others: Sequence[Any]) -> bool:
    return all(contains(meter, items, other) for other in others)


def _intersects(meter: Meter, items: Sequence[Any], others: Sequence[Any]) -> bool:
    return bool(items) and any(contains(meter, items, other) for other in others)


def _equivalent(meter: Meter, items: Sequence[Any], others: Sequence[Any]) -> bool:
    return _covers(meter, items, others) and _covers(meter, others, items)


def overloads() -> Iterator[Overload]:
    pass_over = functools.partial(method, cost=first_size, metered=True, reads_items=True)
    for item in ORDERED:
        items = list_of(item)
        yield pass_over("isSorted", [items], BOOL, _is_sorted)
        yield pass_over("min", [items], item, functools.partial(_extreme, min))
        yield pass_over("max", [items], item, functools.partial(_extreme, max))
        yield method("sort", [items], items, _sort, cost=first_size, size=first_size, metered=True)
    for item, zero in _ZEROS.items():
        yield method("sum", [list_of(item)], item, functools.partial(_sum, zero), cost=first_size)
    yield pass_over("indexOf", [_LIST, A], INT, functools.partial(_search, 1))
    yield pass_over("lastIndexOf", [_LIST, A], INT, functools.partial(_search, -1))
    yield method("slice", [_LIST, INT, INT], _LIST, _slice, size=first_size, metered=True)
    yield method("flatten", [list_of(_LIST)], _LIST, _flatten, cost=first_size, size=first_size, metered=True)
    yield method("flatten", [list_of(DYN), INT], list_of(DYN), _flatten, cost=first_size, size=first_size, metered=True)
    yield method("distinct", [_LIST], _LIST, _distinct, cost=first_size, size=first_size, metered=True)
    yield method("reverse", [_LIST], _LIST, lambda items: list(items)[::-1], cost=first_size, size=first_size)
    yield function("lists.range", [INT], list_of(INT), _range, metered=True)
    for name, run in {"sets.contains": _covers, "sets.intersects": _intersects, "sets.equivalent": _equivalent}.items():
        yield function(name, [_LIST, _LIST], BOOL, run, cost=lambda a, b: 1 + a * b, metered=True)
