"""Removes the instances of a definition that is being deleted, and then lets it go."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from kubette.api.conditions import set_condition
from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS, ResourceId
from kubette.api.objects import Key, Object, finalizers_of, is_terminating, uid_of
from kubette.api.request import Request
from kubette.api.status import NotFound
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.kinds.custom.definitions.resource import CLEANUP_FINALIZER
from kubette.kinds.custom.serving import Serving
from kubette.kinds.dependencies import Dependencies
from kubette.registry.deletes import delete
from kubette.registry.pipeline import until_fresh
from kubette.registry.resource import Resource
from kubette.store.contract import Change

if TYPE_CHECKING:
    from kubette.kinds.custom.instances.versions import Versions


class Cleanup(Reconciler):
    """It works on the store, past admission: a definition may serve no version at all, or its webhooks be gone."""

    name = "crd-finalizer"

    def __init__(self, dependencies: Dependencies, serving: Serving) -> None:
        super().__init__(dependencies.context)
        self._storage, self._serving = dependencies.storage, serving
        self._definitions = self.informers[CUSTOM_RESOURCE_DEFINITIONS]
        self._followed: set[Key] = set()
        self._swept: dict[Key, str] = {}
        """The UIDs of the definitions whose instances have all been told to go."""

    def triggers(self) -> Iterable[Trigger]:
        return (own(CUSTOM_RESOURCE_DEFINITIONS, when=lambda _, new: is_terminating(new)),)

    async def reconcile(self, key: Key) -> None:
        definition = self._definitions.get(key)
        if not definition or not is_terminating(definition) or CLEANUP_FINALIZER not in finalizers_of(definition):
            self._swept.pop(key, None)
            return
        if versions := self._serving.versions_of(key.name):
            progress = "CustomResource deletion is in progress"
            if self._swept.get(key) != uid_of(definition):
                definition = await self._report(definition, True, "InstanceDeletionInProgress", progress)
                await self._sweep(key, versions)
                self._swept[key] = uid_of(definition)
            if (await self._storage.store.scan(versions.stored_as, limit=1)).records:
                return
            definition = await self._report(definition, False, "InstanceDeletionCompleted", "removed all instances")
        else:
            definition = await self._report(definition, False, "NeverEstablished", "resource was never established")
        kept = [name for name in finalizers_of(definition) if name != CLEANUP_FINALIZER]
        released = definition | {"metadata": definition["metadata"] | {"finalizers": kept}}
        await self.client.update(CUSTOM_RESOURCE_DEFINITIONS, released, "status")

    async def _report(self, definition: Object, terminating: bool, reason: str, message: str) -> Object:
        status = dict(definition["status"])
        set_condition(status, "Terminating", terminating, self.clock.now(), reason, message)
        return await self.client.update_status(CUSTOM_RESOURCE_DEFINITIONS, definition, status)

    async def _sweep(self, key: Key, versions: "Versions") -> None:
        from kubette.kinds.custom.instances.versions import OwnVersionView

        store, form = self._storage.store, versions.storage
        if key not in self._followed:
            self._followed.add(key)
            store.subscribe(versions.stored_as, partial(self._instance_changed, key))
        resource_id = ResourceId.of(form.api_version, key.name.partition(".")[0])
        resource = Resource(resource_id, form.kind, conversion=OwnVersionView(versions))
        for record in (await store.scan(versions.stored_as)).records:
            request = Request("delete", resource_id, *record.key, body={})
            with suppress(NotFound):
                await until_fresh(partial(delete, self._storage, None, request, resource))
            await asyncio.sleep(0)

    def _instance_changed(self, key: Key, change: Change) -> None:
        if key in self._swept:
            if change.previous is None:
                del self._swept[key]
            self.queue.add(key)
