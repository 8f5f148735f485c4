"""The protocols of exec and attach, named `channel.k8s.io`.

Version 3 added the terminal's size, version 4 a Status with the exit code, and version 5 a way to end stdin over a
WebSocket.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from kubette.api.objects import Object
from kubette.api.status import ApiError
from kubette.api.streams import Output, Run, Session, Stdio, TerminalSize
from kubette.apiserver import web
from kubette.apiserver.streams.channels import Channel, NumberedChannels, converse
from kubette.apiserver.streams.links import RawLink, WebSocketLink, upgrade_of
from kubette.apiserver.streams.spdy import OPENING_SECONDS, SpdyStreams
from kubette.base.tasks import Tasks

_BY_NUMBER = ("stdin", "stdout", "stderr", "error", "resize")
_OVER_SPDY = [f"{version}channel.k8s.io" for version in ("v4.", "v3.", "v2.", "")]
_OVER_WEBSOCKET = [f"{version}channel.k8s.io" for version in ("v5.", "v4.", "v4.base64.", "base64.", "")]
_MOST_SIZE_BYTES = 1024


async def serve_session(http: web.BaseRequest, session: Session) -> web.StreamResponse:
    asked = {"error", *(name for name in ("stdin", "stdout", "stderr") if getattr(session.stdio, name))}
    serve = _over_websocket if upgrade_of(http) == "websocket" else _over_spdy
    return await serve(http, session.stdio, asked, await session.open())


async def _over_websocket(http: web.BaseRequest, stdio: Stdio, asked: set[str], run: Run) -> web.StreamResponse:
    numbered = NumberedChannels(WebSocketLink(http, _OVER_WEBSOCKET), len(_BY_NUMBER))
    channels = {}
    for name, channel in zip(_BY_NUMBER, numbered.channels, strict=True):
        if name in asked or name == "resize":
            channels[name] = channel
        else:
            channel.drop_input()

    async def work() -> None:
        # An empty message tells the client that the connection stands.
        await next(channels[name] for name in ("stdout", "stderr", "error") if name in channels).write(b"")
        await _carry_out(run, stdio, channels, numbered.link.protocol)

    return await converse(http, numbered, work)


async def _over_spdy(http: web.BaseRequest, stdio: Stdio, asked: set[str], run: Run) -> web.StreamResponse:
    spdy = SpdyStreams(RawLink(http, _OVER_SPDY), len(_BY_NUMBER))
    expected = asked | {"resize"} if stdio.tty and spdy.link.protocol.startswith(("v3.", "v4.")) else asked

    async def work() -> None:
        channels: dict[str, Channel] = {}
        try:
            async with asyncio.timeout(OPENING_SECONDS):
                while missing := expected - channels.keys():
                    if (stream := await spdy.opened.get()).type in missing:
                        channels[stream.type] = stream.channel
                    else:
                        stream.channel.drop_input()
        except TimeoutError:
            return
        await _carry_out(run, stdio, channels, spdy.link.protocol)

    return await converse(http, spdy, work)


async def _carry_out(run: Run, stdio: Stdio, channels: Mapping[str, Channel], protocol: str) -> None:
    for name in channels.keys() - {"stdin", "resize"}:
        channels[name].drop_input()
    console = _Console(stdio, channels)
    async with Tasks() as tasks:
        if "resize" in channels:
            tasks.spawn(console.follow_sizes(channels["resize"]), "following a terminal's size")
        try:
            status = _exit_status(await run(console))
        except ApiError as error:
            status = error.status()
        finally:
            console.close()
    if protocol.startswith(("v4.", "v5.")):
        await channels["error"].write(msgspec.json.encode(status))
    elif "message" in status:
        await channels["error"].write(status["message"].encode())


def _exit_status(code: int) -> Object:
    if not code:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: command terminated with exit code {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


class _Console:
    def __init__(self, stdio: Stdio, channels: Mapping[str, Channel]) -> None:
        self.stdio, self._channels = stdio, dict(channels)
        self._size = TerminalSize(0, 0)
        self._resized = asyncio.Event()

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].drop_input()

    async def read(self) -> bytes:
        return await self._channels["stdin"].read() if "stdin" in self._channels else b""

    async def write(self, output: Output, data: bytes) -> None:
        if data and output in self._channels:
            await self._channels[output].write(data)

    async def next_size(self) -> TerminalSize:
        await self._resized.wait()
        self._resized.clear()
        return self._size

    async def follow_sizes(self, channel: Channel) -> None:
        """Sizes are JSON objects, one after the other, of which only the latest matters."""
        unfinished = b""
        while data := await channel.read():
            finished, _, unfinished = (unfinished + data)[-_MOST_SIZE_BYTES:].rpartition(b"}")
            with suppress(msgspec.DecodeError):
                size = msgspec.json.decode(b"{%b}" % finished.rpartition(b"{")[2].lower(), type=dict[str, int])
                if size and all(0 <= number < 2**16 for number in size.values()):
                    self._size = TerminalSize(size.get("width", 0), size.get("height", 0))
                    self._resized.set()
