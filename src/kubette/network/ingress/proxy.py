"""Passes a request to one of some endpoints, and to another if that one has just gone."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

import aiohttp
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response, StreamResponse
from aiohttp.web_ws import WebSocketResponse
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from kubette.base.netns import NetworkNamespace, connected_socket
from kubette.client.dialing import DialingConnector
from kubette.client.relaying import ONE_HOP, pump, without
from kubette.network.frontends import Backend

log = logging.getLogger(__name__)

_CONNECT_SECONDS, _MOST_TRIES, _LONGEST_MESSAGE = 5, 5, 16 * 2**20
_REPEATABLE = ("GET", "HEAD", "OPTIONS", "PUT", "DELETE")
_OURS_TO_SAY = ("forwarded", "x-forwarded-", "x-real-ip")


class _Unreached(Exception):
    """Nothing was sent."""


def refusal(status: int, why: str) -> Response:
    return Response(status=status, text=f"{why}\n")


def _passed_on(headers: MultiMapping[str], *more: str) -> CIMultiDict[str]:
    named = (word.strip().lower() for line in headers.getall("Connection", ()) for word in line.split(","))
    return without(headers, (*ONE_HOP, *more, *(word for word in named if word != "content-length")))


def _request_headers(request: BaseRequest) -> CIMultiDict[str]:
    headers, host = _passed_on(request.headers, *_OURS_TO_SAY), request.headers.get("Host", "")
    if host:
        headers["Host"] = headers["X-Forwarded-Host"] = host
    port = host.rpartition(":")[2]
    headers["X-Forwarded-Port"] = port if ":" in host and port.isdecimal() else "443" if request.secure else "80"
    headers["X-Forwarded-Proto"] = request.scheme
    headers["X-Forwarded-For"] = headers["X-Real-IP"] = request.remote or ""
    return headers


class Proxy:
    def __init__(self, namespace: NetworkNamespace) -> None:
        self._namespace = namespace
        # A pod that stops closes its idle connections, so only what may be sent twice goes over a used one.
        self._reusing, self._fresh = self._session(reuse=True), self._session(reuse=False)
        # Some versions of aiohttp would repeat a PUT by themselves, with only the rest of its body.
        self._fresh._retry_connection = False

    def _session(self, *, reuse: bool) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=DialingConnector(self._dial, reuse=reuse),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def close_at_end(self) -> None:
        async with self._reusing, self._fresh:
            await asyncio.Event().wait()

    async def _dial(self, url: URL) -> socket.socket:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await connected_socket(self._namespace, url.host or "", url.port or 0)
        except OSError as error:
            raise _Unreached(str(error) or "timed out") from None

    async def forward(self, request: BaseRequest, choose: Callable[[set[Backend]], Backend | None]) -> StreamResponse:
        """`choose` is told which endpoints have failed."""
        repeatable = request.method in _REPEATABLE and not request.body_exists
        failed: set[Backend] = set()
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while len(failed) < _MOST_TRIES and (backend := choose(failed)):
            host = f"[{backend.address}]" if backend.address.version == 6 else backend.address
            url = URL(f"http://{host}:{backend.port}{request.rel_url.raw_path_qs}", encoded=True)
            try:
                if request.headers.get("Upgrade", "").lower() == "websocket":
                    return await self._tunnel(request, url)
                return await self._exchange(request, url, repeatable)
            except (_Unreached, aiohttp.ClientError, OSError) as error:
                log.debug("the endpoint %s failed: %s", url.origin(), error)
                failed.add(backend)
                if not (repeatable or isinstance(error, _Unreached)):
                    break
        return refusal(502, "no endpoint answered") if failed else refusal(503, "the backend has no ready endpoint")

    async def _exchange(self, request: BaseRequest, url: URL, repeatable: bool) -> StreamResponse:
        headers, body = _request_headers(request), request.content if request.body_exists else None
        session = self._reusing if repeatable else self._fresh
        async with session.request(request.method, url, headers=headers, data=body, allow_redirects=False) as answer:
            # Until the first of the body has come, another endpoint can still take over. A stream must not wait.
            first = await answer.content.readany() if answer.content_length else b""
            response = StreamResponse(status=answer.status, reason=answer.reason, headers=_passed_on(answer.headers))
            try:
                await response.prepare(request)
                await response.write(first)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            except (aiohttp.ClientError, OSError):
                if request.transport:
                    request.transport.abort()  # Half an answer must not look whole.
            return response

    async def _tunnel(self, request: BaseRequest, url: URL) -> StreamResponse:
        offered = [
            name.strip() for line in request.headers.getall("Sec-WebSocket-Protocol", ()) for name in line.split(",")
        ]
        if not WebSocketResponse(protocols=offered).can_prepare(request):
            return refusal(400, "not a WebSocket handshake")
        headers = without(_request_headers(request), ("sec-websocket-",))
        try:
            far = await self._fresh.ws_connect(url, headers=headers, protocols=offered, max_msg_size=_LONGEST_MESSAGE)
        except aiohttp.WSServerHandshakeError as error:
            return refusal(error.status if error.status >= 400 else 502, "the backend refused the WebSocket")
        async with far:
            near = WebSocketResponse(protocols=[far.protocol] if far.protocol else [], max_msg_size=_LONGEST_MESSAGE)
            with suppress(ConnectionError):
                await near.prepare(request)
                await asyncio.gather(pump(near, far), pump(far, near))
        return near
