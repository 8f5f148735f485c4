"""Whether a configuration has the shape that merging it needs."""

from collections.abc import Iterator
from typing import Any

from kubette.api.fields import quote
from kubette.api.objects import Object
from kubette.schema.model import Schema
from kubette.schema.ownership.fieldset import describe_step
from kubette.schema.ownership.shapes import DEDUCED, item_key, item_step

_SCALARS: dict[str, tuple[str, tuple[type, ...]]] = {
    "string": ("string", (str,)),
    "integer": ("numeric (int or float)", (int, float)),
    "number": ("numeric (int or float)", (int, float)),
    "boolean": ("boolean", (bool,)),
}
_ANY_SCALAR = ("any scalar", (str, int, float, bool))


def type_errors(value: Any, schema: Schema) -> Iterator[str]:
    """Each as `path: fault`. Null fits everywhere, except as an item that needs a key."""
    if value is None or schema.type == "any":
        return
    if schema.type == "object":
        if isinstance(value, dict):
            yield from _field_errors(value, schema)
        else:
            yield f": expected map, got {quote(value)}"
    elif schema.type == "array":
        if isinstance(value, list):
            yield from _item_errors(value, schema)
        else:
            yield f": expected list, got {quote(value)}"
    else:
        formatted = schema.type == "string" and schema.format not in ("", "byte")
        expected, types = _ANY_SCALAR if formatted else _SCALARS[schema.type]
        if type(value) not in types:
            yield f": expected {expected}, got {quote(value)}"


def _field_errors(obj: Object, schema: Schema) -> Iterator[str]:
    for name, value in obj.items():
        if field := schema.properties.get(name) or schema.values:
            for error in type_errors(value, field):
                yield f".{name}{error}"
        elif (schema.properties or schema.go_type) and not schema.preserves_unknown:
            yield f".{name}: field not declared in schema"


def _item_errors(items: list[Any], schema: Schema) -> Iterator[str]:
    seen = set()
    for index, item in enumerate(items):
        if schema.list_type == "atomic":
            step = f"i:{index}"
        elif fault := _key_fault(item, schema):
            yield f": element {index}: associative list {fault}"
            return
        else:
            step = item_step(item, schema)
            if step in seen:
                yield f": duplicate entries for key {describe_step(step)}"
            seen.add(step)
        for error in type_errors(item, schema.items or DEDUCED):
            yield describe_step(step) + error


def _key_fault(item: Any, schema: Schema) -> str:
    if schema.list_type == "set":
        if item is None or isinstance(item, dict | list):
            return "without keys has an element that is not a scalar"
    elif not isinstance(item, dict):
        return "with keys may not have non-map elements"
    elif not item_key(item, schema):
        return f"with keys has an element that omits all key fields {quote(schema.list_keys)}"
    return ""
