"""The entries of metadata.managedFields: who they name, which are valid, and their order."""

from typing import Any, NamedTuple, TypeAlias

from kubette.api.fields import Field
from kubette.api.objects import Object, dig, put
from kubette.schema.ownership.fieldset import FieldSet, normalized, union

APPLY, UPDATE = "Apply", "Update"
MOST_UPDATERS = 10
_MOST_NAME_BYTES = 128
_MOST_SUBRESOURCE_BYTES = 256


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


def sent_entries(entries: list[Any]) -> Entries:
    """The entries that a client sent, or none if any of them cannot be read."""
    for entry in entries:
        if not entry or entry.get("operation") not in (APPLY, UPDATE) or not entry.get("apiVersion"):
            return {}
        if entry.get("fieldsType") != "FieldsV1":
            return {}
    try:
        return by_owner([entry | {"fieldsV1": _sent_fields(entry)} for entry in entries])
    except ValueError:
        return {}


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


def validate_managed_fields(field: Field) -> None:
    for entry in field:
        if entry["operation"].value not in (APPLY, UPDATE):
            entry["operation"].invalid("must be `Apply` or `Update`")
        if entry["fieldsType"] and entry["fieldsType"].value != "FieldsV1":
            entry["fieldsType"].invalid("must be `FieldsV1`")
        name = entry["manager"].value or ""
        if len(name.encode()) > _MOST_NAME_BYTES:
            entry["manager"].too_long(_MOST_NAME_BYTES)
        if not name.isprintable():
            entry["manager"].invalid("must hold only printable characters")
        if len((entry["subresource"].value or "").encode()) > _MOST_SUBRESOURCE_BYTES:
            entry["subresource"].too_long(_MOST_SUBRESOURCE_BYTES)
