"""The shape of a type, for built-in kinds and custom resources alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Type: TypeAlias = Literal["object", "array", "string", "integer", "number", "boolean", "any"]


class DecodeError(ValueError):
    """A body cannot be read, or does not fit its type."""


@dataclass(eq=False, slots=True, repr=False)
class Schema:
    """One node of a schema. Nodes may form cycles, and are compared by identity."""

    type: Type = "any"
    format: str = ""
    properties: dict[str, "Schema"] = field(default_factory=dict)
    values: "Schema | None" = None
    """The schema of a map's values."""
    items: "Schema | None" = None
    default: Any = None
    preserves_unknown: bool = False
    """Whether fields that `properties` does not name are kept."""
    published: dict[str, Any] | None = None
    """On the root of a custom resource, the openAPIV3Schema that OpenAPI shows."""

    # How server-side apply merges it.
    atomic: bool = False
    """Whether an object or map is replaced whole."""
    list_type: Literal["atomic", "set", "map"] = "atomic"
    list_keys: tuple[str, ...] = ()

    # How a strategic merge patch merges it.
    patch_strategies: tuple[str, ...] = ()
    """Any of `merge`, `retainKeys` and `replace`."""
    patch_merge_key: str = ""

    # How it is decoded.
    go_type: str = ""
    """The name of a built-in type in upstream's errors. Without one, an ill-typed value is left to validation."""
    nullable: bool = False
    """Whether a null stays, in a custom resource."""
    pointer: bool = False
    """Whether a built-in field that holds its zero value differs from an absent one."""
    always: bool = False
    """Whether a built-in field is written even when it is empty."""
    choices: tuple["Schema", ...] = ()
    """The shapes that a built-in type of several shapes can take."""
    decoder: Callable[[Any, Any], Any] | None = None
    """Compiled on first use: finish a node before anything is decoded with it."""


class RepeatedKey(str):
    """The path of a key that a YAML document has twice. Clients know such a key by its line."""

    key: str
    line: int

    def __new__(cls, path: str, key: str, line: int) -> "RepeatedKey":
        repeated = super().__new__(cls, path)
        repeated.key, repeated.line = key, line
        return repeated
