"""List, in pages that together are one ordered snapshot."""

import base64
from collections.abc import Sequence
from typing import Annotated

import msgspec

from kubette.api.objects import Key, Object, put
from kubette.api.replies import Document, Listing
from kubette.api.request import Request
from kubette.api.status import BadRequest, Expired
from kubette.registry.query import Query, asked_revision, require_reached, too_old
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.store.batches import Pace, batches
from kubette.store.contract import Compacted, Page, Record

# How many records to take at a time, in search of those that fill a page.
_STRIDE = 2000


class _Position(msgspec.Struct):
    """The content of a continue token. Revision 0 goes on from the newest state."""

    revision: Annotated[int, msgspec.Meta(ge=0)]
    after: Key | None

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


class _SnapshotExpired(Expired):
    def __init__(self, resume: _Position) -> None:
        super().__init__("The provided continue parameter is too old to display a consistent list result.")
        self._resume = resume

    def status(self) -> Object:
        return super().status() | {"metadata": {"continue": self._resume.token()}}


async def list_objects(storage: Storage, request: Request, resource: Resource) -> Listing:
    query, start = Query(request, resource), _start(request, storage.store.revision)
    # As upstream's cache does, "any version" is answered in one piece.
    whole = request.options.text("resourceVersion") == "0" and not start.after
    limit = 0 if whole else max(0, request.options.number("limit") or 0)
    try:
        page = await select(storage, resource, query, start.revision, start.after, limit)
    except Compacted as error:
        raise (_SnapshotExpired(_Position(0, start.after)) if start.after else too_old(start.revision, error)) from None
    metadata: Object = {"resourceVersion": str(page.revision)}
    if page.remaining:
        metadata["continue"] = _Position(page.revision, page.records[-1].key).token()
        put(metadata, "remainingItemCount", 0 if query.filters else page.remaining)
    return Listing(resource.id.api_version, resource.kind, await _presented(storage, resource, page), metadata)


async def _presented(storage: Storage, resource: Resource, page: Page) -> Sequence[Document]:
    if not resource.conversion:
        return page.records
    documents: list[Document] = []
    pace = Pace()
    for batch in batches(page.records):
        await pace.step()
        documents += await storage.present(resource, batch)
    return documents


def _start(request: Request, newest: int) -> _Position:
    options, asked = request.options, asked_revision(request)
    if token := options.text("continue"):
        if asked:
            raise BadRequest("specifying resource version is not allowed when using continue")
        try:
            position = msgspec.json.decode(base64.urlsafe_b64decode(f"{token}==="), type=_Position)
        except (ValueError, msgspec.DecodeError) as error:
            raise BadRequest(f"invalid continue token: {error}") from None
        require_reached(position.revision, newest)
        return position
    require_reached(asked, newest)
    match = options.text("resourceVersionMatch")
    return _Position(asked if match == "Exact" or (not match and options.number("limit")) else 0, None)


async def select(
    storage: Storage, resource: Resource, query: Query, at: int = 0, after: Key | None = None, limit: int = 0
) -> Page:
    """The matching records. With a selector, `remaining` counts all that were not examined."""
    store = storage.store
    if query.only_key and not (at or after or query.reads_served_form):
        revision, record = store.revision, await store.get(resource.stored_as, query.only_key)
        return Page([record] if record and query.matches(record) else [], revision, 0)
    if not query.filters:
        return await store.scan(resource.stored_as, query.namespace, at=at, after=after, limit=limit)
    found: list[Record] = []
    pace, stride = Pace(), limit and _STRIDE
    while True:
        page = await store.scan(
            resource.stored_as, query.namespace, at=at, after=after, limit=stride, where=query.where
        )
        left = page.remaining + len(page.records)
        for batch in batches(page.records):
            await pace.step()
            seen = await storage.selectable(resource, batch) if query.reads_served_form else batch
            for index, record in enumerate(seen):
                if query.matches(record):
                    found.append(batch[index])
                    if len(found) == limit:
                        return Page(found, page.revision, left - index - 1)
            left -= len(batch)
        if not page.remaining:
            return Page(found, page.revision, 0)
        at, after = page.revision, page.records[-1].key
