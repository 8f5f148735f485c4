"""Finds what a budget or an autoscaler refers to: pods by any selector, and the scale of any kind."""

from collections.abc import Mapping
from contextlib import suppress

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object, labels_of, namespace_of
from kubette.api.selectors import Selector
from kubette.api.status import NotFound
from kubette.control.cache import Cache
from kubette.control.reconciler import Reconciler


def offered_labels(obj: Object) -> list[tuple[str, ...]]:
    """For `Cache.index`: an object's namespace, alone and with each of its labels."""
    return [(namespace_of(obj), *label) for label in ((), *labels_of(obj).items())]


def sought_labels(namespace: str, selector: Selector) -> list[tuple[str, ...]]:
    """What each object that the selector matches has among its `offered_labels`."""
    return [(namespace, *label) for label in selector.pinned().items() or ((),)]


def selected(cache: Cache, namespace: str, selector: Selector) -> list[Key]:
    """The index is built on first use, so a cluster that needs none pays nothing."""
    index = cache.index(offered_labels)
    labels: Mapping[Key, Mapping[str, str]] = cache.view(labels_of)
    rarest = min(sought_labels(namespace, selector), key=index.count)
    return [key for key in index.keys(rarest) if selector.matches(labels[key])]


async def read_scale(controller: Reconciler, namespace: str, reference: Object) -> tuple[ResourceId, Object]:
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
