"""The one way in: authorizes a request, and hands it to its verb."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial

from kubette.api.names import path_segment
from kubette.api.replies import Document, Listing, Reply, Single
from kubette.api.request import Request
from kubette.api.status import BadRequest, MethodNotAllowed, NotFound, ServiceUnavailable, Timeout
from kubette.base.tasks import Turns
from kubette.registry.catalog import Catalog
from kubette.registry.deletes import delete, with_delete_options
from kubette.registry.guards import Admission, Authorization
from kubette.registry.lists import list_objects
from kubette.registry.options import check_write_options, connect_options
from kubette.registry.proposal import decode_body
from kubette.registry.query import asked_revision, require_reached
from kubette.registry.resource import Action, Part, Resource, Scale, Write, connects
from kubette.registry.scale import scale_view, update_scale
from kubette.registry.storage import Storage, catch_up
from kubette.registry.watches import Watches
from kubette.registry.writes import Writes, match_address
from kubette.store.batches import batches
from kubette.store.contract import Stale

RETRY_SECONDS = 60
_BYTES_DELETED_AT_ONCE = 128 * 1024
_READS = ("get", "list", "watch")


class Pipeline:
    def __init__(self, catalog: Catalog, storage: Storage, authorization: Authorization, admission: Admission) -> None:
        self._catalog, self._storage = catalog, storage
        self._authorization, self._admission = authorization, admission
        self._writes = Writes(storage, admission, authorization)
        self._watches = Watches(storage)
        self._turns = Turns()
        catalog.on_change(self._watches.end)

    async def handle(self, request: Request) -> Reply:
        with self._storage.clock.busy("requests"):
            try:
                return await self._route(request)
            finally:
                for callback in request.afterwards:
                    callback()

    async def _route(self, request: Request) -> Reply:
        await self._authorization.require(request)
        if self._storage.store.shared:
            await self._catch_up(request)
        resource = self._catalog[request.resource]
        endpoint = _endpoint(request, resource)
        if resource.deprecation:
            request.warnings.append(resource.deprecation)
        if request.verb in ("create", "update", "patch") and not connects(endpoint):
            check_write_options(request)
        if isinstance(endpoint, Action):
            return await self._act(request, resource, endpoint)
        return await self._serve(request, resource, endpoint)

    async def _catch_up(self, request: Request) -> None:
        """With the writes of other servers. Only a read that names a version can do without."""
        options = request.options
        if request.verb not in _READS or not options.text("resourceVersion") or options.text("continue"):
            await catch_up(self._storage.store)
        elif request.verb == "watch":
            # A watch on a server that is cut off would stay silent, and its client would never try another.
            if self._storage.store.failure and not request.in_process:
                await catch_up(self._storage.store)
            if options.flag("sendInitialEvents"):
                await self._reach(asked_revision(request))
        else:
            await self._reach(asked_revision(request))

    async def _reach(self, revision: int) -> None:
        if revision > self._storage.store.revision:
            with suppress(ServiceUnavailable):  # The verb then says that the version is too large.
                await catch_up(self._storage.store)

    async def _serve(self, request: Request, resource: Resource, endpoint: Part | Scale) -> Reply:
        match request.verb:
            case "get":
                require_reached(asked_revision(request), self._storage.store.revision)
                found = await self._storage.get(resource, request.key)
                return Single(
                    Document.of(scale_view(found.decode(), endpoint)) if isinstance(endpoint, Scale) else found
                )
            case "list":
                return await list_objects(self._storage, request, resource)
            case "watch":
                return await self._watches.open(request, resource)
            case "create":
                return await until_fresh(partial(self._writes.create, request, resource))
            case "delete":
                return await self._delete(with_delete_options(request), resource)
            case "deletecollection":
                return await self._delete_collection(with_delete_options(request), resource)
        turn = partial(self._turns.__getitem__, (resource.stored_as, request.key))
        if isinstance(endpoint, Scale):
            return await until_fresh(partial(update_scale, self._writes, request, resource, endpoint), turn)
        return await until_fresh(partial(self._writes.update, request, resource, endpoint), turn)

    async def _delete(self, request: Request, resource: Resource) -> Single:
        return await until_fresh(partial(delete, self._storage, self._admission, request, resource))

    async def _delete_collection(self, request: Request, resource: Resource) -> Listing:
        listing = await list_objects(self._storage, request, resource)
        # Several at a time, so that they share their commits.
        for batch in batches(listing.documents, most_bytes=_BYTES_DELETED_AT_ONCE):
            named = [replace(request, namespace=each.key.namespace, name=each.key.name) for each in batch]
            for end in await asyncio.gather(*(self._delete(each, resource) for each in named), return_exceptions=True):
                if isinstance(end, BaseException) and not isinstance(end, NotFound):
                    raise end
        return listing

    async def _act(self, request: Request, resource: Resource, action: Action) -> Reply:
        write = Write(
            "CREATE", request, resource, action.form, {}, None, self._storage.clock.now(), self._storage.gates
        )
        if action.connects:
            write.operation, write.obj = "CONNECT", connect_options(request, action.form)
        elif request.verb == "create":
            write.obj = decode_body(request, action.form)
            match_address(request, write.obj)
        if write.obj:
            await self._admission.mutate(write)
            await self._admission.validate(write)
        return await action.run(write)


async def until_fresh(
    attempt: Callable[[], Awaitable[Single]], turn: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
) -> Single:
    """Repeat a read-change-write until no other write comes in between.

    Those that have lost once wait for their `turn`, or each write would make all the others start again.
    """
    try:
        return await attempt()
    except Stale:
        give_up = time.monotonic() + RETRY_SECONDS
    async with turn():
        while time.monotonic() < give_up:
            with suppress(Stale):
                return await attempt()
    raise Timeout(f"Timeout: other writes kept changing the object for {RETRY_SECONDS} s", {"retryAfterSeconds": 1})


def _endpoint(request: Request, resource: Resource) -> Part | Scale | Action:
    endpoint = resource.subresource(request.subresource) or (None if request.subresource else resource.main_part)
    out_of_scope = bool(request.namespace) != resource.namespaced
    # The name of a list or watch only repeats its selector.
    name = "" if request.verb in ("list", "watch") else request.name
    if request.remainder and request.subresource != "proxy":
        raise NotFound.route()
    if endpoint is None or (out_of_scope and (name or request.namespace)):
        raise NotFound.route()
    # Where objects are never stored, no path names one.
    if request.name and not endpoint.name and endpoint.verbs == ("create",):
        raise NotFound.route()
    # Only reads span namespaces, and only a subresource is posted to by name.
    spans = out_of_scope and request.verb not in ("list", "watch")
    if request.verb not in endpoint.verbs or spans or (request.verb == "create" and request.name and not endpoint.name):
        raise MethodNotAllowed.route()
    if request.verb in ("get", "update", "patch", "delete") and not request.name:
        raise MethodNotAllowed.route()
    if problems := path_segment(name) + path_segment(request.namespace):
        raise BadRequest(f'Name parameter invalid: "{name or request.namespace}": {";".join(problems)}')
    return endpoint
