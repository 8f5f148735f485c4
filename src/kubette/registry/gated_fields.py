"""Drops the fields whose feature gates are off, unless the stored object already uses them."""

import functools
from collections.abc import Iterator
from typing import Any, TypeAlias

from kubette.api.objects import Object, put
from kubette.base.features import gate_table
from kubette.rules.containers import CONTAINER_LISTS, all_containers, is_sidecar
from kubette.schema.model import Schema

# Leads to the guarded fields of a type. A field maps to its gate, or to the way on; `_ANY` stands for every item.
_Way: TypeAlias = dict[str, "str | _Way"]
_ANY = ""


def drop_gated_fields(schema: Schema, obj: Object, old: Object | None, gates: frozenset[str]) -> None:
    if "ContainerRestartRules" not in gates and not any(_own_restart_policies(schema, old)):
        for container in _own_restart_policies(schema, obj):
            del container["restartPolicy"]
    way = _way_through(schema, gates)
    changed = {name: obj[name] for name in way if name in obj and (not old or obj[name] != old.get(name))}
    if not any(_uses(way, changed)):
        return
    found = list(_uses(way, obj))
    in_use = {gate for gate, _, _ in _uses(way, old)}
    dropped = {gate for gate, _, _ in found} - in_use
    spec = _pod_spec(schema, obj)
    if "ImageVolume" in dropped:
        _drop_image_volumes(spec)
    for container in all_containers(spec) if "ContainerStopSignals" in dropped else ():
        if container.get("lifecycle", {}).keys() == {"stopSignal"}:
            del container["lifecycle"]
    for gate, holder, name in found:
        if gate in dropped:
            del holder[name]


def _pod_spec(schema: Schema, value: Object | None) -> Object:
    """That of a pod or of a workload's template. It is empty for other kinds."""
    if not value or schema.go_type == "v1.PodSpec":
        return value or {}
    steps = (step for step in ("jobTemplate", "template", "spec") if step in schema.properties)
    return _pod_spec(schema.properties[step], value.get(step)) if schema.go_type and (step := next(steps, "")) else {}


def _own_restart_policies(schema: Schema, obj: Object | None) -> Iterator[Object]:
    """The containers with a restart policy that does more than make a sidecar."""
    spec = _pod_spec(schema, obj)
    for kind in CONTAINER_LISTS:
        for container in spec.get(kind) or ():
            if "restartPolicy" in container and not (kind == "initContainers" and is_sidecar(container)):
                yield container


def _drop_image_volumes(spec: Object) -> None:
    """A volume without its image would be no volume, so it goes whole, and its mounts with it."""
    dropped = {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}
    put(spec, "volumes", [volume for volume in spec.get("volumes", ()) if "image" not in volume])
    for container in all_containers(spec):
        mounts = container.get("volumeMounts", ())
        put(container, "volumeMounts", [mount for mount in mounts if mount["name"] not in dropped])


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
