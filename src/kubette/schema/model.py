"""The shape of a type, for built-in kinds and custom resources alike."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Type: TypeAlias = Literal["object", "array", "string", "integer", "number", "boolean", "any"]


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

    # How server-side apply merges it.
    atomic: bool = False
    """Whether an object or map is replaced whole."""
    list_type: Literal["atomic", "set", "map"] = "atomic"
    list_keys: tuple[str, ...] = ()

    # How a strategic merge patch merges it.
    patch_strategies: tuple[str, ...] = ()
    """Any of `merge`, `retainKeys` and `replace`."""
    patch_merge_key: str = ""
