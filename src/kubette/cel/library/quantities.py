"""`quantity('1.5Gi')`."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from kubette.api.quantity import Quantity, parse_quantity
from kubette.cel.errors import EvaluationError
from kubette.cel.overloads import Overload, function, method, ordering, scan, succeeds
from kubette.cel.types import BOOL, DOUBLE, INT, STRING
from kubette.cel.values import MAX_INT, MIN_INT, QUANTITY

_ONE = Quantity.of(1).nanos


def _is_integer(quantity: Quantity) -> bool:
    return quantity.nanos % _ONE == 0 and MIN_INT <= quantity.units <= MAX_INT


def _as_integer(quantity: Quantity) -> int:
    if not _is_integer(quantity):
        raise EvaluationError("cannot convert value to integer")
    return quantity.units


def _as_double(quantity: Quantity) -> float:
    try:
        return quantity.nanos / _ONE
    except OverflowError:
        return math.inf if quantity.nanos > 0 else -math.inf


def _arithmetic(name: str, operation: Callable[[Any, Any], Any]) -> Iterator[Overload]:
    yield method(name, [QUANTITY, QUANTITY], QUANTITY, operation)
    yield method(name, [QUANTITY, INT], QUANTITY, lambda quantity, units: operation(quantity, Quantity.of(units)))


def overloads() -> Iterator[Overload]:
    yield function("quantity", [STRING], QUANTITY, parse_quantity, cost=scan)
    yield function("isQuantity", [STRING], BOOL, succeeds(parse_quantity), cost=scan)
    yield function("sign", [QUANTITY], INT, lambda quantity: (quantity.nanos > 0) - (quantity.nanos < 0))
    yield method("isInteger", [QUANTITY], BOOL, _is_integer)
    yield method("asInteger", [QUANTITY], INT, _as_integer)
    yield method("asApproximateFloat", [QUANTITY], DOUBLE, _as_double)
    yield from _arithmetic("add", operator.add)
    yield from _arithmetic("sub", operator.sub)
    yield from ordering(QUANTITY)
