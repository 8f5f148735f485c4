"""Equality and order of values."""

from collections.abc import Iterable, Sequence
from typing import Any

from kubette.cel.budget import Meter
from kubette.cel.errors import no_overload
from kubette.cel.types import BOOL, BYTES, DOUBLE, DURATION, INT, STRING, TIMESTAMP, UINT
from kubette.cel.values import Maybe, UInt, kind_of
from kubette.cel.views import ListView, ObjectView

ORDERED = (INT, UINT, DOUBLE, BOOL, STRING, BYTES, DURATION, TIMESTAMP)
_ORDERED_KINDS = frozenset(kind.name for kind in ORDERED)
_NUMBERS = (int, float, UInt)
# Upstream prices only the outermost level of a comparison. Pricing every part keeps time in step with cost.
_PART_COST = 0.5


def equal(meter: Meter, left: Any, right: Any) -> bool:
    cls = type(left)
    if cls is str or cls is bytes:
        if cls is not type(right) or len(left) != len(right):
            return False
        if len(left) > 10:
            meter.charge(len(left) // 100)
        return bool(left == right)
    if cls in _NUMBERS:
        return type(right) in _NUMBERS and bool(left == right)
    kind = kind_of(left)
    if kind != kind_of(right):
        return False
    if kind == "list":
        return len(left) == len(right) and _equal_lists(meter, left, right)
    if kind == "map":
        return len(left) == len(right) and _equal_maps(meter, left, right)
    if cls is Maybe:
        return left.present == right.present and equal(meter, left.value, right.value)
    return bool(left == right)


def _equal_lists(meter: Meter, left: Sequence[Any], right: Sequence[Any]) -> bool:
    meter.charge(1 + len(left) * _PART_COST)
    if isinstance(left, ListView) and (keys := left.type.list_keys) is not None:
        others = {identity(meter, item, keys): item for item in right}
        return all((key := identity(meter, item, keys)) in others and equal(meter, item, others[key]) for item in left)
    return all(equal(meter, one, other) for one, other in zip(left, right, strict=True))


def _equal_maps(meter: Meter, left: Any, right: Any) -> bool:
    meter.charge(1 + len(left) * 2 * _PART_COST)
    left, right = _entries(left), _entries(right)
    return all(key in right and equal(meter, value, right[key]) for key, value in left.items())


def _entries(mapping: Any) -> Any:
    return mapping.by_json_key() if type(mapping) is ObjectView else mapping


def identity(meter: Meter, item: Any, keys: tuple[str, ...] = ()) -> Any:
    """What tells an item of a set (no keys) or of a map list from the others, in a form that can be hashed."""
    meter.charge(_PART_COST)
    kind = kind_of(item)
    if kind == "map" and keys:
        raw = item.raw if type(item) is ObjectView else item
        return tuple(identity(meter, raw.get(key)) for key in keys)
    if kind == "map":
        return frozenset((key, identity(meter, value)) for key, value in _entries(item).items())
    if kind == "list":
        return tuple(identity(meter, part) for part in item)
    if type(item) is Maybe:
        return Maybe, item.present, identity(meter, item.value)
    return (bool, item) if kind == "bool" else item


def contains(meter: Meter, items: Sequence[Any], wanted: Any) -> bool:
    meter.charge(len(items))
    return any(equal(meter, wanted, item) for item in items)


def orderable(meter: Meter, items: Iterable[Any]) -> list[Any]:
    """The items, once it is certain that Python orders them as CEL does. Charges for one pass over them."""
    listed = list(items)
    meter.charge(len(listed))
    classes = set(map(type, listed))
    if not classes.issubset(_NUMBERS) and (len(classes) > 1 or kind_of(listed[0]) not in _ORDERED_KINDS):
        raise no_overload()
    if classes & {str, bytes}:
        meter.charge(sum(map(len, listed)) // 10)
    return listed
