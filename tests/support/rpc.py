"""A gRPC server for the plugins, drivers and runtimes that tests play."""

import asyncio
from contextlib import asynccontextmanager

from kubette.base.sockets import short_path
from kubette.rpc.server import Server


@asynccontextmanager
async def serving_unix(api, handlers, path):
    server = Server(api, handlers)
    with short_path(path) as address:
        listener = await asyncio.get_running_loop().create_unix_server(server, address)
        try:
            yield
        finally:
            listener.close()
            server.hang_up()
            path.unlink(missing_ok=True)
