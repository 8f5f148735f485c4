"""Passes an HTTP request on to another server, and its answer back."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from kubette.api.replies import Forward
from kubette.api.status import ServiceUnavailable
from kubette.apiserver import web
from kubette.client.dialing import DialingConnector

_CONNECT_SECONDS = 30
_ONE_HOP = ("connection", "expect", "host", "keep-alive", "proxy-", "te", "trailer", "transfer-encoding", "upgrade")
# What proves who the caller is stays here, and what would claim it there is not the caller's to say.
_WITHHELD = (*_ONE_HOP, "authorization", "impersonate-", "x-remote-", "sec-websocket-")
_TOKEN_PROTOCOL = "base64url.bearer.authorization.k8s.io."


def _without(headers: Mapping[str, str], names: tuple[str, ...]) -> CIMultiDict[str]:
    """A name that ends in a dash stands for all that begin with it."""
    prefixes = tuple(name for name in names if name.endswith("-"))
    kept = ((name, value) for name, value in headers.items() if name.lower() not in names)
    return CIMultiDict((name, value) for name, value in kept if not name.lower().startswith(prefixes))


async def forward(http: web.BaseRequest, target: Forward) -> web.StreamResponse:
    headers = _without(http.headers, _WITHHELD)
    headers.extend(target.headers)
    query = "".join(http.raw_path.partition("?")[1:])
    url = URL(f"{'https' if target.tls else 'http'}://{target.host}{target.path}{query}", encoded=True)
    async with aiohttp.ClientSession(
        connector=DialingConnector(lambda _: target.connect(), target.tls),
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
            return await _relay(http, answer, target.prefix)


async def _relay(http: web.BaseRequest, answer: aiohttp.ClientResponse, prefix: str) -> web.StreamResponse:
    response = web.StreamResponse(status=answer.status, headers=_without(answer.headers, _ONE_HOP))
    if (location := answer.headers.get("Location", "")).startswith("/") and not location.startswith("//"):
        response.headers["Location"] = prefix + location
    try:
        await response.prepare(http)
        async for chunk in answer.content.iter_any():
            await response.write(chunk)
    except (aiohttp.ClientError, OSError):
        # The caller must not take half an answer for a whole one.
        if http.transport:
            http.transport.abort()
    return response


async def _tunnel(
    http: web.BaseRequest, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str]
) -> web.StreamResponse:
    offered = map(str.strip, http.headers.get("Sec-WebSocket-Protocol", "").split(","))
    protocols = [name for name in offered if name and not name.startswith(_TOKEN_PROTOCOL)]
    async with session.ws_connect(url, headers=headers, protocols=protocols) as far:
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else [])
        await near.prepare(http)
        await asyncio.gather(_pump(near, far), _pump(far, near))
    return near


async def _pump(
    source: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
    sink: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    await sink.close()
