"""Spreads endpoints over EndpointSlices, so that a change rewrites few of them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeAlias

from kubette.api.ids import ENDPOINT_SLICES
from kubette.api.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubette.client.client import Client
from kubette.control.triggers import Trigger
from kubette.controllers.endpoints.backends import TRIGGER_TIME, Port

SERVICE_NAME = "kubernetes.io/service-name"
MANAGED_BY = "endpointslice.kubernetes.io/managed-by"


class Shape(NamedTuple):
    """What all endpoints of one slice share."""

    family: str
    ports: tuple[Port, ...]


Wanted: TypeAlias = Mapping[Shape, Sequence[Object]]
"""A shape without endpoints gets one empty slice."""


@dataclass(slots=True)
class Draft:
    shape: Shape
    endpoints: list[Object]
    stored: Object | None = None
    changed: bool = True


def by_manager(endpoint_slice: Object) -> list[tuple[str, Key]]:
    """For `Cache.index`: finds slices by their manager and Service."""
    labels = labels_of(endpoint_slice)
    return [(labels.get(MANAGED_BY, ""), Key(namespace_of(endpoint_slice), labels.get(SERVICE_NAME, "")))]


def slices_managed_by(manager: str) -> Trigger:
    return Trigger(ENDPOINT_SLICES, lambda obj: [key for name, key in by_manager(obj) if name == manager and key.name])


def _identity(endpoint: Object) -> Hashable:
    return (*endpoint["addresses"], dig(endpoint, "targetRef", "name"))


def _fits(endpoint_slice: Object, shape: Shape) -> bool:
    ports = map(Port.of, endpoint_slice.get("ports") or ())
    return bool(endpoint_slice["addressType"] == shape.family) and sorted(ports) == sorted(shape.ports)


def pack(shape: Shape, endpoints: Sequence[Object], stored: Iterable[Object], most: int) -> list[Draft]:
    """Endpoints stay where they are. New ones go first to the slices that have to be written anyway."""
    if not endpoints:
        kept = next(iter(stored), None)
        return [Draft(shape, [], kept, not kept or bool(kept["endpoints"]))]
    unplaced = {_identity(endpoint): endpoint for endpoint in endpoints}
    drafts = []
    for each in stored:
        before = each["endpoints"] or []
        if staying := [endpoint for old in before if (endpoint := unplaced.pop(_identity(old), None))]:
            drafts.append(Draft(shape, staying, each, staying != before))
    new = iter(unplaced.values())
    for draft in drafts:
        if draft.changed:
            draft.endpoints += islice(new, max(0, most - len(draft.endpoints)))
    while batch := list(islice(new, most)):
        roomy = [draft for draft in drafts if len(draft.endpoints) + len(batch) <= most]
        if fullest := max(roomy, key=lambda draft: len(draft.endpoints), default=None):
            fullest.endpoints += batch
            fullest.changed = True
        else:
            drafts.append(Draft(shape, batch))
    return drafts


class SliceWriter(NamedTuple):
    client: Client
    manager: str
    most: int
    """Endpoints per slice."""

    async def write(
        self, owner: Object, stored: Sequence[Object], wanted: Wanted, labels: Mapping[str, str], notes: Object
    ) -> None:
        """Make the owner's slices hold the wanted endpoints, with these labels and annotations."""
        labels = {**labels, SERVICE_NAME: name_of(owner), MANAGED_BY: self.manager}
        live = [each for each in stored if not is_terminating(each)]
        own = [each for each in live if dig(controller_of(each), "uid") == uid_of(owner)]
        drafts = [
            draft
            for shape, endpoints in wanted.items()
            for draft in pack(shape, endpoints, [each for each in own if _fits(each, shape)], self.most)
        ]
        _recycle(drafts, own)
        for draft in drafts:
            if draft.stored is None:
                if not is_terminating(owner):
                    await self.client.create(ENDPOINT_SLICES, _slice(draft, _new_metadata(owner), labels, notes))
            elif draft.changed or labels_of(draft.stored) != labels or _lacks(draft.stored, notes):
                await self.client.update(ENDPOINT_SLICES, _slice(draft, draft.stored["metadata"], labels, notes))
        await self.delete(_unused(live, drafts))

    async def delete(self, slices: Iterable[Object]) -> None:
        for each in slices:
            await self.client.delete(ENDPOINT_SLICES, key_of(each), uid=uid_of(each))


def _unused(slices: Sequence[Object], drafts: Sequence[Draft]) -> list[Object]:
    used = {name_of(draft.stored) for draft in drafts if draft.stored}
    return [each for each in slices if name_of(each) not in used]


def _recycle(drafts: Sequence[Draft], slices: Sequence[Object]) -> None:
    """One update does for a deletion and a creation, where the address type allows."""
    for spare in _unused(slices, drafts):
        if new := next((one for one in drafts if not one.stored and one.shape.family == spare["addressType"]), None):
            new.stored = spare


def _lacks(endpoint_slice: Object, notes: Object) -> bool:
    """The trigger time is no reason for a write."""
    return any(annotations_of(endpoint_slice).get(key) != notes[key] for key in notes.keys() - {TRIGGER_TIME})


def _new_metadata(owner: Object) -> Object:
    return {
        "generateName": f"{name_of(owner)}-",
        "namespace": namespace_of(owner),
        "ownerReferences": [controller_reference(owner)],
    }


def _slice(draft: Draft, metadata: Object, labels: Mapping[str, str], notes: Object) -> Object:
    return {
        "metadata": metadata | {"labels": labels, "annotations": metadata.get("annotations", {}) | notes},
        "addressType": draft.shape.family,
        "ports": [port.written() for port in draft.shape.ports] or None,
        "endpoints": draft.endpoints or None,
    }
