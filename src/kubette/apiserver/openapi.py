"""Serves /openapi/v2, /openapi/v3 and /openapi/v3/<group and version> from the catalog."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import msgspec

from kubette import __version__
from kubette.api.objects import Object
from kubette.api.status import NotFound
from kubette.api.versions import KUBERNETES_VERSION
from kubette.apiserver import web
from kubette.apiserver.routes import Routes, json_response
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Action, Resource, Scale, Subresource
from kubette.registry.scale import SCALE
from kubette.schema import openapi
from kubette.schema.openapi.descriptions import source_version
from kubette.store.batches import Pace

_VERSION = f"v{KUBERNETES_VERSION}"
_JSON = "application/json"
_GNOSTIC = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
_OPEN_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def add_openapi(routes: Routes, catalog: Catalog) -> None:
    page = _OpenApi(catalog).respond
    routes.add("/openapi/v2", page)
    routes.add("/openapi/v3", page)
    routes.add_below("/openapi/v3", page)


class _OpenApi:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._generation = -1
        self._served: dict[str, list[openapi.Served]] = {}
        self._digests: WeakKeyDictionary[Resource, str] = WeakKeyDictionary()
        self._hashes: dict[str, str] = {}
        self._documents: dict[str, asyncio.Future[bytes]] = {}
        """By ETag, so that a change to one group leaves the documents of the others in place."""

    async def respond(self, request: web.BaseRequest) -> web.Response:
        while self._generation != self._catalog.generation:
            await self._follow_catalog()
        path = request.path
        if path == "/openapi/v2":
            return await self._v2(request)
        if path == "/openapi/v3":
            paths = {root: {"serverRelativeURL": self._address(root)} for root in sorted(self._served)}
            return json_response({"paths": paths})
        return await self._v3(request, path.removeprefix("/openapi/v3/").rstrip("/"))

    async def _v2(self, request: web.BaseRequest) -> web.Response:
        served = [each for group in self._served.values() for each in group]
        is_gnostic = "com.github.proto-openapi.spec.v2" in request.headers.get("Accept", "")
        encode = openapi.v2_protobuf if is_gnostic else _encode_in_steps
        return await self._send(
            request,
            self._v2_tag(is_gnostic),
            _GNOSTIC if is_gnostic else _JSON,
            lambda: encode(openapi.v2_document(served, _VERSION)),
        )

    async def _v3(self, request: web.BaseRequest, root: str) -> web.Response:
        if root not in self._served:
            raise NotFound.route()
        served, tag = self._served[root], self._hashes[root]
        if request.query.get("hash", tag) != tag:
            return web.Response(status=302, headers={"Location": self._address(root)})
        response = await self._send(
            request, tag, _JSON, lambda: msgspec.json.encode(openapi.v3_document(served, _VERSION))
        )
        if "hash" in request.query:
            response.headers["Cache-Control"] = "public, immutable, max-age=31536000"
        return response

    async def _send(
        self, request: web.BaseRequest, tag: str, content_type: str, build: Callable[[], bytes]
    ) -> web.Response:
        headers = {"ETag": f'"{tag}"', "Vary": "Accept", "Cache-Control": "no-cache, private"}
        if any(known.value == tag for known in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
        if tag not in self._documents:
            # Building takes long enough to hold up other clients.
            self._documents[tag] = asyncio.get_running_loop().run_in_executor(None, build)
        body = await asyncio.shield(self._documents[tag])
        return web.Response(body=body, content_type=content_type, headers=headers)

    async def _follow_catalog(self) -> None:
        """Unless it changes again meanwhile."""
        generation, pace = self._catalog.generation, Pace()
        for resource in self._catalog:
            if resource not in self._digests:
                await pace.step()
                self._digests[resource] = self._hash([_describe(resource)])
        if generation != self._catalog.generation:
            return
        self._generation, self._served = generation, {}
        digests: dict[str, list[str]] = {}
        for resource in self._catalog:
            served = _describe(resource)
            self._served.setdefault(served.root, []).append(served)
            digests.setdefault(served.root, []).append(self._digests[resource])
        self._hashes = {root: self._hash(parts) for root, parts in digests.items()}
        current = {*self._hashes.values(), self._v2_tag(True), self._v2_tag(False)}
        self._documents = {tag: document for tag, document in self._documents.items() if tag in current}

    def _address(self, root: str) -> str:
        return f"/openapi/v3/{root}?hash={self._hashes[root]}"

    def _v2_tag(self, is_gnostic: bool) -> str:
        return self._hash([is_gnostic, self._hashes])

    def _hash(self, content: Sequence[object]) -> str:
        """Of all that a document is made from, so that the index needs none of them built."""
        inputs = (__version__, source_version(), content)
        return hashlib.sha256(msgspec.json.encode(inputs)).hexdigest().upper()


def _encode_in_steps(document: Object) -> bytes:
    """Other threads wait for each call of the encoder, and with many CRDs the document has many megabytes."""
    encode = msgspec.json.encode
    definitions = {name: msgspec.Raw(encode(each)) for name, each in document["definitions"].items()}
    return encode(document | {"definitions": definitions})


def _describe(resource: Resource) -> openapi.Served:
    subresources = tuple(_describe_subresource(resource, each) for each in resource.subresources if each.name)
    custom = (resource.custom_schema.published or _OPEN_OBJECT) if resource.custom_schema else None
    return openapi.Served(
        *resource.id, resource.kind, resource.namespaced, resource.verbs, subresources, custom, resource.list_kind
    )


def _describe_subresource(resource: Resource, subresource: Subresource) -> openapi.ServedSubresource:
    form = SCALE if isinstance(subresource, Scale) else resource.form
    if isinstance(subresource, Action):
        form = subresource.form
    return openapi.ServedSubresource(subresource.name, subresource.verbs, form.group, form.version, form.kind)
