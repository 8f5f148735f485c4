"""An HTTP server inside a node's namespace."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from aiohttp.web_request import BaseRequest
from aiohttp.web_response import StreamResponse
from aiohttp.web_server import Server

from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.base.tasks import Tasks

Handler: TypeAlias = Callable[[BaseRequest], Awaitable[StreamResponse]]

log = logging.getLogger(__name__)

_IDLE_SECONDS = 75


async def serve_http(
    namespace: NetworkNamespace,
    address: str,
    port: int,
    handler: Handler,
    tasks: Tasks,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Returns once it listens, and stops with `tasks`. Bodies reach the handler as they were sent."""
    server = Server(
        handler,
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=_IDLE_SECONDS,
        access_log=None,
        logger=log,
    )
    bound = await listening_socket(namespace, address, port)
    listener = await asyncio.get_running_loop().create_server(server, sock=bound, ssl=tls)

    async def until_stopped() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()

    tasks.on_close(listener.close)
    tasks.spawn(until_stopped(), f"the listener on {address} port {port}")
