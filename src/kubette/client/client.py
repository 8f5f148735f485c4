"""The client that every component uses, whichever transport carries its requests."""

from typing import Any, Literal, cast

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object, dig, key_of, namespace_of, put
from kubette.api.replies import Handler, Listing, Single, Watch
from kubette.api.request import APPLY_PATCH, MERGE_PATCH, Options, Request, User
from kubette.api.status import NotFound
from kubette.client.journal import Written, note


def in_process(pipeline: Handler, user: User, agent: str) -> "Client":
    """A client whose requests go through the whole pipeline as `user`, with no HTTP in between."""

    def transport(request: Request) -> Any:
        request.user, request.agent, request.in_process = user, agent, True
        return pipeline(request)

    return Client(transport)


class Client:
    """Failures are raised as the errors of `kubette.api.status`. What it returns belongs to the caller."""

    def __init__(self, transport: Handler) -> None:
        self.send = transport

    async def get(self, resource: ResourceId, key: Key, subresource: str = "") -> Object:
        reply = await self.send(Request("get", resource, *key, subresource))
        assert isinstance(reply, Single)
        return reply.document.decode()

    async def find(self, resource: ResourceId, key: Key) -> Object | None:
        try:
            return await self.get(resource, key)
        except NotFound:
            return None

    async def listing(self, resource: ResourceId, namespace: str = "", labels: str = "", fields: str = "") -> Listing:
        options = Options.of(labelSelector=labels, fieldSelector=fields)
        reply = await self.send(Request("list", resource, namespace, options=options))
        assert isinstance(reply, Listing)
        return reply

    async def watch(
        self, resource: ResourceId, namespace: str = "", labels: str = "", fields: str = "", *, since: int = 0
    ) -> Watch:
        options = Options.of(
            labelSelector=labels, fieldSelector=fields, resourceVersion=since, allowWatchBookmarks=True
        )
        reply = await self.send(Request("watch", resource, namespace, options=options))
        return cast(Watch, reply)

    async def create(self, resource: ResourceId, obj: Object) -> Object:
        return await self._write(Request("create", resource, namespace_of(obj), body=obj))

    async def act(self, resource: ResourceId, key: Key, subresource: str, body: Object) -> Object:
        """Post to a subresource such as `binding`, `eviction` or `token`."""
        return await self._write(Request("create", resource, *key, subresource, body=body))

    async def update(self, resource: ResourceId, obj: Object, subresource: str = "") -> Object:
        return await self._write(Request("update", resource, *key_of(obj), subresource, body=obj))

    async def update_status(self, resource: ResourceId, obj: Object, status: Object) -> Object:
        """Replace the status of `obj` as it was read, unless it is that already."""
        if status == obj.get("status"):
            return obj
        return await self.update(resource, obj | {"status": status}, "status")

    async def patch(
        self, resource: ResourceId, key: Key, patch: Any, subresource: str = "", *, patch_type: str = MERGE_PATCH
    ) -> Object:
        return await self._write(Request("patch", resource, *key, subresource, body=patch, patch_type=patch_type))

    async def apply(self, resource: ResourceId, obj: Object, manager: str, subresource: str = "") -> Object:
        """Server-side apply, taking over fields that conflict."""
        options = Options.of(fieldManager=manager, force=True)
        return await self._write(Request("patch", resource, *key_of(obj), subresource, options, obj, APPLY_PATCH))

    async def delete(
        self,
        resource: ResourceId,
        key: Key,
        *,
        uid: str = "",
        propagation: Literal["Foreground", "Background", "Orphan"] | None = None,
        grace: int | None = None,
    ) -> bool:
        """Returns whether the object was there. With `uid`, another object of that name is a Conflict."""
        options: Object = {"gracePeriodSeconds": grace, "propagationPolicy": propagation}
        put(options, "preconditions", uid and {"uid": uid})
        try:
            await self._write(Request("delete", resource, *key, body=options))
        except NotFound:
            return False
        return True

    async def delete_collection(self, resource: ResourceId, namespace: str = "", labels: str = "") -> None:
        options, body = Options.of(labelSelector=labels), {"propagationPolicy": "Background"}
        await self.send(Request("deletecollection", resource, namespace, options=options, body=body))

    async def list(self, resource: ResourceId, namespace: str = "", labels: str = "", fields: str = "") -> list[Object]:
        listing = await self.listing(resource, namespace, labels, fields)
        return [document.decode() for document in listing.documents]

    async def _write(self, request: Request) -> Object:
        reply = await self.send(request)
        assert isinstance(reply, Single)
        document, obj = reply.document, reply.document.decode()
        key = request.key if request.name else document.key
        note(Written(request.resource, key, document.revision, dig(obj, "details", "uid", default="")))
        return obj
