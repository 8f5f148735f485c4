"""Stores the objects that every cluster has."""

import asyncio
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress

from kubette.api.objects import Object, key_of, put
from kubette.api.timestamps import format_time
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.schema import ownership
from kubette.store.contract import Stale


async def seed(
    storage: Storage,
    objects: Iterable[tuple[Resource, Object]],
    manager: str,
    mend: Callable[[Object, Object], Object] = lambda stored, _: stored,
) -> None:
    """Past the pipeline, and all at once so that they share one commit: every start waits for this.

    `mend` is given an object that is there already, and the wanted one.
    """
    owners: dict[object, list[Object]] = {}
    now = format_time(storage.clock.now())

    async def store(resource: Resource, wanted: Object) -> None:
        found = await storage.find(resource, key_of(wanted))
        old = found.decode() if found else None
        if old is None:
            uid = str(uuid.UUID(int=storage.random.getrandbits(128), version=4))
            meta = wanted["metadata"] | {"uid": uid, "creationTimestamp": now}
            new: Object = {"apiVersion": resource.id.api_version, "kind": resource.kind} | wanted | {"metadata": meta}
        elif (new := mend(old, wanted)) == old:
            return
        # New objects that set the same fields have the same managedFields, which are slow to work out.
        shape = found or (resource, *new["metadata"].get("labels", ()), _fields_of(new))
        if shape not in owners:
            owner = ownership.Manager(manager, resource.id.api_version, "", now)
            owners[shape] = ownership.track_update(old, new, resource.form.schema, owner, ())
        put(new["metadata"], "managedFields", owners[shape])
        # Another API server on the same store may be doing the same.
        with suppress(Stale):
            await storage.save(resource, new, found.revision if found else 0)

    await asyncio.gather(*(store(*each) for each in objects))


def _fields_of(obj: Object) -> tuple[object, ...]:
    inner = {name: value for name, value in obj.items() if value and name not in ("metadata", "roleRef")}
    return tuple((name, _fields_of(value)) if isinstance(value, dict) else name for name, value in inner.items())
