"""Ownership of the replicas field, as seen through the scale subresource."""

from kubette.api.objects import Object
from kubette.schema.ownership.entries import Entries, by_owner, listed, owner_of, stored_entries
from kubette.schema.ownership.fieldset import Path, difference, intersection, of_path, union

_SCALE_VERSION = "autoscaling/v1"
_SCALE_REPLICAS = ("spec", "replicas")


def scale_owners(parent: Object, replicas_path: Path) -> list[Object]:
    """The managedFields of the parent's Scale."""
    replicas = of_path(replicas_path)
    return [
        entry | {"apiVersion": _SCALE_VERSION, "fieldsV1": of_path(_SCALE_REPLICAS)}
        for entry in stored_entries(parent).values()
        if intersection(entry["fieldsV1"], replicas)
    ]


def parent_owners(parent: Object, replicas_path: Path, scale_entries: list[Object]) -> list[Object]:
    """The parent's managedFields after a write that left its Scale with these entries."""
    replicas = of_path(replicas_path)
    entries: Entries = stored_entries(parent)
    on_scale = by_owner(scale_entries)
    for owner, entry in entries.items():
        if on_scale.pop(owner_of(entry | {"apiVersion": _SCALE_VERSION}), None) is None:
            entries[owner] = entry | {"fieldsV1": difference(entry["fieldsV1"], replicas)}
        elif not intersection(entry["fieldsV1"], replicas):
            entries[owner] = entry | {"fieldsV1": union(entry["fieldsV1"], replicas)}
    for entry in on_scale.values():
        if intersection(entry["fieldsV1"], of_path(_SCALE_REPLICAS)):
            # Upstream records no time for a scaler.
            scaler = {name: value for name, value in entry.items() if name != "time"}
            scaler |= {"apiVersion": parent["apiVersion"], "fieldsV1": replicas}
            entries[owner_of(scaler)] = scaler
    return listed(entries)
