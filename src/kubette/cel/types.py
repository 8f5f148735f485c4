"""Static types."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

UNBOUNDED = 2**64


@dataclass(frozen=True, slots=True)
class Type:
    """A type. Only `name` and `parameters` tell two types apart: the rest describes the data behind it."""

    name: str
    parameters: tuple["Type", ...] = ()
    #: An object's fields, under the names that expressions use.
    fields: Mapping[str, "Type"] | None = field(default=None, compare=False, repr=False)
    #: The JSON keys of those fields whose names are escaped.
    json_keys: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    #: The most characters, bytes, items or entries that a value has.
    max_size: int = field(default=UNBOUNDED, compare=False, repr=False)
    min_json_size: int = field(default=1, compare=False, repr=False)
    #: For a list whose order does not matter, the keys that identify an item: none for a set.
    list_keys: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    @property
    def item(self) -> "Type":
        """What a list or an optional holds, or a map's values."""
        return self.parameters[-1] if self.parameters else DYN

    @property
    def is_variable(self) -> bool:
        return self.name[0] == "$"

    def sized(self, max_size: int) -> "Type":
        return replace(self, max_size=max_size)

    def __str__(self) -> str:
        if self.parameters:
            return f"{self.name}({', '.join(map(str, self.parameters))})"
        return "dyn" if self.is_variable else _SHORT_NAMES.get(self.name, self.name)


BOOL = Type("bool", max_size=1)
INT = Type("int", max_size=1)
UINT = Type("uint", max_size=1)
DOUBLE = Type("double", max_size=1)
STRING = Type("string")
BYTES = Type("bytes")
NULL = Type("null_type", max_size=1)
TIMESTAMP = Type("google.protobuf.Timestamp", max_size=1)
DURATION = Type("google.protobuf.Duration", max_size=1)
DYN = Type("dyn")
# The type variables of generic overloads.
A, B = Type("$A"), Type("$B")
OPTIONAL = "optional_type"
_SHORT_NAMES = {NULL.name: "null", TIMESTAMP.name: "timestamp", DURATION.name: "duration"}


def list_of(item: Type, max_size: int = UNBOUNDED) -> Type:
    return Type("list", (item,), max_size=max_size)


def map_of(key: Type, value: Type, max_size: int = UNBOUNDED) -> Type:
    return Type("map", (key, value), max_size=max_size)


def optional_of(item: Type) -> Type:
    return Type(OPTIONAL, (item,), max_size=item.max_size)


def object_of(name: str, fields: Mapping[str, Type]) -> Type:
    return Type(name, fields=fields, max_size=0)


def opaque(name: str) -> Type:
    return Type(name, max_size=1)


def type_of_type(named: Type) -> Type:
    return Type("type", (named,), max_size=1)
