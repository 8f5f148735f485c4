"""Joins a caller's console to a container's first process, through the socket of its conmon."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

from kubette.api.streams import Console
from kubette.base.sockets import short_path
from kubette.base.tasks import Tasks, until_first

# Each packet from conmon begins with the number of its stream, and none is longer than this.
_STDERR, _PACKET = 3, 8192
_RESIZE = 1


async def attach(bundle: Path, console: Console, *, tty: bool, closes_stdin: bool) -> None:
    """Where the end of the caller's stdin `closes_stdin` of the container, it does not detach."""
    loop = asyncio.get_running_loop()

    async def pass_on() -> None:
        with suppress(ConnectionError):
            while packet := await loop.sock_recv(connection, 1 + _PACKET):
                await console.write("stderr" if packet[0] == _STDERR else "stdout", packet[1:])

    async def take_in() -> None:
        with suppress(OSError):  # The container has exited, and its last output may be on the way.
            while data := await console.read():
                for start in range(0, len(data), _PACKET):
                    await loop.sock_sendall(connection, data[start : start + _PACKET])
            if console.stdio.stdin and not closes_stdin:
                return
            if console.stdio.stdin:
                connection.shutdown(socket.SHUT_WR)
        await asyncio.Event().wait()

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.setblocking(False)
        with short_path(bundle / "attach") as address:
            connection.connect(address)
        async with Tasks() as tasks:
            if tty:
                tasks.spawn(_follow_size(bundle, console), "resizing a terminal")
            await until_first(pass_on(), take_in())


async def _follow_size(bundle: Path, console: Console) -> None:
    while True:
        size = await console.next_size()
        with suppress(OSError), os.fdopen(os.open(bundle / "ctl", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as control:
            control.write(f"{_RESIZE} {size.rows} {size.columns}\n".encode())
