"""The TLS listener."""

import asyncio
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from kubette.apiserver.frontend import Frontend
from kubette.base.pki import Credential

IDLE_SECONDS = 90


def tls_context(serving: Credential, client_authority: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(cadata=client_authority.decode())
    context.set_alpn_protocols(["http/1.1"])
    # The ssl module reads keys from files only.
    with tempfile.TemporaryDirectory() as directory:
        (pem := Path(directory, "serving.pem")).write_bytes(serving.certificate + serving.key)
        context.load_cert_chain(pem)
    return context


@asynccontextmanager
async def listening(frontend: Frontend, bound: socket.socket, tls: ssl.SSLContext) -> AsyncIterator[None]:
    server = web.Server(frontend, handler_cancellation=True, access_log=None, keepalive_timeout=IDLE_SECONDS)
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
