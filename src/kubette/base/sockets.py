"""Plain sockets on the event loop."""

import asyncio
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_PATH = 107


@contextmanager
def short_path(path: Path) -> Iterator[str]:
    """A name for it that a Unix socket may have, however deep it lies."""
    if sys.platform != "linux" or len(os.fsencode(path)) <= _LONGEST_PATH:
        yield str(path)
        return
    directory = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)


async def connected(fresh: socket.socket, address: str, port: int) -> socket.socket:
    """The socket, connected and non-blocking. It is closed if that fails."""
    try:
        fresh.setblocking(False)
        await asyncio.get_running_loop().sock_connect(fresh, (address, port))
    except BaseException:
        fresh.close()
        raise
    return fresh
