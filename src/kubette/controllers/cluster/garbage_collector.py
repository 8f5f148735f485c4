"""Deletes objects whose owners are gone, and carries out foreground and orphaning deletions."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

from kubette.api.objects import Key, Object, finalizers_of, owners_of, uid_of
from kubette.api.status import Conflict, NotFound
from kubette.control.cache import Cache
from kubette.control.discovery import Kind
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.controllers.cluster.ownership_graph import FOREGROUND, ORPHAN, Graph, Place, Vertex, ownership_of

_POLICIES: dict[str, Literal["Orphan", "Foreground"]] = {ORPHAN: "Orphan", FOREGROUND: "Foreground"}


def _name_of(kind: Kind) -> str:
    return f"{kind.name}.{kind.resource.group}"


class GarbageCollector(Reconciler):
    """Its keys are places: an object's kind is written before its name."""

    name = "garbage-collector-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._graph = Graph()
        self._caches: dict[str, tuple[Kind, Cache]] = {}
        self._of_unknown_kinds: dict[Place, None] = {}
        """Objects with an owner of a kind that is not served."""

    def triggers(self) -> Iterable[Trigger]:
        self.discovery.observe(self._kind_changed, self.tasks)
        return ()

    def _kind_changed(self, kind: Kind, served: bool) -> None:
        name = _name_of(kind)
        if not served:
            self.informers.stop(kind.resource)
            self._caches.pop(name, None)
        elif kind.collectable and kind.resource.plural != "events":
            cache = self.informers.informer(kind.resource, needed=False).cache
            self._caches[name] = kind, cache
            cache.maintain(partial(self._object_changed, kind, name))
            self._look_at(self._of_unknown_kinds)
            self._of_unknown_kinds.clear()

    def _look_at(self, places: Iterable[Place]) -> None:
        for kind_name, key in places:
            self.queue.add(Key(key.namespace, f"{kind_name}/{key.name}"))

    def _cached(self, kind_name: str, key: Key) -> Vertex | None:
        kind, cache = self._caches.get(kind_name, (None, None))
        return Vertex.of(kind, obj) if kind and cache and (obj := cache.get(key)) else None

    def _owner(self, vertex: Vertex, reference: Object) -> Vertex | None:
        """As the caches show it."""
        if (kind := self.discovery.find(reference["apiVersion"], reference["kind"])) is None:
            return None
        owner = self._cached(_name_of(kind), Key(vertex.key.namespace if kind.namespaced else "", reference["name"]))
        return owner if owner and owner.uid == reference["uid"] else None

    def _object_changed(self, kind: Kind, name: str, key: Key, old: Object | None, new: Object | None) -> None:
        if old and new and ownership_of(old) == ownership_of(new):
            return
        graph, place = self._graph, (name, key)
        if old:
            before = Vertex.of(kind, old)
            graph.remove(place, before)
            self._look_at(graph.waiting[each["uid"]] for each in before.owners if each["uid"] in graph.waiting)
            if not new or uid_of(new) != before.uid:
                self._of_unknown_kinds.pop(place, None)
                self._look_at(graph.dependents(before.uid))
        if new and ("ownerReferences" in new["metadata"] or "deletionTimestamp" in new["metadata"]):
            after = Vertex.of(kind, new)
            graph.add(place, after)
            if (after.terminating and after.policy) or not all(self._is_solid(after, each) for each in after.owners):
                self._look_at([place])
            if after.awaits_dependents:
                self._look_at(graph.dependents(after.uid))

    def _is_solid(self, vertex: Vertex, reference: Object) -> bool:
        """Whether the caches show this owner, and it is not waiting for its dependents to go."""
        return (owner := self._owner(vertex, reference)) is not None and not owner.awaits_dependents

    async def reconcile(self, key: Key) -> None:
        kind_name, _, name = key.name.partition("/")
        if (vertex := self._cached(kind_name, Key(key.namespace, name))) is None:
            return
        if not vertex.terminating:
            # At a start, objects are listed before their owners.
            if not all(self._is_solid(vertex, each) for each in vertex.owners):
                await self._collect(vertex)
        elif vertex.policy == ORPHAN:
            for place in self._graph.dependents(vertex.uid):
                if dependent := self._cached(*place):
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
                self._of_unknown_kinds[_name_of(vertex.kind), vertex.key] = None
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
                owner = self._owner(current, reference)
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
