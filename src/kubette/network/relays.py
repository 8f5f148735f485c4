"""Carries TCP and UDP from a port in one network namespace to an address in another."""

import asyncio
import socket
import struct
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from kubette.base.netns import NetworkNamespace, connected_socket
from kubette.base.tasks import Tasks
from kubette.network.frontends import Backend

Targets: TypeAlias = Callable[[str], Sequence[Backend]]
"""Where a client of this address may be sent, best first. With none it is turned away."""

_CHUNK = 1 << 16
_CONNECT_SECONDS = 5
_PAUSE_SECONDS = 0.1
_IDLE_SECONDS = 120
_MOST_FLOWS = 256
_MOST_WAITING = 64
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """Takes over a bound socket, and connects from `namespace`. None is the host's."""

    def __init__(self, listener: socket.socket, namespace: NetworkNamespace | None, targets: Targets, tasks: Tasks):
        self.targets = targets
        self.port: int = listener.getsockname()[1]
        self._listener, self._namespace, self._tasks = listener, namespace, tasks
        self._loop = asyncio.get_running_loop()
        self._flows: OrderedDict[Any, _Flow] = OrderedDict()
        self._listen()

    def _listen(self) -> None:
        if self._listener.fileno() >= 0:
            ready = self._accept if self._listener.type == socket.SOCK_STREAM else self._receive
            self._loop.add_reader(self._listener.fileno(), ready)

    def close(self) -> None:
        """Frees the port at once. Open TCP connections go on."""
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener.fileno())
            self._listener.close()
        while self._flows:
            self._flows.popitem()[1].task.cancel()

    def _accept(self) -> None:
        try:
            client, peer = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # Out of descriptors: the connection waits in the backlog.
            self._loop.remove_reader(self._listener.fileno())
            self._loop.call_later(_PAUSE_SECONDS, self._listen)
            return
        client.setblocking(False)
        self._tasks.spawn(self._carry(client, peer[0]), "relay").add_done_callback(lambda _: client.close())

    async def _carry(self, client: socket.socket, peer: str) -> None:
        for address, port in self.targets(peer):
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    server = await connected_socket(self._namespace, str(address), port)
            except OSError:
                continue
            with server:
                try:
                    async with asyncio.TaskGroup() as both:
                        both.create_task(self._copy(client, server))
                        both.create_task(self._copy(server, client))
                except* OSError:
                    _reset(client, server)
            return
        _reset(client)

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sink.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        while data := await self._loop.sock_recv(source, _CHUNK):
            await self._loop.sock_sendall(sink, data)
            await asyncio.sleep(0)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _receive(self) -> None:
        try:
            data, peer = self._listener.recvfrom(_CHUNK)
        except OSError:
            return
        targets, flow = self.targets(peer[0]), self._flows.pop(peer, None)
        if flow and (flow.target not in targets or flow.task.done()):
            flow.task.cancel()
            flow = None
        if not targets:
            return
        self._flows[peer] = flow = flow or _Flow(self._listener, peer, self._namespace, targets[0], self._tasks)
        flow.send(data)
        if len(self._flows) > _MOST_FLOWS:
            self._flows.popitem(last=False)[1].task.cancel()


def _reset(*connections: socket.socket) -> None:
    """A failure must not look like the end of the stream."""
    for connection in connections:
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


class _Flow:
    """The datagrams of one client. As on a network, one that cannot be delivered is dropped."""

    def __init__(
        self, listener: socket.socket, peer: Any, namespace: NetworkNamespace | None, target: Backend, tasks: Tasks
    ) -> None:
        self.target = target
        self._listener, self._peer = listener, peer
        self._server: socket.socket | None = None
        self._waiting: list[bytes] = []
        self._used = time.monotonic()
        self.task = tasks.spawn(self._run(namespace), "relay")

    def send(self, data: bytes) -> None:
        self._used = time.monotonic()
        if self._server:
            try:
                self._server.send(data)
            except OSError:  # It may be the refusal of an earlier datagram.
                with suppress(OSError):
                    self._server.send(data)
        elif len(self._waiting) < _MOST_WAITING:
            self._waiting.append(data)

    def _answer(self, server: socket.socket) -> None:
        self._used = time.monotonic()
        with suppress(OSError):
            self._listener.sendto(server.recv(_CHUNK), self._peer)

    async def _run(self, namespace: NetworkNamespace | None) -> None:
        loop, (address, port) = asyncio.get_running_loop(), self.target
        with suppress(OSError), await connected_socket(namespace, str(address), port, socket.SOCK_DGRAM) as server:
            self._server = server
            loop.add_reader(server.fileno(), self._answer, server)
            try:
                while self._waiting:
                    self.send(self._waiting.pop(0))
                while (left := self._used + _IDLE_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(left)
            finally:
                loop.remove_reader(server.fileno())
