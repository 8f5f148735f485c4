"""From `Reply` to HTTP."""

import asyncio
from contextlib import aclosing, closing, suppress

import msgspec

from kubette.api.replies import Event, Forward, Listing, Reply, Single, Stream
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.api.streams import Session, Tunnel
from kubette.apiserver import web
from kubette.apiserver.forwarding import forward
from kubette.apiserver.negotiation import Format
from kubette.apiserver.routes import json_response
from kubette.apiserver.views import View
from kubette.base.tasks import aside
from kubette.registry.watcher import Watcher
from kubette.schema.bodies import dump_yaml

BOOKMARK_SECONDS = 60
DEFAULT_WATCH_SECONDS = 3600
MOST_WARNINGS, MOST_WARNING_LENGTH = 50, 1024
# Rows that take about ten milliseconds to make.
_MANY = 200


async def respond(
    http: web.BaseRequest, request: Request, reply: Reply, wanted: Format, view: View
) -> web.StreamResponse:
    if isinstance(reply, Forward):
        return await forward(http, reply)
    if isinstance(reply, Stream) and http.headers.get("Upgrade", "").lower() == "websocket":
        from kubette.apiserver.streams.readers import serve_stream

        return await serve_stream(http, reply)
    if isinstance(reply, Stream):
        return await _stream(http, reply)
    if isinstance(reply, Session | Tunnel):
        from kubette.apiserver.streams.commands import serve_session
        from kubette.apiserver.streams.ports import serve_tunnel

        return await (serve_session(http, reply) if isinstance(reply, Session) else serve_tunnel(http, reply))
    if isinstance(reply, Single):
        body, code = view.single(reply.document), reply.code
    elif isinstance(reply, Listing):
        body, code = await aside(bool(wanted.view) and len(reply.documents) > _MANY, view.listing, reply), 200
    else:
        assert isinstance(reply, Watcher)
        return await _watch(http, request, reply, view)
    if wanted.yaml:
        body = await asyncio.to_thread(dump_yaml, msgspec.json.decode(body))
    return web.Response(body=body, status=code, content_type="application/yaml" if wanted.yaml else "application/json")


def error_response(error: ApiError) -> web.Response:
    response = json_response(error.status(), error.code)
    if seconds := (error.details or {}).get("retryAfterSeconds"):
        response.headers["Retry-After"] = str(seconds)
    return response


def add_warnings(response: web.StreamResponse, warnings: list[str]) -> None:
    for warning in list(dict.fromkeys(warnings))[:MOST_WARNINGS]:
        text = "".join(c if c.isprintable() else " " for c in warning[:MOST_WARNING_LENGTH])
        response.headers.add("Warning", f"299 - {msgspec.json.encode(text).decode()}")


async def _stream(http: web.BaseRequest, stream: Stream) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": stream.content_type})
    async with aclosing(stream.chunks):
        with suppress(ConnectionError):
            await response.prepare(http)
            async for chunk in stream.chunks:
                await response.write(chunk)
    return response


async def _watch(http: web.BaseRequest, request: Request, watcher: Watcher, view: View) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    add_warnings(response, request.warnings)
    with closing(watcher), suppress(ConnectionError):
        # A write to a client that does not read never returns, so only the connection's end can free it.
        watcher.on_overflow = lambda: http.transport.abort() if http.transport else None
        seconds = request.options.number("timeoutSeconds") or DEFAULT_WATCH_SECONDS
        pacer = asyncio.create_task(_pace(watcher, seconds))
        try:
            await response.prepare(http)
            while events := await watcher.next():
                await response.write(b"".join([_line(event, view) for event in events]))
        finally:
            pacer.cancel()
    return response


async def _pace(watcher: Watcher, seconds: int) -> None:
    """Send bookmarks, the last one as the watch runs out. This is about the network, so it is in real time."""
    for elapsed in range(0, seconds, BOOKMARK_SECONDS):
        await asyncio.sleep(min(BOOKMARK_SECONDS, seconds - elapsed))
        watcher.send_bookmark()
    watcher.end()


def _line(event: Event, view: View) -> bytes:
    kind, document = event
    data = (
        document.data if kind == "ERROR" else view.bookmark(document) if kind == "BOOKMARK" else view.single(document)
    )
    return b'{"type":"%b","object":%b}\n' % (kind.encode(), data)
