"""What a schema says about the parts of a value that can be owned one by one."""

from typing import Any

from kubette.api.objects import Object
from kubette.schema.model import Schema
from kubette.schema.ownership.fieldset import SELF, FieldSet, canonical_json

DEDUCED = Schema()
"""For a value that no schema describes: its objects merge field by field, and its lists are replaced whole."""


def field_schema(schema: Schema, name: str) -> Schema:
    return schema.properties.get(name) or schema.values or DEDUCED


def item_step(item: Any, schema: Schema) -> str:
    """The step that names an item of a set or a keyed list."""
    if schema.list_type == "set" or not isinstance(item, dict):
        return f"v:{canonical_json(item)}"
    return f"k:{canonical_json(item_key(item, schema))}"


def item_key(item: Object, schema: Schema) -> Object:
    key = {}
    for name in schema.list_keys:
        if name in item:
            key[name] = item[name]
        elif (default := field_schema(schema.items or DEDUCED, name).default) is not None:
            key[name] = default
    return key


def items_by_step(items: list[Any], schema: Schema) -> dict[str, list[Any]]:
    """A step may name several items: only server-side apply refuses duplicates."""
    groups: dict[str, list[Any]] = {}
    for item in items:
        groups.setdefault(item_step(item, schema), []).append(item)
    return groups


def every_field(value: Any, schema: Schema) -> FieldSet:
    """The node for a value that is owned with all its parts, as when an update adds it."""
    if not value:
        return {}
    node: FieldSet = {SELF: {}}
    if type(value) is dict and not schema.atomic:
        for name, child in value.items():
            node["f:" + name] = every_field(child, field_schema(schema, name)) if type(child) in (dict, list) else {}
    elif type(value) is list and schema.list_type != "atomic":
        for item in value:
            step = item_step(item, schema)
            node[step] = {} if step in node else every_field(item, schema.items or DEDUCED)
    else:
        return {}
    return node


def applied_fields(value: Any, schema: Schema) -> FieldSet:
    """What a configuration claims below this value: its leaves, list items and map entries, but no struct as such."""
    fields: FieldSet = {}
    if isinstance(value, dict) and not schema.atomic:
        for name, child in value.items():
            child_schema = field_schema(schema, name)
            below = applied_fields(child, child_schema)
            if name not in schema.properties:
                fields["f:" + name] = below and {SELF: {}, **below}
            elif below or not _has_parts(child, child_schema):
                fields["f:" + name] = below
    elif isinstance(value, list) and schema.list_type != "atomic":
        for item in value:
            below = applied_fields(item, schema.items or DEDUCED)
            fields[item_step(item, schema)] = below and {SELF: {}, **below}
    return fields


def fitted(fields: FieldSet, schema: Schema) -> FieldSet:
    """The set under a schema that has changed: who owned a part of what is now atomic owns all of it."""
    if schema.atomic or (schema.type == "array" and schema.list_type == "atomic"):
        return {}
    return {
        step: node and fitted(node, field_schema(schema, step[2:]) if step[0] == "f" else schema.items or DEDUCED)
        for step, node in fields.items()
    }


def _has_parts(value: Any, schema: Schema) -> bool:
    """Whether a value is claimed through its parts alone. An empty object is claimed itself; an empty list is not."""
    if isinstance(value, list):
        return schema.list_type != "atomic"
    return isinstance(value, dict) and bool(value) and not schema.atomic
