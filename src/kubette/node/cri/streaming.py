"""exec, attach and port-forward, through the runtime's streaming server.

It is SPDY, since the WebSocket protocol of containerd 1.6 cannot tell a process that its input has ended.
"""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

from kubette.api.spdy_frames import Accept, Data, Decoder, Encoder, Frame, GoAway, Open, Ping, Reset
from kubette.api.streams import Console, Output, ProtocolError
from kubette.base.tasks import Tasks
from kubette.node.runtime import RuntimeFailure

log = logging.getLogger(__name__)

_BLOCK, _HANDSHAKE_SECONDS = 1 << 16, 30


class Session:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._encoder = reader, writer, Encoder()
        self._streams: dict[str, int] = {}
        self._accepted: dict[int, asyncio.Event] = {}

    def open(self, kind: str, **headers: str) -> None:
        self._streams[kind] = number = 2 * len(self._streams) + 1
        self._accepted[number] = asyncio.Event()
        self._writer.write(self._encoder.encode(Open(number, {"streamtype": kind, **headers})))

    async def send(self, kind: str, data: bytes, *, last: bool = False) -> None:
        # The server drops what comes for a stream before it has accepted it.
        await self._accepted[self._streams[kind]].wait()
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(self._encoder.encode(Data(self._streams[kind], data, last)))
        await self._writer.drain()

    async def received(self) -> AsyncIterator[tuple[str, bytes]]:
        """Each piece with the kind of its stream. An empty one is the end of that stream."""
        decoder, kinds = Decoder(), {number: kind for kind, number in self._streams.items()}
        with suppress(ConnectionError):
            while piece := await self._reader.read(_BLOCK):
                for frame in decoder.decode(piece):
                    if isinstance(frame, Data | Reset) and frame.stream in kinds:
                        if isinstance(frame, Data) and frame.data:
                            yield kinds[frame.stream], frame.data
                        if isinstance(frame, Reset) or frame.last:
                            yield kinds.pop(frame.stream), b""
                    elif isinstance(frame, GoAway):
                        return
                    else:
                        self._answer(frame)

    def _answer(self, frame: Frame) -> None:
        if isinstance(frame, Accept) and frame.stream in self._accepted:
            self._accepted[frame.stream].set()
        elif isinstance(frame, Ping) and not self._writer.is_closing():
            self._writer.write(self._encoder.encode(frame))


@asynccontextmanager
async def _session(url: str, protocol: str) -> AsyncIterator[Session]:
    place = urlsplit(url)
    head = f"POST {place.path} HTTP/1.1\r\nHost: {place.netloc}\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    head += f"X-Stream-Protocol-Version: {protocol}\r\nContent-Length: 0\r\n\r\n"
    try:
        connecting = asyncio.open_connection(place.hostname, place.port, ssl=place.scheme == "https" or None)
        reader, writer = await asyncio.wait_for(connecting, _HANDSHAKE_SECONDS)
        with closing(writer):
            writer.write(head.encode())
            reply = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _HANDSHAKE_SECONDS)
            if (status := reply.partition(b"\r\n")[0].decode(errors="replace")).split()[1:2] != ["101"]:
                raise RuntimeFailure(f"the runtime's streaming server answered {status}")
            yield Session(reader, writer)
    except (OSError, EOFError, ProtocolError, asyncio.LimitOverrunError) as error:
        raise RuntimeFailure(f"the runtime's streaming server failed: {str(error) or 'timed out'}") from None


def wanted_streams(console: Console, *, tty: bool) -> dict[str, bool]:
    """As a request names them. A runtime wants at least one."""
    stdin, stderr = console.stdio.stdin, console.stdio.stderr and not tty
    return {"stdin": stdin, "stdout": console.stdio.stdout or not (stdin or stderr), "stderr": stderr, "tty": tty}


def _exit_code(report: bytes) -> int:
    try:
        status = json.loads(report)
    except ValueError:
        raise RuntimeFailure("the connection to the runtime was lost") from None
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise RuntimeFailure(status.get("message", "").rpartition(" in container: ")[2])


async def converse(url: str, wanted: dict[str, bool], console: Console) -> int:
    """Join a process to the console until it ends, and return its exit code."""

    async def pass_input() -> None:
        with suppress(OSError):
            while data := await console.read():
                await session.send("stdin", data)
            await session.send("stdin", b"", last=True)

    async def pass_sizes() -> None:
        with suppress(OSError):
            while size := await console.next_size():
                await session.send("resize", json.dumps({"Width": size.columns, "Height": size.rows}).encode())

    outputs: dict[str, Output] = {"stdout": "stdout", "stderr": "stderr"}
    async with _session(url, "v4.channel.k8s.io") as session, Tasks() as tasks:
        session.open("error")
        for name in filter(wanted.get, wanted):
            session.open("resize" if name == "tty" else name)
        if wanted["stdin"]:
            tasks.spawn(pass_input(), "stdin")
        if wanted["tty"]:
            tasks.spawn(pass_sizes(), "terminal sizes")
        report = b""
        async for kind, data in session.received():
            if kind == "error":
                report += data
            elif kind in outputs and data:
                await console.write(outputs[kind], data)
    return _exit_code(report)


async def forward(url: str, port: int, near: socket.socket) -> None:
    """Carry bytes between a socket, which is closed at the end, and a port of the pod."""
    loop = asyncio.get_running_loop()

    async def send() -> None:
        with suppress(OSError):
            while data := await loop.sock_recv(near, _BLOCK):
                await session.send("data", data)
            await session.send("data", b"", last=True)

    try:
        async with _session(url, "portforward.k8s.io") as session, Tasks() as tasks:
            for kind in ("error", "data"):
                session.open(kind, port=str(port), requestid="0")
            tasks.spawn(send(), "forwarding")
            async for kind, data in session.received():
                if kind == "error" and data:
                    raise RuntimeFailure(data.decode(errors="replace"))
                if kind == "data" and not data:
                    return
                await loop.sock_sendall(near, data)
    except RuntimeFailure as error:
        log.info("forwarding port %d: %s", port, error)
    finally:
        near.close()
