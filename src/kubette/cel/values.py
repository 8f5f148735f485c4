"""Values during evaluation.

bool, int, float, str, bytes, None, lists and mappings stand for themselves. The classes here are the rest.
"""

import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from kubette.api.quantity import Quantity
from kubette.cel import types
from kubette.cel.errors import EvaluationError
from kubette.cel.types import Type

MIN_INT, MAX_INT, MAX_UINT = -(2**63), 2**63 - 1, 2**64 - 1
QUANTITY = types.opaque("kubernetes.Quantity")


class UInt(int):
    __slots__ = ()


class Opaque:
    """A value that expressions reach only through functions."""

    __slots__ = ()
    cel_type: ClassVar[Type]


@dataclass(frozen=True, slots=True, order=True)
class Timestamp(Opaque):
    cel_type = types.TIMESTAMP
    nanos: int
    offset_seconds: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True, order=True)
class Duration(Opaque):
    cel_type = types.DURATION
    nanos: int


@dataclass(frozen=True, slots=True)
class TypeValue(Opaque):
    cel_type = Type("type")
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Maybe(Opaque):
    """An optional value."""

    cel_type = Type(types.OPTIONAL)
    value: Any
    present: bool = True


NOTHING = Maybe(None, present=False)


class _BoolKey(enum.Enum):
    """Stands for a bool in a dict, where True would collide with 1."""

    FALSE = False
    TRUE = True


class LazyObject(Mapping[str, Any]):
    """An object whose fields are each computed at most once, when first read. Make one for each request."""

    def __init__(self, fields: Mapping[str, Callable[[], Any]]) -> None:
        self._fields = fields
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            compute = self._fields[name]
            try:
                self._values[name] = compute()
            except EvaluationError as error:
                self._values[name] = EvaluationError(f'composited variable "{name}" fails to evaluate: {error}')
        if isinstance(value := self._values[name], EvaluationError):
            raise value.with_traceback(None)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


_KINDS: tuple[tuple[type, Type], ...] = (
    (bool, types.BOOL),
    (UInt, types.UINT),
    (int, types.INT),
    (float, types.DOUBLE),
    (str, types.STRING),
    (bytes, types.BYTES),
    (type(None), types.NULL),
    (Quantity, QUANTITY),
    (Mapping, Type("map")),
    (Sequence, Type("list")),
)


@functools.cache
def kind_of_class(cls: type) -> str:
    if issubclass(cls, Opaque):
        return cls.cel_type.name
    return next((kind.name for base, kind in _KINDS if issubclass(cls, base)), cls.__name__)


def kind_of(value: object) -> str:
    """The name of a value's type, without parameters."""
    cls: type = type(value)
    return kind_of_class(cls)


def size_of(value: Any) -> int:
    return len(value) if hasattr(value, "__len__") else 1


def to_key(value: Any) -> Any:
    """What a dict holds for this map key."""
    if type(value) is bool:
        return _BoolKey(value)
    if isinstance(value, str | int | float):
        return value
    raise EvaluationError(f"unsupported key type: {kind_of(value)}")


def from_key(key: Any) -> Any:
    return key.value if type(key) is _BoolKey else key


def checked_int(number: int) -> int:
    if MIN_INT <= number <= MAX_INT:
        return number
    raise EvaluationError("integer overflow")


def checked_uint(number: int) -> UInt:
    if 0 <= number <= MAX_UINT:
        return UInt(number)
    raise EvaluationError("unsigned integer overflow")
