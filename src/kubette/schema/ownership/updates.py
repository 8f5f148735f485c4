"""Ownership after a create, an update or a patch: the writer takes every field that it changed."""

import functools

from kubette.api.objects import Object, dig
from kubette.schema.decode import decode
from kubette.schema.model import Schema
from kubette.schema.ownership.compare import Changes, compare
from kubette.schema.ownership.entries import (
    UPDATE,
    Entries,
    Manager,
    by_owner,
    cap_updaters,
    entry_for,
    listed,
    owner_of,
    readable_entries,
    stored_entries,
)
from kubette.schema.ownership.fieldset import FieldSet, Path, difference, union, without_branch
from kubette.schema.ownership.shapes import fitted

_UNOWNED_METADATA = ("name", "namespace", "creationTimestamp", "selfLink", "uid", "generation", "resourceVersion")
_NEVER_OWNED: FieldSet = {
    "f:apiVersion": {},
    "f:kind": {},
    "f:metadata": {".": {}, "f:managedFields": {}, **{f"f:{name}": {} for name in _UNOWNED_METADATA}},
}


def track_update(
    live: Object | None, new: Object, schema: Schema, manager: Manager, ignored: tuple[Path, ...]
) -> list[Object]:
    """The managedFields that `new` should have. `live` is None for a create."""
    entries = stored_entries(live)
    sent = dig(new, "metadata", "managedFields")
    edited = sent is not None and not manager.subresource and sent != dig(live, "metadata", "managedFields")
    if edited:
        entries = {} if sent in ([], [{}]) else by_owner(readable_entries(sent) or []) or entries
    if live is not None and not entries:
        return []
    if edited or not schema.go_type:
        fit_to_schema(entries, schema, manager.api_version)
    old = empty_object(schema) if live is None else live
    record_update(entries, changes_between(old, new, schema, ignored), manager)
    return listed(entries)


@functools.lru_cache(maxsize=256)
def empty_object(schema: Schema) -> Object:
    """What a create is compared with: the fields that the kind has even when nobody sets them. It is shared."""
    return decode(schema, {})


def fit_to_schema(entries: Entries, schema: Schema, api_version: str) -> None:
    """Needed where a client wrote the entries, or where the schema can change, as a custom resource's does."""
    for owner, entry in entries.items():
        if entry["apiVersion"] == api_version:
            entries[owner] = entry | {"fieldsV1": fitted(entry["fieldsV1"], schema)}


def changes_between(old: Object, new: Object, schema: Schema, ignored: tuple[Path, ...]) -> Changes:
    written, removed = compare(without_entries(old), without_entries(new), schema)
    return Changes(not_ignored(written, ignored), not_ignored(removed, ignored))


def without_entries(obj: Object) -> Object:
    if dig(obj, "metadata", "managedFields") is None:
        return obj
    metadata = dict(obj["metadata"])
    del metadata["managedFields"]
    return obj | {"metadata": metadata}


def not_ignored(fields: FieldSet, ignored: tuple[Path, ...]) -> FieldSet:
    for path in ignored:
        fields = without_branch(fields, path)
    return fields


def ownable(fields: FieldSet) -> FieldSet:
    return difference(fields, _NEVER_OWNED)


def disown(entries: Entries, changes: Changes) -> None:
    lost = union(changes.written, changes.removed)
    for owner, entry in entries.items():
        entries[owner] = entry | {"fieldsV1": difference(entry["fieldsV1"], lost)}


def record_update(entries: Entries, changes: Changes, manager: Manager) -> None:
    disown(entries, changes)
    if taken := ownable(changes.written):
        entry = entry_for(manager, UPDATE, taken)
        owner = owner_of(entry)
        if owner in entries:
            entry["fieldsV1"] = union(entries[owner]["fieldsV1"], taken)
        entries[owner] = entry
    cap_updaters(entries)
