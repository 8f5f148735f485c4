"""How a custom resource is pruned, merged and defaulted."""

from collections.abc import Callable
from typing import Any, TypeAlias

from kubette.api.fields import quote
from kubette.api.objects import Object, clone
from kubette.kinds.custom.keywords import EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVES
from kubette.schema.builtin import object_meta
from kubette.schema.model import DecodeError, Schema

Defaulter: TypeAlias = Callable[[Any], None]


def shape_of(schema: Object) -> Schema:
    root = node_of(schema | {EMBEDDED: True})
    root.published = schema
    return root


def node_of(schema: Object, preserving: bool = False) -> Schema:
    node = Schema(
        "any" if schema.get(INT_OR_STRING) else schema.get("type", "any"),
        schema.get("format", ""),
        {name: node_of(field) for name, field in schema.get("properties", {}).items()},
        default=schema.get("default"),
        preserves_unknown=preserving or PRESERVES in schema,
        atomic=schema.get(MAP_TYPE) == "atomic",
        list_type=schema.get(LIST_TYPE, "atomic"),
        list_keys=tuple(schema.get(LIST_KEYS, ())),
        nullable=schema.get("nullable", False),
    )
    if "items" in schema:
        node.items = node_of(schema["items"], node.preserves_unknown)
    if (values := schema.get("additionalProperties")) is not None:
        node.values = node_of(values) if isinstance(values, dict) else _undescribed()
    if schema.get(EMBEDDED):
        text = Schema("string", nullable=True, decoder=_type_name)
        node.properties |= {"apiVersion": text, "kind": text, "metadata": object_meta()}
    return node


def _type_name(value: Any, _: object) -> str:
    if not isinstance(value, str):
        raise DecodeError(f"the kind and apiVersion of a resource must be strings, not {quote(value)[:40]}")
    return value


def _undescribed() -> Schema:
    """A value that is allowed but has no schema, so that the objects in it keep no fields."""
    node = Schema(nullable=True)
    node.items = node
    return node


def defaulter_of(schema: Object) -> Defaulter | None:
    """Fills in a value in place. None if the schema has no defaults below it."""
    properties = [(name, fill) for name, field in schema.get("properties", {}).items() if (fill := _filler(field))]
    values = schema.get("additionalProperties")
    fill_value = _filler(values) if isinstance(values, dict) else None
    fill_item = _filler(schema["items"]) if "items" in schema else None
    if not (properties or fill_value or fill_item):
        return None

    def default(value: Any) -> None:
        if isinstance(value, dict):
            for name, fill in properties:
                fill(value, name, name in value)
            if fill_value:
                for key in value:
                    fill_value(value, key, True)
        elif isinstance(value, list) and fill_item:
            for index in range(len(value)):
                fill_item(value, index, True)

    return default


def _filler(schema: Object) -> Callable[[Any, Any, bool], None] | None:
    """Defaults one place in a container, which may be empty, and then what is below it."""
    own, below, nullable = schema.get("default"), defaulter_of(schema), schema.get("nullable")
    if own is None and below is None:
        return None

    def fill(container: Any, key: Any, present: bool) -> None:
        if own is not None and (not present or (container[key] is None and not nullable)):
            container[key], present = clone(own), True
        if present and below:
            below(container[key])

    return fill
