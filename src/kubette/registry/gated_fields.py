"""Drops the fields whose feature gates are off, unless the stored object already uses them."""

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

from kubette.api.objects import Object, put
from kubette.base.features import gate_table
from kubette.schema.model import Schema

# Leads to the guarded fields of a type. A field maps to its gate, or to the way on; `_ANY` stands for every item.
_Way: TypeAlias = dict[str, "str | _Way"]
_ANY = ""


def drop_gated_fields(schema: Schema, obj: Object, old: Object | None, gates: frozenset[str]) -> None:
    way = _way_through(schema, gates)
    if not (found := list(_uses(way, obj))):
        return
    in_use = {gate for gate, _, _ in _uses(way, old)}
    if "ImageVolume" in {gate for gate, _, _ in found} - in_use:
        _drop_image_volumes(obj)
    for gate, holder, name in found:
        if gate not in in_use:
            del holder[name]


def _drop_image_volumes(value: Any) -> None:
    """A volume without its image would be no volume, so it goes whole, and its mounts with it."""
    if not isinstance(value, dict):
        return
    if dropped := {volume["name"] for volume in value.get("volumes", ()) if "image" in volume}:
        put(value, "volumes", [volume for volume in value["volumes"] if "image" not in volume])
        for kind in ("initContainers", "containers", "ephemeralContainers"):
            for container in value.get(kind) or ():
                mounts = container.get("volumeMounts", ())
                put(container, "volumeMounts", [mount for mount in mounts if mount["name"] not in dropped])
    for step in ("spec", "template", "jobTemplate"):
        _drop_image_volumes(value.get(step))


def _uses(way: _Way, value: Any) -> Iterator[tuple[str, Object, str]]:
    """Each guarded field that is set: its gate, the object that holds it, and its name."""
    if not value:
        return
    for name, onward in way.items():
        if isinstance(onward, str):
            if value.get(name) is not None:
                yield onward, value, name
        elif name == _ANY:
            for item in value.values() if isinstance(value, dict) else value:
                yield from _uses(onward, item)
        elif name in value:
            yield from _uses(onward, value[name])


@functools.lru_cache(maxsize=256)
def _way_through(schema: Schema, gates: frozenset[str]) -> _Way:
    guarded = {field: name for name, gate in gate_table().items() if name not in gates for field in gate.fields}
    ways: dict[object, _Way] = {}

    def find(node: Schema) -> _Way:
        if inner := node.items or node.values:
            return {_ANY: onward} if (onward := find(inner)) else {}
        if node.properties and node.go_type not in ways:
            # A type that contains itself meets this empty way, which ends the search.
            ways[node.go_type], owner = {}, node.go_type.rpartition(".")[2]
            steps = {name: guarded.get((owner, name)) or find(field) for name, field in node.properties.items()}
            ways[node.go_type] = {name: step for name, step in steps.items() if step}
        return ways.get(node.go_type, {})

    return find(schema)
