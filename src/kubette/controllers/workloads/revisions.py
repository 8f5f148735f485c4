"""The ControllerRevisions in which StatefulSets and DaemonSets keep the history of their pod template."""

from collections.abc import Container, Sequence

import msgspec

from kubette.api.ids import CONTROLLER_REVISIONS, ResourceId
from kubette.api.objects import (
    Object,
    annotations_of,
    controller_reference,
    dig,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubette.api.status import AlreadyExists
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import by_controller
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.templates import hashed_name, template_hash

REVISION_LABEL = "controller-revision-hash"


def template_of(revision: Object) -> Object:
    template = dig(revision, "data", "spec", "template", default={})
    return {name: value for name, value in template.items() if name != "$patch"}


def new_revision(owner: Object, number: int, hash_label: str) -> Object:
    template = owner["spec"]["template"]
    digest = template_hash(template, owner["status"].get("collisionCount", 0))
    # `kubectl rollout undo` sends this patch, after comparing its bytes with a sorted one of its own.
    patch = msgspec.json.encode({"spec": {"template": template | {"$patch": "replace"}}}, order="sorted")
    meta = {
        "name": hashed_name(owner, digest),
        "namespace": namespace_of(owner),
        "labels": template["metadata"].get("labels", {}) | {hash_label: digest},
        "annotations": annotations_of(owner),
        "ownerReferences": [controller_reference(owner)],
    }
    return {"metadata": meta, "data": msgspec.json.decode(patch), "revision": number}


class Revisions:
    def __init__(self, controller: Reconciler, owners: ResourceId, kind: str, hash_label: str) -> None:
        self._client, self._owners, self._hash_label = controller.client, owners, hash_label
        self._dependents = Dependents(controller, owners, kind, CONTROLLER_REVISIONS)
        self.trigger = self._dependents.trigger()

    async def history(self, owner: Object) -> list[Object]:
        """The owner's revisions in order. The last is that of its present template, made or renumbered if need be."""
        found = [self._dependents.cache[key] for key in await self._dependents.claim(owner)]
        found.sort(key=lambda revision: (revision["revision"], name_of(revision)))
        latest = next((each for each in reversed(found) if template_of(each) == owner["spec"]["template"]), None)
        earlier = [each for each in found if each is not latest]
        number = earlier[-1]["revision"] + 1 if earlier else 1
        if latest is None:
            latest = await self._create(owner, number)
        elif latest["revision"] < number:
            latest = await self._client.update(CONTROLLER_REVISIONS, latest | {"revision": number})
        return [*earlier, latest]

    async def prune(self, owner: Object, history: Sequence[Object], in_use: Container[str]) -> None:
        """Delete the oldest revisions beyond the owner's limit, which does not count those that are in use."""
        limit = owner["spec"]["revisionHistoryLimit"]
        unused = [each for each in history[:-1] if name_of(each) not in in_use]
        for revision in unused[: max(len(unused) - limit, 0)] if limit >= 0 else ():
            await self._client.delete(CONTROLLER_REVISIONS, key_of(revision), uid=uid_of(revision))

    async def _create(self, owner: Object, number: int) -> Object:
        wanted = new_revision(owner, number, self._hash_label)
        try:
            return await self._client.create(CONTROLLER_REVISIONS, wanted)
        except AlreadyExists:
            holder = await self._client.get(CONTROLLER_REVISIONS, key_of(wanted))
            if by_controller(holder) in ((), (uid_of(owner),)) and holder["data"] == wanted["data"]:
                return holder
            status = owner["status"] | {"collisionCount": owner["status"].get("collisionCount", 0) + 1}
            await self._client.update_status(self._owners, owner, status)
            raise
