"""The server's side of a SPDY connection. Only the client opens streams."""

import asyncio
from collections.abc import Collection, Mapping
from typing import NamedTuple

from kubette.api.spdy_frames import (
    CANCELLED,
    REFUSED,
    Accept,
    Data,
    Decoder,
    Encoder,
    Frame,
    GoAway,
    Open,
    Ping,
    Reset,
)
from kubette.apiserver.streams.channels import Channel
from kubette.apiserver.streams.links import Link, ProtocolError

OPENING_SECONDS = 30
"""For a client to open all the streams that belong together."""


class Stream(NamedTuple):
    id: int
    headers: Mapping[str, str]
    channel: Channel

    @property
    def type(self) -> str:
        return self.headers.get("streamtype", "")


class SpdyStreams:
    def __init__(self, link: Link, most_streams: int) -> None:
        """A stream counts towards `most_streams` until it is released."""
        self.link, self._most_streams = link, most_streams
        self.opened: asyncio.Queue[Stream] = asyncio.Queue()
        self._channels: dict[int, Channel] = {}
        self._encoder, self._decoder = Encoder(), Decoder()
        self._last_id = 0

    @property
    def channels(self) -> Collection[Channel]:
        return self._channels.values()

    async def _send(self, frame: Frame) -> None:
        await self.link.send(self._encoder.encode(frame))

    async def listen(self) -> None:
        while piece := await self.link.receive():
            for frame in self._decoder.decode(piece):
                if isinstance(frame, GoAway):
                    return
                await self._take(frame)

    async def _take(self, frame: Frame) -> None:
        match frame:
            case Open():
                await self._open(frame)
            case Data(stream, data, last) if channel := self._channels.get(stream):
                await channel.feed(data)
                if last:
                    channel.end_input()
            case Reset(stream) if channel := self._channels.get(stream):
                channel.end_input()
                channel.abandoned.set()
            case Ping():
                await self._send(frame)

    async def _open(self, frame: Open) -> None:
        stream = frame.stream
        if stream <= self._last_id or stream % 2 == 0:
            raise ProtocolError(f"stream {stream} cannot follow stream {self._last_id}")
        self._last_id = stream
        if len(self._channels) >= self._most_streams:
            await self._send(Reset(stream, REFUSED))
            return
        await self._send(Accept(stream))
        channel = Channel(lambda data: self._send(Data(stream, data)), lambda: self._send(Data(stream, b"", True)))
        if frame.last:
            channel.end_input()
        self._channels[stream] = channel
        self.opened.put_nowait(Stream(stream, frame.headers, channel))

    async def release(self, stream: Stream) -> None:
        """End both directions, and forget the stream."""
        stream.channel.drop_input()
        del self._channels[stream.id]
        await stream.channel.close()

    async def reject(self, stream: Stream) -> None:
        stream.channel.drop_input()
        del self._channels[stream.id]
        await self._send(Reset(stream.id, CANCELLED))
