"""Types from OpenAPI v3 structural schemas, as the rules of a CustomResourceDefinition see them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kubette.cel.parser import RESERVED
from kubette.cel.types import BOOL, BYTES, DOUBLE, DURATION, DYN, INT, STRING, TIMESTAMP, Type

# No value is larger than the request that carries it, which bounds what its schema does not.
_REQUEST_BYTES = 3 * 1024 * 1024
_CONTENT_BYTES = _REQUEST_BYTES - 2
_BYTES_PER_CHARACTER = 4
_ESCAPES = (("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__"))
_SCALARS = {
    "boolean": replace(BOOL, max_size=0, min_json_size=len("true")),
    "integer": INT.sized(0),
    "number": DOUBLE.sized(0),
}
_FORMATS = {
    "duration": replace(DURATION, max_size=32, min_json_size=3),
    "date": replace(TIMESTAMP, max_size=12, min_json_size=12),
    "date-time": replace(TIMESTAMP, max_size=32, min_json_size=21),
}
_TEXT = {"type": "string"}


def type_of_schema(schema: Mapping[str, Any], is_root: bool = False, name: str = "selfType") -> Type | None:
    """The type of values of a schema, or None if it gives them none. `name` prefixes the names of object types."""
    kind = schema.get("type")
    if schema.get("x-kubernetes-int-or-string"):
        return DYN.sized(_longest_string(schema))
    if kind == "array":
        return _list_type(schema, name)
    if kind == "object":
        if isinstance(values := schema.get("additionalProperties"), Mapping):
            return _map_type(schema, values, name)
        return _object_type(schema, is_root or bool(schema.get("x-kubernetes-embedded-resource")), name)
    if kind == "string":
        if schema.get("format") == "byte":
            return replace(BYTES, max_size=_bound(schema, "maxLength", _CONTENT_BYTES), min_json_size=2)
        return _FORMATS.get(schema.get("format", "")) or replace(
            STRING, max_size=_longest_string(schema), min_json_size=2
        )
    return _SCALARS.get(str(kind))


def cardinality(ancestors: Iterable[Mapping[str, Any]], self_type: Type) -> int:
    """How often a rule may run on one object, given the schemas above the rule's own."""
    count = 1
    for schema in ancestors:
        if schema.get("type") == "array":
            most = schema.get("maxItems")
        else:
            most = schema.get("maxProperties") if schema.get("additionalProperties") else 1
        if most is None:
            return _REQUEST_BYTES // (self_type.min_json_size + 1)
        count *= max(most, 0)
    return count


def escape(name: str) -> str | None:
    """The name by which expressions reach a property, if they can."""
    if name in RESERVED:
        return f"__{name}__"
    if not re.fullmatch(r"[a-zA-Z_./-][a-zA-Z0-9_./-]*", name):
        return None
    for plain, escaped in _ESCAPES:
        name = name.replace(plain, escaped)
    return name


def _bound(schema: Mapping[str, Any], keyword: str, otherwise: int) -> int:
    stated = schema.get(keyword)
    return otherwise if stated is None else max(int(stated), 0)


def _longest_string(schema: Mapping[str, Any]) -> int:
    if schema.get("maxLength") is not None:
        return _bound(schema, "maxLength", 0) * _BYTES_PER_CHARACTER
    choices = schema.get("enum") or ()
    return max((len(choice) for choice in choices if isinstance(choice, str)), default=_CONTENT_BYTES)


def _list_type(schema: Mapping[str, Any], name: str) -> Type | None:
    items = schema.get("items")
    if not isinstance(items, Mapping) or not (item := type_of_schema(items, name=f"{name}.@idx")):
        return None
    keys = {"set": (), "map": tuple(schema.get("x-kubernetes-list-map-keys") or ())}
    return Type(
        "list",
        (item,),
        max_size=_bound(schema, "maxItems", _CONTENT_BYTES // (item.min_json_size + len(","))),
        min_json_size=2,
        list_keys=keys.get(schema.get("x-kubernetes-list-type", "")),
    )


def _map_type(schema: Mapping[str, Any], values: Mapping[str, Any], name: str) -> Type | None:
    if not (value := type_of_schema(values, name=f"{name}.@elem")):
        return None
    most = _bound(schema, "maxProperties", _CONTENT_BYTES // (value.min_json_size + len('"kk":,')))
    # A schema cannot bound the length of keys, so upstream's estimates take them for empty.
    return Type("map", (STRING.sized(0), value), max_size=most, min_json_size=2)


def _object_type(schema: Mapping[str, Any], is_resource: bool, name: str) -> Type:
    properties = schema.get("properties") or {}
    if is_resource:
        declared = (properties.get("metadata") or {}).get("properties") or {}
        names = {key: declared.get(key, _TEXT) for key in ("name", "generateName")}
        properties = {"apiVersion": _TEXT, "kind": _TEXT, **properties}
        properties["metadata"] = {"type": "object", "properties": names}
    fields, json_keys, least = {}, {}, len("{}")
    required = set(schema.get("required") or ())
    for key, part in properties.items():
        escaped = escape(key)
        if not (field := type_of_schema(part, name=f"{name}.{escaped or key}")):
            continue
        if key in required and part.get("default") is None:
            least += len(f'"{key}":,') + field.min_json_size
        if escaped:
            fields[escaped] = field
            if escaped != key:
                json_keys[escaped] = key
        if key in RESERVED:
            fields[key] = field
    return Type(name, fields=fields, json_keys=json_keys, max_size=0, min_json_size=least)
