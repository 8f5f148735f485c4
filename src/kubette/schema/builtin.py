"""The schemas of the built-in kinds, linked from the table on first use. They are shared: never change one."""

import functools
import threading
from typing import Any

from kubette.api.objects import Object
from kubette.schema.model import Schema, Type
from kubette.schema.table import CRD, INT_OR_STRING, META, QUANTITY, RAW_TYPES, entry_of, type_name

_SCALARS: dict[str, tuple[Type, str, str]] = {
    "string": ("string", "", "string"),
    "bool": ("boolean", "", "bool"),
    "int32": ("integer", "int32", "int32"),
    "int64": ("integer", "int64", "int64"),
    "float64": ("number", "double", "float64"),
    "bytes": ("string", "byte", "[]uint8"),
    f"{META}Time": ("string", "date-time", "string"),
    f"{META}MicroTime": ("string", "micro-time", "string"),
    QUANTITY: ("any", "quantity", "resource.Quantity"),
    INT_OR_STRING: ("any", "int-or-string", "int32"),
}
_CHOICES = {
    f"{CRD}JSONSchemaPropsOrArray": (f"{CRD}JSONSchemaProps", f"[]{CRD}JSONSchemaProps"),
    f"{CRD}JSONSchemaPropsOrBool": (f"{CRD}JSONSchemaProps", "bool"),
    f"{CRD}JSONSchemaPropsOrStringArray": (f"{CRD}JSONSchemaProps", "[]string"),
}

# The nodes of one struct share its properties. A struct is entered before it is filled, which ends cycles.
_properties: dict[str, dict[str, Schema]] = {}
_linking = threading.Lock()


@functools.cache
def schema_of(api_version: str, kind: str) -> Schema:
    """The schema of a built-in kind. Raises KeyError for any other."""
    name = type_name(api_version, kind)
    if name is None:
        raise KeyError(f"{api_version} has no built-in kind {kind}")
    with _linking:
        return _node(name)


@functools.cache
def object_meta() -> Schema:
    with _linking:
        return _node(f"{META}ObjectMeta")


def _node(expression: str) -> Schema:
    if expression in _SCALARS:
        kind, written_as, go_type = _SCALARS[expression]
        return Schema(kind, written_as, go_type=go_type)
    if expression.startswith("[]"):
        items = _node(expression[2:])
        return Schema("array", items=items, go_type=f"[]{items.go_type}")
    if expression.startswith("{}"):
        values = _node(expression[2:])
        return Schema("object", values=values, go_type=f"map[string]{values.go_type}")
    go_type = ".".join(expression.split(".")[-2:])
    if expression in RAW_TYPES or expression in _CHOICES:
        choices = tuple(map(_node, _CHOICES.get(expression, ())))
        return Schema("any", atomic=True, preserves_unknown=True, go_type=go_type, choices=choices)
    entry = entry_of(expression)
    if expression not in _properties:
        properties = _properties[expression] = {}
        properties.update({name: _field(field) for name, field in entry.get("fields", {}).items()})
    return Schema("object", properties=_properties[expression], atomic=entry.get("map") == "atomic", go_type=go_type)


def _field(field: Object) -> Schema:
    node = _node(field["type"])
    node.pointer, node.always = "pointer" in field, "always" in field
    node.default = field.get("default")
    node.list_type, node.list_keys = _list_merging(field)
    if "map" in field:
        node.atomic = field["map"] == "atomic"
    if "patch" in field:
        node.patch_strategies = tuple(field["patch"].split(","))
    node.patch_merge_key = field.get("mergeKey", "")
    return node


def _list_merging(field: Object) -> tuple[Any, tuple[str, ...]]:
    """Where a list states no type, server-side apply follows its patch strategy."""
    if "list" in field or "merge" not in field.get("patch", ""):
        return field.get("list", "atomic"), tuple(field.get("keys", ()))
    return ("map", (field["mergeKey"],)) if "mergeKey" in field else ("set", ())
