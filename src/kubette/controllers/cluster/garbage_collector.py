"""Deletes objects whose owners are gone, and carries out foreground and orphaning deletions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

from kubette.api.objects import Key, Object, finalizers_of, owners_of, uid_of
from kubette.api.status import Conflict, NotFound
from kubette.control.discovery import Kind
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.controllers.cluster.ownership_graph import FOREGROUND, ORPHAN, Graph, Vertex

_POLICIES: dict[str, Literal["Orphan", "Foreground"]] = {ORPHAN: "Orphan", FOREGROUND: "Foreground"}


class GarbageCollector(Reconciler):
    """Its keys hold a UID as their name."""

    name = "garbage-collector-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._graph = Graph()
        self._of_unknown_kinds: set[str] = set()
        """Objects with an owner of a kind that is not served."""

    def triggers(self) -> Iterable[Trigger]:
        self.discovery.observe(self._kind_changed, self.tasks)
        return ()

    def _kind_changed(self, kind: Kind, served: bool) -> None:
        if not served:
            self.informers.stop(kind.resource)
        elif kind.collectable and kind.resource.plural != "events":
            self.informers.informer(kind.resource, needed=False).cache.observe(partial(self._object_changed, kind))
            while self._of_unknown_kinds:
                self._look_at(self._of_unknown_kinds.pop())

    def _look_at(self, uid: str) -> None:
        self.queue.add(Key("", uid))

    def _object_changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        graph = self._graph
        before, after = (Vertex.of(kind, obj) if obj else None for obj in (old, new))
        if before == after:
            return
        concerned: list[Vertex] = []
        if before:
            graph.remove(before.uid)
            owners = (graph.vertices.get(owner["uid"]) for owner in before.owners)
            concerned += [owner for owner in owners if owner and owner.awaits_dependents]
            if not after or after.uid != before.uid:
                concerned += graph.dependents(before.uid)
        if after:
            graph.add(after)
            if (after.terminating and after.policy) or not all(self._is_solid(after, each) for each in after.owners):
                concerned.append(after)
            if after.awaits_dependents:
                concerned += graph.dependents(after.uid)
        for vertex in concerned:
            self._look_at(vertex.uid)

    def _is_solid(self, vertex: Vertex, reference: Object) -> bool:
        """Whether the caches show this owner, and it is not waiting for its dependents to go."""
        owner = self._graph.vertices.get(reference["uid"])
        if owner is None or (owner.kind.name, owner.key.name) != (reference["kind"], reference["name"]):
            return False
        return owner.key.namespace in ("", vertex.key.namespace) and not owner.awaits_dependents

    async def reconcile(self, key: Key) -> None:
        vertex = self._graph.vertices.get(key.name)
        if vertex is None:
            return
        if not vertex.terminating:
            await self._collect(vertex)
        elif vertex.policy == ORPHAN:
            for dependent in self._graph.dependents(vertex.uid):
                await self._disown(dependent, {vertex.uid})
            await self._finish(vertex)
        elif vertex.policy == FOREGROUND:
            if not self._graph.is_blocked(vertex.uid):
                await self._finish(vertex)
            elif self._waits_for_itself(vertex):
                await self._unblock_owners(vertex)

    async def _collect(self, cached: Vertex) -> None:
        # A deletion cannot be undone, so it rests on what the store holds and not on caches.
        obj = await self.client.find(cached.kind.resource, cached.key)
        if obj is None or uid_of(obj) != cached.uid or (vertex := Vertex.of(cached.kind, obj)).terminating:
            return
        gone, waiting = set(), set()
        for reference in vertex.owners:
            kind = self.discovery.find(reference["apiVersion"], reference["kind"])
            if kind is None:
                self._of_unknown_kinds.add(vertex.uid)
                return
            if kind.namespaced and not vertex.kind.namespaced:
                why = f'ownerRef [{reference["kind"]} {reference["name"]}] does not exist in namespace ""'
                self.events.warning(obj, "OwnerRefInvalidNamespace", why)
                return
            namespace = vertex.key.namespace if kind.namespaced else ""
            owner = await self.client.find(kind.resource, Key(namespace, reference["name"]))
            if owner is None or uid_of(owner) != reference["uid"]:
                gone.add(reference["uid"])
            elif Vertex.of(kind, owner).awaits_dependents:
                waiting.add(reference["uid"])
        if not gone and not waiting:
            return
        if {reference["uid"] for reference in vertex.owners} - gone - waiting:
            await self._disown(vertex, gone | waiting)
            return
        passes_on_the_wait = waiting and self._graph.dependents(vertex.uid)
        policy = "Foreground" if passes_on_the_wait else _POLICIES.get(vertex.policy)
        await self.client.delete(vertex.kind.resource, vertex.key, uid=vertex.uid, propagation=policy or "Background")

    def _waits_for_itself(self, vertex: Vertex) -> bool:
        """Whether it is part of a cycle of objects that each wait for the next to go."""
        seen, frontier = set(), [vertex]
        while frontier:
            current = frontier.pop()
            for reference in current.owners:
                owner = self._graph.vertices.get(reference["uid"])
                if owner and owner.awaits_dependents and current.blocks(owner.uid) and owner.uid not in seen:
                    seen.add(owner.uid)
                    frontier.append(owner)
        return vertex.uid in seen

    async def _unblock_owners(self, vertex: Vertex) -> None:
        def unblocked(obj: Object) -> Object:
            return {"ownerReferences": [owner | {"blockOwnerDeletion": False} for owner in owners_of(obj)]}

        await self._edit(vertex, unblocked)

    async def _disown(self, vertex: Vertex, uids: set[str]) -> None:
        await self._edit(vertex, lambda obj: {"ownerReferences": [o for o in owners_of(obj) if o["uid"] not in uids]})

    async def _finish(self, vertex: Vertex) -> None:
        await self._edit(vertex, lambda obj: {"finalizers": [f for f in finalizers_of(obj) if f != vertex.policy]})

    async def _edit(self, vertex: Vertex, metadata: Callable[[Object], Object]) -> None:
        """Patch the metadata of the object as it is now, if it is still there."""
        while (obj := await self.client.find(vertex.kind.resource, vertex.key)) and uid_of(obj) == vertex.uid:
            patch = {"metadata": metadata(obj) | {"resourceVersion": obj["metadata"]["resourceVersion"]}}
            with suppress(Conflict, NotFound):
                await self.client.patch(vertex.kind.resource, vertex.key, patch)
                return
