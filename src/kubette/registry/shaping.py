"""Spares a write the decoding of those parts of an object that it has left as they were."""

from collections.abc import Set
from typing import Any, TypeAlias

import msgspec

from kubette.api.objects import Object
from kubette.registry.form import Form

Shaped: TypeAlias = Set[tuple[str, bytes]]
"""Top-level fields, each with an encoded value that is known to be in the shape that decoding gives."""

_BULKY = ("spec", "status")


def bulky_parts(form: Form, obj: Any) -> Shaped:
    """A custom resource has none, since its schema may have changed since it was stored."""
    if form.custom_schema or not isinstance(obj, dict):
        return frozenset()
    return {(name, msgspec.json.encode(obj[name])) for name in _BULKY if obj.get(name) and type(obj[name]) is dict}


def normalize(
    form: Form, value: Any, shaped: Shaped, unknown: list[str] | None = None, *, keep_nulls: bool = False
) -> Object:
    """The same as `form.normalize`. Bytes are compared, and not values, to which `true` would be `1`."""
    if not shaped or not (unchanged := bulky_parts(form, value) & shaped):
        return form.normalize(value, unknown, keep_nulls=keep_nulls)
    obj = form.decode(value | {name: {} for name, _ in unchanged}, unknown)
    for name, encoded in unchanged:
        obj[name] = msgspec.json.decode(encoded)
    form.default(obj)
    return obj
