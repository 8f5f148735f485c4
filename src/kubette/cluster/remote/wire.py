"""What both ends agree on.

Logs and pages are plain GETs, at upstream's paths. A stream is a WebSocket of binary messages: the caller sends a
`Call`, and the node answers with an empty message or a Status. Then, for a process, each message starts with its
`Channel`. For a connection, messages are its bytes, and an empty one is the end of that direction.
"""

import asyncio
import socket
from contextlib import suppress
from enum import IntEnum
from typing import Literal, TypeAlias

import aiohttp
import msgspec

from kubette.api.dialer import NodeUsage, Usage
from kubette.api.objects import Key
from kubette.api.streams import Stdio
from kubette.apiserver import web

NODE_HEADER = "Kubette-Node"
"""Says which node is meant, where one port serves several."""
LOGS_PATH, STREAM_PATH, USAGE_PATH = "/containerLogs", "/kubette/v1/stream", "/kubette/v1/usage"
MOST_MESSAGE_BYTES = 33 * 2**20

Peer: TypeAlias = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Call(msgspec.Struct):
    what: Literal["exec", "attach", "portForward", "connect"]
    pod: Key = Key("", "")
    container: str = ""
    command: tuple[str, ...] = ()
    stdio: Stdio = Stdio()
    address: str = ""
    port: int = 0
    only_check: bool = False
    """Ask whether the node would do it, and start nothing."""


class Channel(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    END = 3
    """The exit code, or a Status."""
    SIZE = 4
    WANT_STDIN = 5
    """Input comes only when asked for, so the node can always read on, and sees at once when the caller leaves."""


async def send(peer: Peer, channel: Channel, data: bytes = b"") -> None:
    await peer.send_bytes(bytes([channel]) + data)


async def receive(peer: Peer) -> bytes:
    message = await peer.receive()
    if message.type is not aiohttp.WSMsgType.BINARY:
        raise ConnectionResetError("the connection was lost")
    return bytes(message.data)


def encode_usage(usage: NodeUsage) -> bytes:
    return msgspec.json.encode((usage.at, usage.window, usage.total, list(usage.pods.items())))


def decode_usage(data: bytes) -> NodeUsage:
    shape = tuple[float, float, Usage, list[tuple[Key, dict[str, Usage]]]]
    at, window, total, pods = msgspec.json.decode(data, type=shape)
    return NodeUsage(at, window, total, dict(pods))


async def carry(peer: Peer, connection: socket.socket) -> None:
    """Pass bytes both ways until both directions have ended, or one breaks."""
    loop = asyncio.get_running_loop()

    async def outwards() -> None:
        # What came before a reset must still arrive.
        with suppress(ConnectionResetError):
            while data := await loop.sock_recv(connection, 2**16):
                await peer.send_bytes(data)
        await peer.send_bytes(b"")

    async def inwards() -> None:
        while data := await receive(peer):
            await loop.sock_sendall(connection, data)
        connection.shutdown(socket.SHUT_WR)

    with connection:
        try:
            async with asyncio.TaskGroup() as both:
                both.create_task(outwards())
                both.create_task(inwards())
        except* OSError:
            pass
