"""gRPC over Windows' named pipes."""

import asyncio
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubette.rpc.channel import Dial


def pipe_path(url: str) -> str:
    r"""`npipe://./pipe/NAME` and `npipe:////./pipe/NAME` both mean `\\.\pipe\NAME`. Raises ValueError."""
    found = re.fullmatch(r"npipe:(?://|////)\./pipe/(.+)", url.replace("\\", "/"))
    if not found or {"", ".", ".."} & set(found[1].split("/")):
        raise ValueError(f"{url!r} is not a named pipe of this machine, such as npipe://./pipe/containerd-containerd")
    return "\\\\.\\pipe\\" + found[1].replace("/", "\\")


def named_pipe(path: str) -> "Dial":
    async def dial(factory: Callable[[], Any]) -> Any:
        if not (connect := getattr(asyncio.get_running_loop(), "create_pipe_connection", None)):
            raise OSError("named pipes exist only on Windows")
        transport, protocol = await connect(factory, path)
        try:
            # Unlike a socket's, this connection is returned a turn of the loop before its protocol is told.
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            transport.close()
            raise
        return transport, protocol

    return dial
