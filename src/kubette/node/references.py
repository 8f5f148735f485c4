"""Reads the ConfigMaps and Secrets that pods name. A node may watch them only one by one."""

import asyncio
import base64
from collections.abc import Callable
from typing import NamedTuple

from kubette.api.ids import SECRETS, ResourceId
from kubette.api.objects import Key, Object, dig
from kubette.control.cache import Cache
from kubette.control.informers import Informer
from kubette.control.reconciler import Context


class ConfigError(Exception):
    """A pod asks for something that is not there or cannot be. The message is fit for its status."""


class NotYet(ConfigError):
    """What is missing is on its way, so it is worth a warning only if it takes long."""


def data_of(resource: ResourceId, obj: Object) -> dict[str, bytes]:
    """All the entries of a ConfigMap or Secret."""
    texts, encoded = (None, obj.get("data")) if resource == SECRETS else (obj.get("data"), obj.get("binaryData"))
    decoded = {key: base64.b64decode(value or "") for key, value in (encoded or {}).items()}
    return {key: text.encode() for key, text in (texts or {}).items()} | decoded


class _Watched(NamedTuple):
    informer: Informer
    task: asyncio.Task[None]
    seen: dict[Callable[[], None], str]
    """The version that each reader last got."""


class References:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._watched: dict[tuple[ResourceId, Key], _Watched] = {}

    async def find(self, resource: ResourceId, key: Key, changed: Callable[[], None], *, follow: bool) -> Object | None:
        """With `follow`, or if the object is missing, `changed` is called on each change until `release`."""
        watched = self._watched.get((resource, key))
        if not (watched and (obj := watched.informer.cache.get(key))):
            obj = await self._context.client.find(resource, key)
        if follow or obj is None:
            watched = self._watched.get((resource, key)) or self._watch(resource, key)
            watched.seen[changed] = _version(obj)
        return obj

    def release(self, changed: Callable[[], None]) -> None:
        for name, watched in list(self._watched.items()):
            watched.seen.pop(changed, None)
            if not watched.seen:
                self._watched.pop(name).task.cancel()

    def _watch(self, resource: ResourceId, key: Key) -> _Watched:
        client, clock, tasks = self._context.client, self._context.clock, self._context.tasks
        informer = Informer(client, clock, Cache(), resource, key.namespace, f"metadata.name={key.name}")
        watched = _Watched(informer, tasks.spawn(informer.run(), f"informer of {resource} {key}"), {})

        def tell(_: Object | None, new: Object | None) -> None:
            for changed, version in list(watched.seen.items()):
                if version != _version(new):
                    changed()

        informer.cache.observe(tell)
        self._watched[resource, key] = watched
        return watched


def _version(obj: Object | None) -> str:
    return str(dig(obj, "metadata", "resourceVersion", default=""))
