"""Targets that read objects and patches. Their inputs are JSON."""

import asyncio
import contextlib
import functools
import tempfile
from pathlib import Path

import msgspec

from kubette.api.objects import clone, dig, identical
from kubette.api.status import ApiError
from kubette.cluster.snapshots import Snapshot, pour, revision_of, time_of
from kubette.schema import ownership, patch
from kubette.schema.bodies import parse_json
from kubette.schema.builtin import schema_of
from kubette.schema.decode import DecodeError, decode
from kubette.store.memory import MemoryStore
from tests.fuzz.target import target

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "p", "labels": {"a": "b"}, "finalizers": ["x/a", "x/b"]},
    "spec": {
        "containers": [{"name": "a", "args": ["1"], "ports": [{"containerPort": 80}]}, {"name": "b"}],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "nodeSelector": {"k": "v"},
    },
}


def _seeds(*values):
    return map(msgspec.json.encode, values)


def _patches(data, apply):
    """Neither argument may change, and what comes out must be fit for the decoder."""
    live = clone(POD)
    try:
        change = parse_json(data)
        try:
            result = apply(live, change)
        finally:
            assert identical(live, POD) and identical(change, parse_json(data))
        decode(schema_of("v1", "Pod"), result, [])
    except (ApiError, DecodeError):
        return False
    return True


@target(
    *_seeds(
        [
            {"op": "add", "path": "/spec/containers/-", "value": {"name": "c"}},
            {"op": "remove", "path": "/spec/volumes/0"},
        ],
        [{"op": "move", "from": "/metadata/labels/a", "path": "/metadata/labels/a~1b~0"}],
        [{"op": "copy", "from": "/spec/containers/0", "path": "/spec/containers/-1"}],
        [{"op": "test", "path": "/kind", "value": "Pod"}, {"op": "replace", "path": "", "value": {}}],
    ),
    is_json=True,
)
def json_patch(data):
    def apply(live, operations):
        result = patch.json_patch(live, operations)
        patch.unknown_operation_fields(operations)
        return result

    return _patches(data, apply)


@target(*_seeds({"metadata": {"labels": {"a": None, "c": "d"}}, "spec": {"volumes": [{"name": None}]}}), is_json=True)
def merge_patch(data):
    return _patches(data, patch.merge_patch)


@target(
    *_seeds(
        {"spec": {"containers": [{"name": "b", "$patch": "delete"}, {"name": "a", "ports": [{"containerPort": 81}]}]}},
        {"spec": {"$setElementOrder/containers": [{"name": "b"}, {"name": "a"}], "containers": [{"name": "a"}]}},
        {"spec": {"volumes": [{"name": "v", "$retainKeys": ["name", "hostPath"], "hostPath": {"path": "/"}}]}},
        {"metadata": {"$deleteFromPrimitiveList/finalizers": ["x/a"], "labels": {"$patch": "replace", "c": "d"}}},
        {"metadata": {"$setElementOrder/finalizers": ["x/c", "x/a"], "finalizers": ["x/c"]}},
    ),
    is_json=True,
)
def strategic_patch(data):
    return _patches(data, functools.partial(patch.strategic_patch, schema=schema_of("v1", "Pod")))


_OWNED = {
    "f:spec": {"f:containers": {'k:{"name":"a"}': {".": {}, "f:args": {}}, "i:0": {}}},
    "f:metadata": {"f:finalizers": {'v:"x/a"': {}}},
}
_ENTRY = {"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": _OWNED}


@target(*_seeds({"entries": [], "config": POD}, {"entries": [_ENTRY], "config": POD | {"spec": {}}}), is_json=True)
def apply(data):
    """An update sets the managedFields, and then a manager applies the same thing twice."""
    schema, manager = schema_of("v1", "Pod"), ownership.Manager("m", "v1", "", "2026-01-01T00:00:00Z")
    live = decode(schema, POD)
    try:
        given = parse_json(data)
        if not isinstance(config := dig(given, "config"), dict):
            return False
        sent = decode(schema, POD | {"metadata": POD["metadata"] | {"managedFields": given.get("entries")}})
        live["metadata"]["managedFields"] = ownership.track_update(live, sent, schema, manager, ()) or []
        once = decode(schema, ownership.apply(live, config, schema, manager, (), force=True))
    except (ApiError, DecodeError):
        return False
    twice = decode(schema, ownership.apply(once, config, schema, manager, (), force=True))
    # An item whose key is null is stored under an empty key, so it counts as another the next time.
    assert ownership.without_entries(twice) == ownership.without_entries(once) or b"null" in msgspec.json.encode(config)
    return True


@contextlib.contextmanager
def _file_and_loop():
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner() as runner:
        yield Path(directory, "snapshot"), runner


_OBJECTS = [{"resource": "pods", "namespace": "a", "name": name, "object": {"metadata": {"uid": "u"}}} for name in "pq"]
_SNAPSHOT = {"format": "kubette-snapshot", "version": 1, "time": 1.5, "revision": 3, "objects": _OBJECTS}


@target(
    *_seeds(_SNAPSHOT | {"keys": {"ca.pem": "AA=="}, "seal": "AA==", "content": ""}),
    is_json=True,
    setting=_file_and_loop,
)
def snapshot(data, path, runner):
    """What the reader accepts must go into a store."""
    path.write_bytes(data)
    try:
        loaded = Snapshot.load(path)
    except ValueError as error:
        assert str(path) in str(error)
        return False
    runner.run(pour(loaded, store := MemoryStore(revision_of(loaded) + 1)))
    assert 0 < store.revision < 2**63 and time_of(loaded) + 0.001 > time_of(loaded)
    for records in store.everything().values():
        for record in records:
            assert record.decode()["metadata"]["resourceVersion"] == str(record.revision)
    return True
