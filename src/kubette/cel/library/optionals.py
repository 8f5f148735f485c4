"""Optional values."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any

from kubette.cel.budget import Meter
from kubette.cel.errors import EvaluationError, no_overload
from kubette.cel.overloads import Overload, first_size, function, method
from kubette.cel.types import BOOL, A, list_of, optional_of
from kubette.cel.values import NOTHING, Duration, Maybe

_MAYBE = optional_of(A)


def _value(maybe: Maybe) -> Any:
    if not maybe.present:
        raise EvaluationError("optional.none() dereference")
    return maybe.value


def _unless_zero(value: Any) -> Maybe:
    is_zero = not value if isinstance(value, Sized | int | float) else value in (None, Duration(0))
    return NOTHING if is_zero else Maybe(value)


def _unwrap(meter: Meter, items: Sequence[Any]) -> list[Any]:
    meter.charge(len(items))
    if not all(type(item) is Maybe for item in items):
        raise no_overload()
    return [item.value for item in items if item.present]


def overloads() -> Iterator[Overload]:
    yield function("optional.of", [A], _MAYBE, Maybe)
    yield function("optional.ofNonZeroValue", [A], _MAYBE, _unless_zero)
    yield function("optional.none", [], _MAYBE, lambda: NOTHING)
    yield function("optional.unwrap", [list_of(_MAYBE)], list_of(A), _unwrap, size=first_size, metered=True)
    yield method("unwrapOpt", [list_of(_MAYBE)], list_of(A), _unwrap, size=first_size, metered=True)
    yield method("value", [_MAYBE], A, _value)
    yield method("hasValue", [_MAYBE], BOOL, lambda maybe: maybe.present)
    yield method("first", [list_of(A)], _MAYBE, lambda items: Maybe(items[0]) if items else NOTHING)
    yield method("last", [list_of(A)], _MAYBE, lambda items: Maybe(items[len(items) - 1]) if items else NOTHING)
    # The evaluator skips the second argument where it can: these give the two their types.
    yield method("or", [_MAYBE, _MAYBE], _MAYBE, lambda maybe, other: maybe if maybe.present else other)
    yield method("orValue", [_MAYBE, A], A, lambda maybe, other: maybe.value if maybe.present else other)
