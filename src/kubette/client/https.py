"""The transport that reaches an API server over HTTPS."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import quote
from weakref import WeakSet

import aiohttp
import msgspec
from yarl import URL

from kubette.api.replies import Document, Event, Listing, Reply, Single, Stream
from kubette.api.request import Request
from kubette.api.status import ApiError, ServiceUnavailable

_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
# A watch is quiet for long, but bookmarks come every minute.
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=150)
_MOST_PAGE_BYTES = 8 * 2**20


class Https:
    def __init__(
        self,
        server: str,
        connector: aiohttp.BaseConnector,
        headers: Callable[[Request], Iterable[tuple[str, str]]] = lambda _: (),
    ) -> None:
        """The connector holds the TLS settings. `headers` gives what else says who is calling."""
        self._server, self._headers = server, headers
        self._session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT)
        self._under_way: set[asyncio.Timeout] = set()
        self._watches: WeakSet[_Watch] = WeakSet()

    async def close(self) -> None:
        """Requests that are under way fail, and watches end, even if the server hangs."""
        for limit in self._under_way:
            if not limit.expired():
                limit.reschedule(0)
        for watch in list(self._watches):
            watch.close()
        await self._session.close()

    async def __call__(self, request: Request) -> Reply:
        async with self._exchange():
            return await self._read(request, await self._send(request))

    async def page(self, path: str) -> bytes:
        """GET a path that is no resource. A redirect is not followed."""
        async with self._exchange(), self._session.get(self._server + path, allow_redirects=False) as response:
            await raise_for_status(response)
            return await read_at_most(response, _MOST_PAGE_BYTES)

    @asynccontextmanager
    async def _exchange(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as limit:
                self._under_way.add(limit)
                try:
                    yield
                finally:
                    self._under_way.discard(limit)
        except (aiohttp.ClientError, OSError) as error:
            raise ServiceUnavailable(f"no answer from {self._server}: {str(error) or repr(error)}") from None
        except (msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
            raise ServiceUnavailable(f"the answer from {self._server} is not of this API: {error!r}") from None

    async def _send(self, request: Request) -> aiohttp.ClientResponse:
        path = replace(request, namespace=quote(request.namespace, ""), name=quote(request.name, "")).path
        query = request.options.pairs() + [("watch", "true")] * (request.verb == "watch")
        return await self._session.request(
            _METHODS.get(request.verb, "GET"),
            URL(self._server + path, encoded=True).with_query(query),
            data=None if request.body is None else msgspec.json.encode(request.body),
            headers=[("Content-Type", request.patch_type or "application/json"), *self._headers(request)],
        )

    async def _read(self, request: Request, response: aiohttp.ClientResponse) -> Reply:
        await raise_for_status(response)
        if request.verb == "watch":
            self._watches.add(watch := _Watch(response))
            return watch
        if response.content_type != "application/json":
            return Stream(response.content_type, _chunks(response))
        obj = msgspec.json.decode(await response.read())
        if request.verb not in ("list", "deletecollection"):
            return Single(Document.of(obj), response.status)
        item_type = {"kind": obj["kind"].removesuffix("List"), "apiVersion": obj["apiVersion"]}
        documents = [Document.of(item_type | item) for item in obj["items"] or ()]
        return Listing(obj["apiVersion"], item_type["kind"], documents, obj["metadata"])


async def read_at_most(response: aiohttp.ClientResponse, most: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > most:
            response.close()
            raise aiohttp.ClientPayloadError(f"the answer has more than {most} bytes")
    return bytes(body)


async def raise_for_status(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        body = await read_at_most(response, _MOST_PAGE_BYTES)
        if response.content_type != "application/json":
            raise ApiError(body.decode(errors="replace"), code=response.status)
        raise ApiError.from_status(msgspec.json.decode(body))


async def _chunks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    with suppress(aiohttp.ClientError):
        async with response:
            async for chunk in response.content.iter_any():
                yield chunk


class _Watch:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._unfinished = b""

    async def next(self) -> Sequence[Event]:
        with suppress(aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            while chunk := await self._response.content.readany():
                *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
                if lines:
                    events = map(msgspec.json.decode, lines)
                    return [Event(event["type"], Document.of(event["object"])) for event in events]
        return ()

    def close(self) -> None:
        self._response.close()
