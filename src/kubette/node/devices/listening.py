"""A gRPC socket that costs next to nothing until somebody connects."""

import asyncio
import functools
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from kubette.base.sockets import short_path
from kubette.base.tasks import Tasks

if TYPE_CHECKING:
    from kubette.rpc.server import Handler, Server


async def listen(path: Path, table: str, handlers: Mapping[str, "Handler"], tasks: Tasks) -> None:
    """Serve until `tasks` close."""
    stack = ExitStack()
    tasks.on_close(stack.close)

    @functools.cache
    def server() -> "Server":
        from kubette.rpc.messages import api
        from kubette.rpc.server import Server

        stack.callback((made := Server(api(table), handlers)).hang_up)
        return made

    path.unlink(missing_ok=True)
    address = stack.enter_context(short_path(path))
    stack.callback(path.unlink, missing_ok=True)
    stack.callback((await asyncio.get_running_loop().create_unix_server(lambda: server()(), address)).close)
