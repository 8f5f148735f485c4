"""Empties a namespace that is being deleted, then lets it go."""

from collections import Counter
from collections.abc import Iterable

from kubette.api.conditions import set_condition
from kubette.api.ids import NAMESPACES, PODS
from kubette.api.objects import Key, Object, dig, finalizers_of, is_terminating, namespace_of
from kubette.api.status import ApiError, NotFound
from kubette.base.clock import Instant
from kubette.control.decoding import metadata_only
from kubette.control.discovery import Kind
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own

_FINALIZER = "kubernetes"
# Each run lists all that remains.
_REST_PER_OBJECT = 500e-6
# Each condition, with its reason and message while all is well.
_CONDITIONS = {
    "NamespaceDeletionDiscoveryFailure": ("ResourcesDiscovered", "All resources successfully discovered"),
    "NamespaceDeletionGroupVersionParsingFailure": ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
    "NamespaceDeletionContentFailure": (
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
    ),
    "NamespaceContentRemaining": ("ContentRemoved", "All content successfully removed"),
    "NamespaceFinalizersRemaining": ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
}


class NamespaceController(Reconciler):
    name = "namespace-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._namespaces = self.informers[NAMESPACES]
        self._terminating = self._namespaces.view(is_terminating)
        self._awaited: set[Kind] = set()

    def triggers(self) -> Iterable[Trigger]:
        self.discovery.observe(self._kind_changed, self.tasks)
        return (own(NAMESPACES),)

    def _kind_changed(self, kind: Kind, served: bool) -> None:
        if not served:
            self._awaited.discard(kind)
            self.informers.stop(kind.resource)

    async def _await(self, kind: Kind, key: Key) -> None:
        """A kind is watched only once it has held up a namespace: most never do, and Events are many."""

        def its_namespace(obj: Object) -> Iterable[Key]:
            namespace = Key("", namespace_of(obj))
            return (namespace,) if self._terminating.get(namespace) else ()

        if kind not in self._awaited:
            self._awaited.add(kind)
            with self.informers.gradually():
                self.follow(Trigger(kind.resource, its_namespace, _differ_in_finalizers))
        elif self.informers.informer(kind.resource).synced:
            return
        # What went before the watch began is never seen going.
        await self.informers.informer(kind.resource).started()
        self.queue.add(key)

    async def reconcile(self, key: Key) -> None:
        namespace = self._namespaces.get(key)
        finalizers = dig(namespace, "spec", "finalizers", default=[])
        if namespace is None or not is_terminating(namespace) or _FINALIZER not in finalizers:
            return
        remaining: dict[Kind, list[Object]] = {}
        failures: list[ApiError] = []
        kinds = [kind for kind in self.discovery if kind.namespaced and kind.collectable]
        # Pods go first, so that none runs on after the policies that confine it.
        for kind in sorted(kinds, key=lambda kind: kind.resource != PODS):
            try:
                if left := await self._empty(kind, key.name):
                    remaining[kind] = left
                    await self._await(kind, key)
                    if kind.resource == PODS:
                        break
            except NotFound:
                continue
            except ApiError as error:
                failures.append(error)
        self.queue.rest(key, _REST_PER_OBJECT * sum(map(len, remaining.values())))
        status = _status(namespace["status"], remaining, failures, self.clock.now())
        namespace = await self.client.update_status(NAMESPACES, namespace, status)
        if failures:
            raise failures[0]
        if not remaining:
            spec = {"finalizers": [name for name in finalizers if name != _FINALIZER]}
            await self.client.update(NAMESPACES, namespace | {"spec": spec}, "finalize")

    async def _empty(self, kind: Kind, namespace: str) -> list[Object]:
        """Returns what is still there."""
        objects = await self._list(kind, namespace)
        if all(map(is_terminating, objects)):
            return objects
        await self.client.delete_collection(kind.resource, namespace)
        return await self._list(kind, namespace)

    async def _list(self, kind: Kind, namespace: str) -> list[Object]:
        return list(map(metadata_only, (await self.client.listing(kind.resource, namespace)).documents))


def _differ_in_finalizers(old: Object, new: Object) -> bool:
    return finalizers_of(old) != finalizers_of(new)


def _status(status: Object, remaining: dict[Kind, list[Object]], failures: list[ApiError], now: Instant) -> Object:
    problems = {}
    if failures:
        causes = ", ".join(sorted(map(str, failures)))
        message = f"Failed to delete all resource types, {len(failures)} remaining: {causes}"
        problems["NamespaceDeletionContentFailure"] = ("ContentDeletionFailed", message)
    if remaining:
        counts = sorted(
            f"{kind.resource.plural}.{kind.resource.group} has {len(objects)} resource instances"
            for kind, objects in remaining.items()
        )
        message = f"Some resources are remaining: {', '.join(counts)}"
        problems["NamespaceContentRemaining"] = ("SomeResourcesRemain", message)
    if held := Counter(name for objects in remaining.values() for obj in objects for name in finalizers_of(obj)):
        counts = sorted(f"{name} in {count} resource instances" for name, count in held.items())
        message = f"Some content in the namespace has finalizers remaining: {', '.join(counts)}"
        problems["NamespaceFinalizersRemaining"] = ("SomeFinalizersRemain", message)
    status = dict(status)
    for condition, all_is_well in _CONDITIONS.items():
        set_condition(status, condition, condition in problems, now, *problems.get(condition, all_is_well))
    return status
