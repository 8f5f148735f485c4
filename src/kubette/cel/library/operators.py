"""Arithmetic, comparison, indexing and size."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kubette.cel.budget import Meter
from kubette.cel.comparison import ORDERED, contains, equal, identity
from kubette.cel.errors import EvaluationError
from kubette.cel.overloads import Overload, function, method, scan, scan_shorter
from kubette.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, STRING, UINT, A, B, list_of, map_of, optional_of
from kubette.cel.values import MIN_INT, NOTHING, Maybe, checked_int, checked_uint, kind_of, to_key
from kubette.cel.views import ListView

_LIST, _MAP = list_of(A), map_of(A, B)


def _divide(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    if not right:
        raise EvaluationError("modulus by zero")
    if (left, right) == (MIN_INT, -1):
        raise EvaluationError("integer overflow")
    return left - right * _divide(left, right)


def _divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _checked(operation: Callable[[int, int], int], check: Callable[[int], int]) -> Callable[[int, int], int]:
    return lambda left, right: check(operation(left, right))


def _concatenate(meter: Meter, left: Sequence[Any], right: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(left, ListView) or (keys := left.type.list_keys) is None:
        meter.charge((len(left) + len(right)) // 4)
        return [*left, *right]
    # An item that is already there keeps its place, and takes the later value.
    merged = {identity(meter, item, keys): item for item in itertools.chain(left, right)}
    return ListView(left.type, list(merged.values()))


def _position(index: Any) -> int:
    if type(index) is bool or not isinstance(index, int | float):
        raise EvaluationError(f"unsupported index type '{kind_of(index)}' in list")
    if isinstance(index, float) and not index.is_integer():
        raise EvaluationError(f"unsupported index value {index} in list")
    return int(index)


def _find(container: Any, key: Any) -> Maybe:
    if type(container) is Maybe:
        return _find(container.value, key) if container.present else NOTHING
    kind = kind_of(container)
    if kind == "list":
        return Maybe(container[at]) if 0 <= (at := _position(key)) < len(container) else NOTHING
    try:
        return Maybe(container[to_key(key)]) if kind == "map" else NOTHING
    except KeyError:
        return NOTHING


def _item(items: Sequence[Any], index: Any) -> Any:
    if not 0 <= (at := _position(index)) < len(items):
        raise EvaluationError(f"index out of bounds: {at}")
    return items[at]


def _entry(mapping: Any, key: Any) -> Any:
    try:
        return mapping[to_key(key)]
    except KeyError:
        raise EvaluationError(f"no such key: {str(key).lower() if type(key) is bool else str(key)[:1000]}") from None


def _has_key(key: Any, mapping: Any) -> bool:
    return isinstance(key, str | int | float) and to_key(key) in mapping


def _arithmetic() -> Iterator[Overload]:
    operations: dict[str, Callable[[Any, Any], Any]] = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul}
    for name, operation in (operations | {"_/_": _divide, "_%_": _remainder}).items():
        yield function(name, [INT, INT], INT, _checked(operation, checked_int))
        yield function(name, [UINT, UINT], UINT, _checked(operation, checked_uint))
    for name, operation in (operations | {"_/_": _divide_doubles}).items():
        yield function(name, [DOUBLE, DOUBLE], DOUBLE, operation)
    yield function("-_", [INT], INT, lambda number: checked_int(-number))
    yield function("-_", [DOUBLE], DOUBLE, operator.neg)
    for text in (STRING, BYTES):
        yield function("_+_", [text, text], text, operator.add, cost=lambda a, b: scan(a + b), size=operator.add)
    yield function("_+_", [_LIST, _LIST], _LIST, _concatenate, size=operator.add, metered=True)


def _comparisons() -> Iterator[Overload]:
    yield function("_==_", [A, A], BOOL, equal, cost=scan_shorter, metered=True)
    yield function("_!=_", [A, A], BOOL, lambda meter, a, b: not equal(meter, a, b), cost=scan_shorter, metered=True)
    pairs = [*((kind, kind) for kind in ORDERED), *itertools.permutations((INT, UINT, DOUBLE), 2)]
    for name, compare in {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}.items():
        for left, right in pairs:
            yield function(name, [left, right], BOOL, compare, cost=scan_shorter if left in (STRING, BYTES) else None)


def overloads() -> Iterator[Overload]:
    yield from _arithmetic()
    yield from _comparisons()
    yield function("!_", [BOOL], BOOL, operator.not_)
    # The evaluator chooses the branch itself: this gives the operator its type.
    yield function("_?_:_", [BOOL, A, A], A, lambda condition, chosen, otherwise: chosen if condition else otherwise)
    yield function("_[_]", [_LIST, INT], A, _item)
    yield function("_[_]", [_MAP, A], B, _entry)
    for container, key, value in ((_LIST, INT, A), (_MAP, A, B)):
        yield function("_[?_]", [container, key], optional_of(value), _find)
        for name in ("_[_]", "_[?_]"):
            yield function(name, [optional_of(container), key], optional_of(value), _find)
    yield function(
        "@in", [A, _LIST], BOOL, lambda meter, a, items: contains(meter, items, a), cost=lambda _, n: n, metered=True
    )
    yield function("@in", [A, _MAP], BOOL, _has_key)
    for sized in (STRING, BYTES, _LIST, _MAP):
        yield function("size", [sized], INT, len)
        yield method("size", [sized], INT, len)
    yield function("dyn", [A], DYN, lambda value: value)
