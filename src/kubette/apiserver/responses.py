"""From `Reply` to HTTP."""

from contextlib import aclosing, suppress

import msgspec

from kubette.api.replies import Forward, Listing, Reply, Single, Stream
from kubette.api.status import ApiError
from kubette.api.streams import Session, Tunnel
from kubette.apiserver import web
from kubette.apiserver.forwarding import forward
from kubette.apiserver.listings import list_response
from kubette.apiserver.routes import json_response
from kubette.apiserver.views import View

MOST_WARNINGS, MOST_WARNING_LENGTH = 50, 1024


async def respond(http: web.BaseRequest, reply: Reply, view: View) -> web.StreamResponse:
    """To all but a watch."""
    if isinstance(reply, Single):
        return await view.response(view.single(reply.document), reply.code)
    if isinstance(reply, Listing):
        return await list_response(http, reply, view)
    if isinstance(reply, Forward):
        return await forward(http, reply)
    if isinstance(reply, Stream) and http.headers.get("Upgrade", "").lower() == "websocket":
        from kubette.apiserver.streams.readers import serve_stream

        return await serve_stream(http, reply)
    if isinstance(reply, Stream):
        return await _stream(http, reply)
    assert isinstance(reply, Session | Tunnel)
    from kubette.apiserver.streams.commands import serve_session
    from kubette.apiserver.streams.ports import serve_tunnel

    return await (serve_session(http, reply) if isinstance(reply, Session) else serve_tunnel(http, reply))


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
