"""The store as a resource sees it: in its own version, and with the API's errors."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kubette.api.objects import Key, Object, key_of
from kubette.api.replies import Document
from kubette.api.status import ApiError, InternalError, NotFound, RequestEntityTooLarge, ServiceUnavailable, Timeout
from kubette.base.clock import Clock
from kubette.registry.resource import Resource
from kubette.store.contract import Record, Stale, Store, TooLarge, Unavailable, Uncertain


@dataclass(frozen=True)
class Storage:
    store: Store
    clock: Clock
    gates: frozenset[str]
    random: random.Random
    """The source of UIDs, generated names and allocations."""

    async def find(self, resource: Resource, key: Key) -> Document | None:
        record = await self.store.get(resource.stored_as, key)
        return record and await self._presented(resource, record) if resource.conversion else record

    async def get(self, resource: Resource, key: Key) -> Document:
        if not (document := await self.find(resource, key)):
            raise NotFound.of(resource.id, key.name)
        return document

    async def present(self, resource: Resource, records: Sequence[Document]) -> Sequence[Document]:
        """Stored objects in the resource's version."""
        if not resource.conversion:
            return records
        presented = list(records)
        if pending := [index for index, record in enumerate(records) if not resource.needs_no_conversion(record)]:
            objects = await resource.conversion.from_stored([records[index].decode() for index in pending])
            for index, obj in zip(pending, objects, strict=True):
                presented[index] = Document.of(_type_first(obj), records[index].revision)
        return presented

    async def selectable(self, resource: Resource, records: Sequence[Record]) -> list[Record]:
        """The same as `present`, but such that selectors can read them."""
        presented = await self.present(resource, records)
        return [each if isinstance(each, Record) else Record(each.key, each.revision, each.data) for each in presented]

    async def is_outdated(self, resource: Resource, key: Key) -> bool:
        record = await self.store.get(resource.stored_as, key) if resource.conversion else None
        return record is not None and resource.is_outdated(record)

    async def save(self, resource: Resource, obj: Object, expected: int) -> Document:
        """Raises Stale if the object is no longer at the `expected` revision."""
        if not resource.conversion:
            return await self._swap(resource, key_of(obj), expected, _type_first(obj))
        stored = _type_first(await resource.conversion.to_stored(obj))
        return await self._presented(resource, await self._swap(resource, key_of(obj), expected, stored))

    async def remove(self, resource: Resource, key: Key, expected: int) -> Document:
        return await self._presented(resource, await self._swap(resource, key, expected, None))

    async def modify(self, resource: Resource, key: Key, change: Callable[[Object], None]) -> Document:
        """Change an object in place, past admission and validation: for the server's own actions."""
        while True:
            current = await self.get(resource, key)
            change(obj := current.decode())
            if obj == current.decode():
                return current
            try:
                return await self.save(resource, obj, current.revision)
            except Stale:
                continue

    async def _presented(self, resource: Resource, record: Record) -> Document:
        return (await self.present(resource, [record]))[0]

    async def _swap(self, resource: Resource, key: Key, expected: int, obj: Object | None) -> Record:
        try:
            return await self.store.swap(resource.stored_as, key, expected, obj)
        except Unavailable as error:
            raise write_failure(error) from None


async def catch_up(store: Store) -> None:
    try:
        await store.catch_up()
    except Unavailable as error:
        raise ServiceUnavailable(str(error)) from None


def write_failure(error: Unavailable) -> ApiError:
    if isinstance(error, Uncertain):
        # Without a time to retry after, since that would make clients send the write again by themselves.
        return Timeout(f"Timeout: {error}")
    return RequestEntityTooLarge(str(error)) if isinstance(error, TooLarge) else InternalError.of(str(error))


def _type_first(obj: Object) -> Object:
    """The items of a list have no kind or apiVersion. With those in front, a list can slice them off."""
    return {"kind": None, "apiVersion": None, "metadata": None, **obj}
