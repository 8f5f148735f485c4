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
    versions = {owner._replace(api_version=""): entry["apiVersion"] for owner, entry in entries.items()}
    scalers = by_owner(
        [
            entry | {"apiVersion": versions.get(owner_of(entry)._replace(api_version=""), parent["apiVersion"])}
            for entry in scale_entries
            if intersection(entry["fieldsV1"], of_path(_SCALE_REPLICAS))
        ]
    )
    for owner, entry in entries.items():
        entries[owner] = entry | {"fieldsV1": difference(entry["fieldsV1"], replicas)}
    for owner, entry in scalers.items():
        rest = entries[owner]["fieldsV1"] if owner in entries else {}
        entries[owner] = entry | {"fieldsV1": union(rest, replicas)}
    return listed(entries)
