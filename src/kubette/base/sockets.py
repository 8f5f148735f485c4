"""Plain sockets on the event loop."""

import asyncio
import socket


async def connected(fresh: socket.socket, address: str, port: int) -> socket.socket:
    """The socket, connected and non-blocking. It is closed if that fails."""
    try:
        fresh.setblocking(False)
        await asyncio.get_running_loop().sock_connect(fresh, (address, port))
    except BaseException:
        fresh.close()
        raise
    return fresh
