"""The gRPC client.

with Channel(api("cri"), unix(path)) as channel:
    version = await channel.call("Version", {}, timeout=5)
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self, TypeAlias

import grpclib.client
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from grpclib.protocol import H2Protocol
from h2.exceptions import H2Error

from kubette.base.sockets import short_path
from kubette.rpc.binding import Codec, signature
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Api, Message

Dial: TypeAlias = Callable[[Callable[[], Any]], Awaitable[tuple[Any, Any]]]
"""Makes a connection for a protocol factory, as `loop.create_connection` does."""
Stream: TypeAlias = grpclib.client.Stream[Message, Message]


def tcp(host: str, port: int, tls: ssl.SSLContext | None = None) -> Dial:
    """`tls` must offer h2 through ALPN."""
    return lambda factory: asyncio.get_running_loop().create_connection(factory, host, port, ssl=tls)


def unix(path: Path | str) -> Dial:
    async def dial(factory: Callable[[], Any]) -> tuple[Any, Any]:
        with short_path(Path(path)) as address:
            return await asyncio.get_running_loop().create_unix_connection(factory, address)

    return dial


class _Dialled(grpclib.client.Channel):
    def __init__(self, api: Api, dial: Dial) -> None:
        super().__init__("localhost", 80, codec=Codec(api))
        self._dial = dial

    async def _create_connection(self) -> H2Protocol:
        protocol: H2Protocol = (await self._dial(self._protocol_factory))[1]
        return protocol


class Channel:
    """Connects on first use, and again after the connection was lost or closed. Failures are RpcError."""

    def __init__(self, api: Api, dial: Dial, metadata: Mapping[str, str] | None = None) -> None:
        self._methods, self._metadata, self._channel = api.methods, metadata, _Dialled(api, dial)

    async def call(self, name: str, request: Message, timeout: float | None = None) -> Message:
        async with self.open(name, timeout) as stream:
            await stream.send_message(request, end=True)
            reply = await stream.recv_message()
        if reply is None:
            raise RpcError("INTERNAL", f"{name} ended without a reply")
        return reply

    @asynccontextmanager
    async def open(self, name: str, timeout: float | None = None) -> AsyncIterator[Stream]:
        """A call that streams: `send_message`, then `async for`. Leave early by an exception or after `cancel()`."""
        method = self._methods[name]
        path = f"/{method.service}/{name}"
        try:
            async with self._channel.request(
                path, *signature(method), timeout=timeout, metadata=self._metadata
            ) as stream:
                yield stream
        except GRPCError as error:
            raise RpcError(error.status.name, error.message or "") from None
        except TimeoutError:
            raise RpcError("DEADLINE_EXCEEDED", "context deadline exceeded") from None
        except (OSError, StreamTerminatedError, ProtocolError, H2Error) as error:
            raise RpcError("UNAVAILABLE", f"connection error: {error}") from None

    def close(self) -> None:
        """Calls under way fail."""
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
