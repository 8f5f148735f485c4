"""How a library declares its functions."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from kubette.cel.types import BOOL, INT, Type


@dataclass(frozen=True, slots=True)
class Overload:
    """One signature of a function.

    `cost` and `size` take the sizes of the arguments: actual ones during evaluation, the largest possible
    ones for an estimate.
    """

    name: str
    is_method: bool
    parameters: tuple[Type, ...]
    result: Type
    run: Callable[..., Any]
    #: Charged before the call. Without it, a call costs one unit.
    cost: Callable[..., int] | None = None
    #: The largest size of the result.
    size: Callable[..., int] | None = None
    #: `run` takes the Meter first and charges for its own work; `cost` then serves estimates alone.
    metered: bool = False
    #: An estimate also counts a pass over each string in the receiving list.
    reads_items: bool = False


class Options(TypedDict, total=False):
    cost: Callable[..., int] | None
    size: Callable[..., int] | None
    metered: bool
    reads_items: bool


def function(
    name: str, takes: list[Type], gives: Type, run: Callable[..., Any], **options: Unpack[Options]
) -> Overload:
    return Overload(name, False, tuple(takes), gives, run, **options)


def method(name: str, takes: list[Type], gives: Type, run: Callable[..., Any], **options: Unpack[Options]) -> Overload:
    return Overload(name, True, tuple(takes), gives, run, **options)


def scan(size: int, *_: int) -> int:
    """The cost of one pass over the first argument's characters."""
    return (size + 9) // 10


def scan_shorter(left: int, right: int) -> int:
    return scan(min(left, right))


def first_size(size: int, *_: int) -> int:
    return size


def succeeds(parse: Callable[..., Any]) -> Callable[..., bool]:
    """The `isX` test that goes with a parser, which raises ValueError."""

    def test(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def ordering(kind: Type) -> Iterator[Overload]:
    """The methods by which values of one of Kubernetes' types compare."""
    yield method("isLessThan", [kind, kind], BOOL, operator.lt)
    yield method("isGreaterThan", [kind, kind], BOOL, operator.gt)
    yield method("compareTo", [kind, kind], INT, lambda left, right: (left > right) - (left < right))
