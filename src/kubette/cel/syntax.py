"""The tree that the parser builds and the checker annotates."""

from dataclasses import dataclass, field
from typing import Any

from kubette.cel.overloads import Overload
from kubette.cel.types import DYN, Type


@dataclass(slots=True, eq=False)
class Node:
    offset: int
    children: list["Node"]
    type: Type = field(default=DYN, init=False)
    depth: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((child.depth for child in self.children), default=0)


@dataclass(slots=True, eq=False)
class Literal(Node):
    value: Any


@dataclass(slots=True, eq=False)
class Name(Node):
    name: str


@dataclass(slots=True, eq=False)
class Select(Node):
    """`child.field`, `child.?field` (optional) or `has(child.field)` (test)."""

    field: str
    optional: bool = False
    test: bool = False


@dataclass(slots=True, eq=False)
class Call(Node):
    """A function or an operator. A method's receiver is its first child."""

    name: str
    is_method: bool = False
    overloads: tuple[Overload, ...] = ()


@dataclass(slots=True, eq=False)
class ListLiteral(Node):
    #: For each item, whether it is written `?item`.
    optional: list[bool]


@dataclass(slots=True, eq=False)
class MapLiteral(Node):
    """Its children are keys and values in turn."""

    optional: list[bool]


@dataclass(slots=True, eq=False)
class Macro(Node):
    """`first_child.name(variables..., other_children...)`: the other children see the variables."""

    name: str
    variables: list[str]
