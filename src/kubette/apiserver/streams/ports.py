"""The protocols of port-forward. Each connection to the pod has a channel for its data and one for its error."""

import asyncio
import re
import socket
from collections.abc import Sequence
from contextlib import suppress

from kubette.api.status import ApiError, BadRequest
from kubette.api.streams import Connect, Tunnel
from kubette.apiserver import web
from kubette.apiserver.streams.channels import Channel, NumberedChannels, converse
from kubette.apiserver.streams.links import Link, RawLink, WebSocketLink, upgrade_of
from kubette.apiserver.streams.spdy import OPENING_SECONDS, SpdyStreams, Stream
from kubette.base.tasks import Tasks, until_first

MOST_CONNECTIONS = 500
"""At one time, over one SPDY connection."""
MOST_PORTS = 32
"""Of one WebSocket."""

_OVER_SPDY = "portforward.k8s.io"
_SPDY_IN_WEBSOCKET = f"SPDY/3.1+{_OVER_SPDY}"
_OVER_WEBSOCKET = (_SPDY_IN_WEBSOCKET, "v4.channel.k8s.io", "v4.base64.channel.k8s.io")
_PIECE = 64 * 1024


async def serve_tunnel(http: web.BaseRequest, tunnel: Tunnel) -> web.StreamResponse:
    raw = upgrade_of(http) != "websocket"
    link = RawLink(http, [_OVER_SPDY]) if raw else WebSocketLink(http, _OVER_WEBSOCKET)
    connect = await tunnel.open()
    if raw or link.protocol == _SPDY_IN_WEBSOCKET:
        spdy = SpdyStreams(link, 2 * MOST_CONNECTIONS)
        return await converse(http, spdy, _Pairs(spdy, connect).serve)
    return await _fixed_ports(http, link, tunnel.ports, connect)


async def _fixed_ports(http: web.BaseRequest, link: Link, ports: Sequence[int], connect: Connect) -> web.StreamResponse:
    """One connection to each port of the query. Every channel begins with the number of its port."""
    if not ports:
        raise BadRequest('query parameter "ports" is required')
    if len(ports) > MOST_PORTS:
        raise BadRequest(f"one WebSocket can forward at most {MOST_PORTS} ports")
    numbered = NumberedChannels(link, 2 * len(ports))

    async def work() -> None:
        async with asyncio.TaskGroup() as connections:
            for port, data, errors in zip(ports, numbered.channels[::2], numbered.channels[1::2], strict=True):
                await data.write(port.to_bytes(2, "little"))
                await errors.write(port.to_bytes(2, "little"))
                # With no way to end one direction, the pod's last word ends the connection.
                connections.create_task(_forward(connect, port, data, errors, half_closes=False))

    return await converse(http, numbered, work)


class _Pairs:
    """Over SPDY, the client opens two streams with one request id for each connection."""

    def __init__(self, spdy: SpdyStreams, connect: Connect) -> None:
        self._spdy, self._connect = spdy, connect
        self._awaited: dict[tuple[str, str], asyncio.Future[Stream]] = {}

    async def serve(self) -> None:
        async with Tasks() as tasks:
            while True:
                stream = await self._spdy.opened.get()
                # The oldest clients send no id, and open the data stream right after the error stream.
                request = stream.headers.get("requestid") or str(stream.id - 2 * (stream.type == "data"))
                partner = request, "error" if stream.type == "data" else "data"
                if stream.type not in ("data", "error") or not _port_of(stream) or partner in self._awaited:
                    await self._spdy.reject(stream)
                elif (waiting := self._awaited.pop((request, stream.type), None)) and not waiting.done():
                    waiting.set_result(stream)
                else:
                    waiting = self._awaited[partner] = asyncio.get_running_loop().create_future()
                    tasks.spawn(self._serve_pair(stream, partner, waiting), "forwarding a port")

    async def _serve_pair(self, first: Stream, partner: tuple[str, str], second: asyncio.Future[Stream]) -> None:
        await asyncio.wait([second], timeout=OPENING_SECONDS)
        if not second.done():
            del self._awaited[partner]
            await self._spdy.reject(first)
            return
        data, errors = sorted((first, second.result()), key=lambda stream: stream.type)
        await _forward(self._connect, _port_of(data), data.channel, errors.channel, half_closes=True)
        await self._spdy.release(data)
        await self._spdy.release(errors)


def _port_of(stream: Stream) -> int:
    """Zero if it names none that is valid."""
    text = stream.headers.get("port", "")
    return int(text) if re.fullmatch("[0-9]{1,5}", text) and int(text) < 2**16 else 0


async def _forward(connect: Connect, port: int, data: Channel, errors: Channel, *, half_closes: bool) -> None:
    errors.drop_input()
    try:
        connection = await connect(port)
    except ApiError as error:
        data.drop_input()
        await errors.write(error.message.encode())
        return
    with connection:
        with suppress(OSError):  # One through another machine's node is no TCP socket.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with Tasks() as tasks:
            sending = tasks.spawn(_to_pod(data, connection), "forwarding to a pod")
            await until_first(_from_pod(connection, data), data.abandoned.wait())
            await data.close()
            await errors.close()
            if half_closes:
                await sending
    data.drop_input()


async def _to_pod(channel: Channel, connection: socket.socket) -> None:
    with suppress(OSError):
        while data := await channel.read():
            await asyncio.get_running_loop().sock_sendall(connection, data)
        connection.shutdown(socket.SHUT_WR)
    channel.drop_input()


async def _from_pod(connection: socket.socket, channel: Channel) -> None:
    # A reset is not reported: at any error, kubectl gives up all of its connections.
    with suppress(OSError):
        while data := await asyncio.get_running_loop().sock_recv(connection, _PIECE):
            await channel.write(data)
