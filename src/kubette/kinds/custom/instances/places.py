"""Walks a value along its schema, beside the value that it replaces."""

from collections.abc import Hashable, Iterator
from typing import Any

import msgspec

from kubette.api.fields import Field
from kubette.api.objects import Object, identical
from kubette.kinds.custom.keywords import LIST_KEYS, LIST_TYPE, subschema


def inner_places(schema: Object, place: Field, *, dotted_keys: bool = False) -> Iterator[tuple[Object, Field]]:
    """Each field, entry or item that has a schema. Only the items of a map list have old values."""
    value, findings = place.value, place.findings
    if isinstance(value, dict):
        old = place.old if isinstance(place.old, dict) else {}
        properties, values = schema.get("properties", {}), subschema(schema, "additionalProperties")
        for key, member in value.items():
            if key in properties:
                yield properties[key], Field(member, old.get(key), findings, place, key)
            elif values is not None:
                yield values, Field(member, old.get(key), findings, place, key if dotted_keys else [key])
    elif isinstance(value, list) and "items" in schema:
        keyed = schema.get(LIST_TYPE) == "map" and isinstance(place.old, list)
        olds = {fingerprint(item_key(schema, item)): item for item in reversed(place.old)} if keyed else {}
        for index, item in enumerate(value):
            before = olds.get(fingerprint(item_key(schema, item))) if olds else None
            yield schema["items"], Field(item, before, findings, place, [index])


def item_key(schema: Object, item: Any) -> Any:
    """What tells an item of a set or a map list from the others."""
    if schema[LIST_TYPE] == "map" and isinstance(item, dict):
        return {name: item[name] for name in schema.get(LIST_KEYS, ()) if name in item}
    return item


def fingerprint(value: Any) -> Hashable:
    return msgspec.json.encode(value, order="sorted")


def is_unchanged(place: Field) -> bool:
    return place.old is not None and identical(place.value, place.old)
