"""The entries of metadata.managedFields: who they name, which are valid, and their order."""

from typing import Any, NamedTuple, TypeAlias

from kubette.api import checks
from kubette.api.objects import Object, dig, put
from kubette.schema.ownership.fieldset import FieldSet, normalized, union

APPLY, UPDATE = "Apply", "Update"
MOST_UPDATERS = 10


class Manager(NamedTuple):
    """Who makes a write, through which version and subresource, and when."""

    name: str
    api_version: str
    subresource: str
    time: str


class Owner(NamedTuple):
    """What tells entries apart. An applier is the same owner in every version; an updater is not."""

    operation: str
    name: str
    api_version: str
    subresource: str


Entries: TypeAlias = dict[Owner, Object]


def entry_for(manager: Manager, operation: str, fields: FieldSet) -> Object:
    entry: Object = {"manager": manager.name or "unknown", "operation": operation, "apiVersion": manager.api_version}
    put(entry, "time", manager.time)
    entry |= {"fieldsType": "FieldsV1", "fieldsV1": fields}
    put(entry, "subresource", manager.subresource)
    return entry


def owner_of(entry: Object) -> Owner:
    operation = entry["operation"]
    version = entry["apiVersion"] if operation == UPDATE else ""
    return Owner(operation, entry.get("manager", ""), version, entry.get("subresource", ""))


def stored_entries(obj: Object | None) -> Entries:
    return by_owner(dig(obj, "metadata", "managedFields", default=[]))


def by_owner(entries: list[Object]) -> Entries:
    return {owner_of(entry): entry for entry in entries}


def readable_entries(entries: list[Any]) -> list[Object] | None:
    """Entries that a client or a webhook wrote, in the form that is stored. None if any of them cannot be read."""
    for entry in entries:
        if not isinstance(entry, dict) or entry.get("operation") not in (APPLY, UPDATE):
            return None
        if not entry.get("apiVersion") or entry.get("fieldsType") != "FieldsV1":
            return None
    try:
        return [entry | {"fieldsV1": _sent_fields(entry)} for entry in entries]
    except ValueError:
        return None


def _sent_fields(entry: Object) -> FieldSet:
    return {step: node for step, node in normalized(entry.get("fieldsV1")).items() if step != "."}


def listed(entries: Entries) -> list[Object]:
    """The wire form: appliers first, then from the oldest to the newest. An entry that owns nothing is dropped."""
    return sorted((entry for entry in entries.values() if entry["fieldsV1"]), key=_rank)


def _rank(entry: Object) -> tuple[str, ...]:
    time, name = entry.get("time") or "", entry.get("manager", "")
    return entry["operation"], time, name, entry["apiVersion"], entry.get("subresource", "")


def cap_updaters(entries: Entries) -> None:
    """Fold the oldest updaters of each version into one entry, until few enough are left."""
    updaters = [owner for owner, entry in entries.items() if owner.operation == UPDATE and entry["fieldsV1"]]
    excess = len(updaters) - MOST_UPDATERS
    if excess <= 0:
        return
    folds: dict[str, list[Owner]] = {}
    for owner in sorted(updaters, key=lambda owner: _rank(entries[owner])):
        fold = folds.setdefault(owner.api_version, [])
        excess -= bool(fold)
        fold.append(owner)
        if not excess:
            break
    for version, fold in folds.items():
        if len(fold) > 1:
            ancient = Owner(UPDATE, "ancient-changes", version, "")
            manager = Manager(ancient.name, version, "", entries[fold[-1]].get("time") or "")
            sets = [entries.pop(owner)["fieldsV1"] for owner in {*fold, ancient} if owner in entries]
            entries[ancient] = entry_for(manager, UPDATE, union_of(sets))


def union_of(sets: list[FieldSet]) -> FieldSet:
    """Joins halves, so that many small sets do not each copy one large one."""
    if len(sets) <= 1:
        return sets[0] if sets else {}
    half = len(sets) // 2
    return union(union_of(sets[:half]), union_of(sets[half:]))


validate_managed_fields = checks.each(
    checks.fields(
        manager=(checks.max_length(128), checks.must(str.isprintable, "must hold only printable characters")),
        subresource=checks.max_length(256),
    )
)
"""All that can be wrong with entries that `readable_entries` let through."""
