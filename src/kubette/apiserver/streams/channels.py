"""Channels, and the life of the connection that carries them."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from kubette.apiserver import web
from kubette.apiserver.streams.links import Link, ProtocolError
from kubette.base.tasks import until_first

log = logging.getLogger(__name__)

LINGER_SECONDS = 30
"""For the pod to take what a client sent before it left."""
GOODBYE_SECONDS = 300
"""For a client to read the last output and leave."""
_MOST_UNREAD_BYTES = 64 * 1024


class Channel:
    """Bytes in both directions. One that is full holds up the whole connection, as the protocols intend."""

    def __init__(
        self, write: Callable[[bytes], Awaitable[None]], close: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self.write, self._close = write, close
        self.delivered = asyncio.Event()
        """Its input was read to the end, or is not wanted."""
        self.abandoned = asyncio.Event()
        """The client wants no more output."""
        self._unread: deque[bytes] = deque()
        self._unread_bytes = 0
        self._ended = False
        self._changed = asyncio.Event()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def feed(self, data: bytes) -> None:
        await self._until(lambda: self._unread_bytes < _MOST_UNREAD_BYTES)
        if data and not self._ended:
            self._unread.append(data)
            self._unread_bytes += len(data)
            self._changed.set()

    def end_input(self) -> None:
        self._ended = True
        self._changed.set()

    def drop_input(self) -> None:
        self._unread.clear()
        self._unread_bytes = 0
        self.end_input()
        self.delivered.set()

    async def read(self) -> bytes:
        """Empty at the end."""
        await self._until(lambda: self._unread or self._ended)
        if not self._unread:
            self.delivered.set()
            return b""
        data = self._unread.popleft()
        self._unread_bytes -= len(data)
        self._changed.set()
        return data

    async def close(self) -> None:
        """End the output, where the protocol can say so."""
        close, self._close = self._close, None
        if close:
            await close()


class Multiplexer(Protocol):
    @property
    def link(self) -> Link: ...

    @property
    def channels(self) -> Collection[Channel]: ...

    async def listen(self) -> None:
        """Feed the channels until the client leaves."""


class NumberedChannels:
    """Each WebSocket message begins with the number of its channel."""

    _END_OF_INPUT = 255

    def __init__(self, link: Link, count: int) -> None:
        self.link = link
        self.channels = [self._channel(number.to_bytes()) for number in range(count)]

    def _channel(self, prefix: bytes) -> Channel:
        return Channel(lambda data: self.link.send(prefix + data))

    async def listen(self) -> None:
        while message := await self.link.receive():
            if message[0] < len(self.channels):
                await self.channels[message[0]].feed(message[1:])
            elif message[0] == self._END_OF_INPUT and self.link.protocol.startswith("v5."):
                if len(message) != 2 or message[1] >= len(self.channels):
                    raise ProtocolError("a close signal names no channel")
                self.channels[message[1]].end_input()


async def converse(
    http: web.BaseRequest, multiplexer: Multiplexer, work: Callable[[], Coroutine[Any, Any, None]]
) -> web.StreamResponse:
    """Accept the upgrade, and do `work` until it ends or the client leaves."""
    with suppress(ConnectionError):
        await multiplexer.link.accept()
        conversation = asyncio.create_task(_converse(multiplexer, work))
        try:
            await asyncio.shield(conversation)
        except asyncio.CancelledError:
            # The connection is lost. Many clients leave as soon as they have sent their input.
            with suppress(TimeoutError):
                await asyncio.wait_for(conversation, LINGER_SECONDS)
            raise
        finally:
            if http.transport:
                http.transport.close()
    return multiplexer.link.response


async def _converse(multiplexer: Multiplexer, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    async def listen() -> None:
        try:
            await multiplexer.listen()
        except ProtocolError as error:
            log.info("ending a stream: %s", error)
        for channel in multiplexer.channels:
            channel.end_input()
        for channel in list(multiplexer.channels):
            await channel.delivered.wait()

    listening = asyncio.create_task(listen())
    try:
        await until_first(work(), asyncio.shield(listening))
        for channel in multiplexer.channels:
            channel.drop_input()
        for channel in list(multiplexer.channels):
            await channel.close()
        await multiplexer.link.finish()
        # Closing first could reset the connection, and with it lose output that the client has yet to read.
        with suppress(TimeoutError):
            await asyncio.wait_for(listening, GOODBYE_SECONDS)
    finally:
        listening.cancel()
