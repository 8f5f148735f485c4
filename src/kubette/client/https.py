"""The transport that reaches an API server over HTTPS."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from kubette.api.replies import Document, Event, Listing, Reply, Single, Stream
from kubette.api.request import Request
from kubette.api.status import ApiError, ServiceUnavailable

_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
# A watch is quiet for long, but bookmarks come every minute.
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=150)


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

    async def close(self) -> None:
        await self._session.close()

    async def __call__(self, request: Request) -> Reply:
        try:
            return await self._read(request, await self._send(request))
        except (aiohttp.ClientError, OSError) as error:
            raise ServiceUnavailable(f"no answer from {self._server}: {error!r}") from None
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
        is_json = response.content_type == "application/json"
        if not response.ok:
            body = await response.read()
            if not is_json:
                raise ApiError(body.decode(errors="replace"), code=response.status)
            raise ApiError.from_status(msgspec.json.decode(body))
        if request.verb == "watch":
            return _Watch(response)
        if not is_json:
            return Stream(response.content_type, _chunks(response))
        obj = msgspec.json.decode(await response.read())
        if request.verb not in ("list", "deletecollection"):
            return Single(Document.of(obj), response.status)
        item_type = {"kind": obj["kind"].removesuffix("List"), "apiVersion": obj["apiVersion"]}
        documents = [Document.of(item_type | item) for item in obj["items"] or ()]
        return Listing(obj["apiVersion"], item_type["kind"], documents, obj["metadata"])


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
