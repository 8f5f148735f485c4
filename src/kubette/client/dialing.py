"""Lets aiohttp reach what only a node can dial, such as a pod or a Service."""

import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL


class DialingConnector(aiohttp.BaseConnector):
    """Gets its sockets from `dial`. The URL's host is the name that an HTTPS server's certificate must have."""

    def __init__(
        self, dial: Callable[[URL], Awaitable[socket.socket]], tls: ssl.SSLContext | None = None, *, reuse: bool = True
    ) -> None:
        super().__init__(limit=0, force_close=not reuse)
        self._dial, self._tls = dial, tls

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> ResponseHandler:
        tls = req.ssl if isinstance(req.ssl, ssl.SSLContext) else self._tls
        connection = await self._dial(req.url)
        try:
            _, handler = await self._loop.create_connection(
                self._factory, sock=connection, ssl=tls, server_hostname=req.url.host if tls else None
            )
        except BaseException:
            connection.close()
            raise
        return handler


def unverified_tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
