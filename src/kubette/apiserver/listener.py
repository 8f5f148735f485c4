"""The TLS listener."""

import asyncio
import gzip
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

from aiohttp.http import HttpProcessingError

from kubette.apiserver import web
from kubette.base.pki import Credential, present

Answering: TypeAlias = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

IDLE_SECONDS = 90
# Selectors and the commands of exec travel in the URL, and tokens in a header.
MOST_URL_BYTES, MOST_HEADER_BYTES = 256 * 1024, 64 * 1024
WORTH_COMPRESSING = 128 * 1024
GZIPPED = (("Content-Encoding", "gzip"), ("Vary", "Accept-Encoding"))


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A client that speaks bad HTTP is answered with 400, and is no matter for the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


def takes_gzip(http: web.BaseRequest) -> bool:
    return "gzip" in http.headers.get("Accept-Encoding", "")


def tls_context(serving: Credential, client_authority: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(cadata=client_authority.decode())
    context.set_alpn_protocols(["http/1.1"])
    present(context, serving)
    return context


class _Server(web.Server):
    """Closes connections that stay idle, and compresses large answers."""

    def __init__(self, frontend: Answering) -> None:
        super().__init__(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            max_line_size=MOST_URL_BYTES,
            max_field_size=MOST_HEADER_BYTES,
            access_log=None,
            logger=log,
        )
        self._frontend = frontend
        # aiohttp times a connection only once it has served a request.
        self._first_deadlines: dict[object, asyncio.TimerHandle] = {}

    def connection_made(self, handler: Any, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._first_deadlines[handler] = asyncio.get_running_loop().call_later(IDLE_SECONDS, transport.abort)

    def connection_lost(self, handler: Any, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._clear_deadline(handler)

    def _clear_deadline(self, handler: object) -> None:
        if deadline := self._first_deadlines.pop(handler, None):
            deadline.cancel()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if self._first_deadlines:
            self._clear_deadline(http.protocol)
        response = await self._frontend(http)
        if type(response) is web.Response:
            body = response.body
            if isinstance(body, bytes) and len(body) > WORTH_COMPRESSING and takes_gzip(http):
                response.body = await asyncio.to_thread(gzip.compress, body, 1)
                response.headers.extend(GZIPPED)
        return response


@asynccontextmanager
async def listening(frontend: Answering, bound: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
    server = _Server(frontend)
    listener = await asyncio.get_running_loop().create_server(server, sock=bound, ssl=tls, backlog=1024)
    try:
        yield
    finally:
        listener.close()
        # Watches never end by themselves, and a polite TLS shutdown would wait for each client.
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await server.shutdown(timeout=1)
