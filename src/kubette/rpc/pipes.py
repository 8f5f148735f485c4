"""gRPC over Windows' named pipes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubette.rpc.channel import Dial
    from kubette.rpc.messages import Api
    from kubette.rpc.server import Handler


def pipe_path(url: str) -> str:
    r"""`npipe://./pipe/NAME` and `npipe:////./pipe/NAME` both mean `\\.\pipe\NAME`. Raises ValueError."""
    found = re.fullmatch(r"npipe:(?://|////)\./pipe/(.+)", url.replace("\\", "/"))
    if not found or {"", ".", ".."} & set(found[1].split("/")):
        raise ValueError(f"{url!r} is not a named pipe of this machine, such as npipe://./pipe/containerd-containerd")
    return "\\\\.\\pipe\\" + found[1].replace("/", "\\")


def _proactor() -> Any:
    if not hasattr(loop := asyncio.get_running_loop(), "create_pipe_connection"):
        raise OSError("named pipes exist only on Windows")
    return loop


def named_pipe(path: str) -> "Dial":
    async def dial(factory: Callable[[], Any]) -> Any:
        transport, protocol = await _proactor().create_pipe_connection(factory, path)
        try:
            # Unlike a socket's, this connection is returned a turn of the loop before its protocol is told.
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            transport.close()
            raise
        return transport, protocol

    return dial


@asynccontextmanager
async def serving_pipe(api: "Api", handlers: Mapping[str, "Handler"], path: str) -> AsyncIterator[None]:
    from kubette.rpc.server import Server

    server = Server(api, handlers)
    (listener,) = await _proactor().start_serving_pipe(server, path)
    try:
        yield
    finally:
        listener.close()
        server.hang_up()
