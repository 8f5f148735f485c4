"""Upgraded connections."""

import asyncio
import base64
from collections import deque
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress
from typing import Any, Protocol, cast

from aiohttp import WSCloseCode, WSMsgType

from kubette.api.status import BadRequest, Forbidden
from kubette.api.streams import ProtocolError as ProtocolError
from kubette.apiserver import web

MOST_MESSAGE_BYTES = 32 * 2**20
_MOST_UNREAD_PIECES = 4
_VERSION_HEADER = "X-Stream-Protocol-Version"


class Link(Protocol):
    @property
    def protocol(self) -> str: ...

    @property
    def response(self) -> web.StreamResponse: ...

    async def accept(self) -> None:
        """Answer with 101. Until then the request can still be refused."""

    async def receive(self) -> bytes:
        """Empty once the client has left and all that it sent has been received."""

    async def send(self, data: bytes) -> None:
        """Does nothing if the client has left."""

    async def finish(self) -> None:
        """Tell the client that nothing more will come."""


def upgrade_of(http: web.BaseRequest) -> str:
    """Either "websocket" or "spdy/3.1"."""
    wanted = http.headers.get("Upgrade", "").strip().lower()
    if "upgrade" not in ",".join(http.headers.getall("Connection", ())).lower() or not wanted:
        raise BadRequest("Upgrade request required")
    if wanted not in ("websocket", "spdy/3.1"):
        raise BadRequest(f"unable to upgrade: {wanted!r} is neither websocket nor SPDY/3.1")
    return wanted


def _negotiate(headers: Sequence[str], supported: Collection[str]) -> str:
    """The client's first choice. One that names none speaks the oldest version."""
    offered = [name.strip() for header in headers for name in header.split(",") if name.strip()]
    chosen = next((name for name in offered if name in supported), "")
    if offered and not chosen:
        raise Forbidden(f"unable to upgrade: unable to negotiate protocol: server accepts [{' '.join(supported)}]")
    return chosen


async def _sent(sending: Awaitable[object]) -> None:
    async def quietly() -> None:
        with suppress(ConnectionError):
            await sending

    # All of aiohttp's senders wait on one future, so cancelling one of them would cancel the rest.
    await asyncio.shield(quietly())


class WebSocketLink:
    def __init__(self, http: web.BaseRequest, supported: Collection[str]) -> None:
        self._http = http
        self.protocol = _negotiate(http.headers.getall("Sec-WebSocket-Protocol", ())[:1], supported)
        self.response = web.WebSocketResponse(
            protocols=[self.protocol], autoclose=False, compress=False, max_msg_size=MOST_MESSAGE_BYTES
        )
        self._in_base64 = "base64" in self.protocol
        if not self.response.can_prepare(http):
            raise BadRequest("unable to upgrade: the WebSocket handshake lacks a valid key or version")

    async def accept(self) -> None:
        await self.response.prepare(self._http)

    async def receive(self) -> bytes:
        while True:
            try:
                message = await self.response.receive()
            except ConnectionError:  # A ping could not be answered, but more may have arrived behind it.
                continue
            if message.type not in (WSMsgType.BINARY, WSMsgType.TEXT):
                return b""
            if data := message.data.encode() if isinstance(message.data, str) else cast(bytes, message.data):
                return _from_base64(data) if self._in_base64 else data

    async def send(self, data: bytes) -> None:
        if self._in_base64:
            channel, data = (chr(ord("0") + data[0]), data[1:]) if "channel" in self.protocol else ("", data)
            await _sent(self.response.send_str(channel + base64.b64encode(data).decode()))
        else:
            await _sent(self.response.send_bytes(data))

    async def finish(self) -> None:
        # aiohttp's own `close` would drop the connection at once, since another task is receiving.
        await _sent(self.response.send_frame(WSCloseCode.OK.to_bytes(2), WSMsgType.CLOSE))


def _from_base64(message: bytes) -> bytes:
    try:
        return bytes([message[0] - ord("0")]) + base64.b64decode(message[1:])
    except ValueError as error:
        raise ProtocolError(f"a message is not a digit followed by base64: {error}") from None


class RawLink:
    """The connection itself, after an upgrade to SPDY."""

    def __init__(self, http: web.BaseRequest, supported: Collection[str]) -> None:
        self._http = http
        self.protocol = _negotiate(http.headers.getall(_VERSION_HEADER, ()), supported)
        headers = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
        if self.protocol:
            headers[_VERSION_HEADER] = self.protocol
        self.response = web.StreamResponse(status=101, headers=headers)
        self._unread: deque[bytes] = deque()
        self._arrived = asyncio.Event()

    async def accept(self) -> None:
        self._http.protocol.set_parser(cast(Any, self))
        self.response.force_close()
        await self.response.prepare(self._http)

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        """aiohttp calls this and `feed_eof`, as it would a WebSocket's parser."""
        self._unread.append(bytes(data))
        self._arrived.set()
        if len(self._unread) == _MOST_UNREAD_PIECES and (transport := self._http.transport):
            transport.pause_reading()
        return False, b""

    def feed_eof(self) -> None:
        self._unread.append(b"")
        self._arrived.set()

    async def receive(self) -> bytes:
        while not self._unread:
            self._arrived.clear()
            await self._arrived.wait()
        data = self._unread.popleft()
        if len(self._unread) == _MOST_UNREAD_PIECES - 1 and (transport := self._http.transport):
            transport.resume_reading()
        return data

    async def send(self, data: bytes) -> None:
        await _sent(self.response.write(data))

    async def finish(self) -> None:
        """The end of each stream has said so already."""
