"""Passes an HTTP request on to another server, and its answer back."""

import asyncio
import zlib
from functools import partial
from typing import Any, cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from multidict import CIMultiDict
from yarl import URL

from kubette.api.replies import Forward
from kubette.api.status import ServiceUnavailable
from kubette.apiserver import web
from kubette.apiserver.rewriting import Links
from kubette.auth.authentication import TOKEN_PROTOCOL
from kubette.client.dialing import DialingConnector
from kubette.client.relaying import ONE_HOP, pump, without

MOST_PAGE_BYTES = 8 * 2**20
"""A longer HTML page keeps its links."""

_CONNECT_SECONDS = 30
_CROSS_ORIGIN = tuple(f"access-control-allow-{what}" for what in ("credentials", "headers", "methods", "origin"))
# What proves who the caller is stays here, and what would claim it there is not the caller's to say.
_WITHHELD = (*ONE_HOP, "authorization", "impersonate-", "x-remote-", "sec-websocket-")


class _LenientHandler(ResponseHandler):
    """Some servers answer HEAD with a body, which would otherwise be taken for a second, broken answer."""

    def set_response_params(self, **params: Any) -> None:
        params["skip_payload"] = False
        super().set_response_params(**params)


class _Connector(DialingConnector):
    def __init__(self, target: Forward) -> None:
        super().__init__(lambda _: target.connect(), target.tls)
        self._factory = partial(cast(type[ResponseHandler], _LenientHandler), loop=self._loop)


async def forward(http: web.BaseRequest, target: Forward) -> web.StreamResponse:
    headers = without(http.headers, _WITHHELD)
    headers.extend(target.headers)
    query = "".join(http.raw_path.partition("?")[1:])
    path = target.path or "/"
    if not target.path and http.method in ("GET", "HEAD") and "Upgrade" not in http.headers:
        # Without the slash, a page's relative links would lead out of the proxy.
        return web.Response(status=301, headers={"Location": f"{target.prefix}/{query}"})
    if target.prefix:
        headers["X-Forwarded-Uri"] = target.prefix + path
    if http.remote:
        headers["X-Forwarded-For"] = ", ".join([*headers.getall("X-Forwarded-For", ()), http.remote])
    url = URL(f"{'https' if target.tls else 'http'}://{target.host}{path}{query}", encoded=True)
    async with aiohttp.ClientSession(
        connector=_Connector(target),
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    ) as session:
        try:
            if http.headers.get("Upgrade", "").lower() == "websocket":
                return await _tunnel(http, session, url, headers)
            body = http.content if http.body_exists else None
            answer = await session.request(http.method, url, headers=headers, data=body, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            raise ServiceUnavailable(f"error trying to reach service: {error or type(error).__name__}") from None
        async with answer:
            return await _relay(http, answer, Links(target.host, target.prefix))


async def _relay(http: web.BaseRequest, answer: aiohttp.ClientResponse, links: Links) -> web.StreamResponse:
    response = web.StreamResponse(status=answer.status, headers=without(answer.headers, (*ONE_HOP, *_CROSS_ORIGIN)))
    if location := answer.headers.get("Location"):
        response.headers["Location"] = links.rewrite(location)
    if http.method == "HEAD":
        return response
    try:
        beginning = b""
        if links.prefix and answer.content_type == "text/html":
            response.headers.popall("Content-Length", None)
            beginning, whole = await _read_page(answer)
            if whole and (page := _decoded(beginning, answer.headers.get("Content-Encoding", ""))):
                response.headers.popall("Content-Encoding", None)
                beginning = await asyncio.to_thread(links.rewrite_page, page)
        await response.prepare(http)
        if beginning:
            await response.write(beginning)
        async for chunk in answer.content.iter_any():
            await response.write(chunk)
    except (aiohttp.ClientError, OSError):
        # The caller must not take half an answer for a whole one.
        if http.transport:
            http.transport.abort()
    return response


async def _read_page(answer: aiohttp.ClientResponse) -> tuple[bytes, bool]:
    """What was read, and whether that is all."""
    page = bytearray()
    while len(page) <= MOST_PAGE_BYTES and (chunk := await answer.content.readany()):
        page += chunk
    return bytes(page), len(page) <= MOST_PAGE_BYTES


def _decoded(body: bytes, encoding: str) -> bytes | None:
    if encoding not in ("gzip", "deflate"):
        return None if encoding else body
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes either header.
    try:
        page = inflater.decompress(body, MOST_PAGE_BYTES)
    except zlib.error:
        return None
    return page if inflater.eof and not inflater.unused_data else None


async def _tunnel(
    http: web.BaseRequest, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str]
) -> web.StreamResponse:
    offered = map(str.strip, http.headers.get("Sec-WebSocket-Protocol", "").split(","))
    protocols = [name for name in offered if name and not name.startswith(TOKEN_PROTOCOL)]
    async with session.ws_connect(url, headers=headers, protocols=protocols) as far:
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else [])
        await near.prepare(http)
        await asyncio.gather(pump(near, far), pump(far, near))
    return near
