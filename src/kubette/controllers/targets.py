"""Finds what a workload, a budget or an autoscaler refers to: objects by any selector, and the scale of any kind."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import msgspec

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object, controller_of, labels_of, namespace_of
from kubette.api.selectors import Selector
from kubette.api.status import NotFound
from kubette.control.cache import Cache
from kubette.control.derived import shared_labels
from kubette.control.reconciler import Reconciler


class _Labelled(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    labels: Mapping[str, str]


def _labelled(key: Key, obj: Object) -> _Labelled:
    return _Labelled(key.namespace, shared_labels(obj))


def _orphan(key: Key, obj: Object) -> _Labelled | None:
    return None if controller_of(obj) else _labelled(key, obj)


def _offered(obj: _Labelled) -> list[tuple[str, ...]]:
    """An object's namespace, alone and with each of its labels."""
    return [(obj.namespace, *label) for label in ((), *obj.labels.items())]


def _sought(namespace: str, selector: Selector) -> list[tuple[str, ...]]:
    """What each object that the selector matches has among what it offers."""
    return [(namespace, *label) for label in selector.pinned().items() or ((),)]


class ByLabels:
    """Finds the objects that a selector matches: among all, or among those without a controller."""

    def __init__(self, cache: Cache, *, orphans: bool = False) -> None:
        self._objects = cache.select(_orphan if orphans else _labelled)
        self._index = self._objects.index(_offered)

    def matching(self, namespace: str, selector: Selector) -> list[Key]:
        rarest = min(_sought(namespace, selector), key=self._index.count)
        return [key for key in self._index.keys(rarest) if selector.matches(self._objects[key].labels)]


class BySelector:
    """Finds the objects whose selector matches another."""

    def __init__(self, cache: Cache, selector_of: Callable[[Object], Selector]) -> None:
        self.selectors = cache.view(selector_of)
        self._index = cache.index(lambda obj: _sought(namespace_of(obj), selector_of(obj))[:1])

    def selecting(self, obj: Object) -> Iterable[Key]:
        labels = labels_of(obj)
        seekers = (key for offer in _offered(_Labelled(namespace_of(obj), labels)) for key in self._index.keys(offer))
        return [key for key in seekers if self.selectors[key].matches(labels)]


async def read_scale(controller: Reconciler, namespace: str, reference: Mapping[str, str]) -> tuple[ResourceId, Object]:
    """At the version that the reference names or, if that has no scale, at the one that its group prefers."""
    api_version, key = reference.get("apiVersion", ""), Key(namespace, reference["name"])
    group, _, version = api_version.rpartition("/")
    if (kind := controller.discovery.find(api_version, reference["kind"])) is None:
        raise NotFound(f'no matches for kind "{reference["kind"]}" in group "{group}"')
    if version not in ("", kind.resource.version):
        with suppress(NotFound):
            named = kind.resource._replace(version=version)
            return named, await controller.client.get(named, key, "scale")
    return kind.resource, await controller.client.get(kind.resource, key, "scale")
