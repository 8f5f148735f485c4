import os
import sys

import pytest
from aiohttp import web

from kubette.node.images import ImageStore
from tests.node.images.building import Layout, digest
from tests.support.programs import unavailable


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(root):
    return ImageStore(root)


@pytest.fixture
def layout():
    return Layout()


@pytest.fixture(scope="session")
def as_root():
    if sys.platform != "linux" or os.geteuid():
        unavailable("unpacking layers takes root on Linux")


class Mock:
    """Serves a layout. `hook` sees each request first, and may answer it."""

    def __init__(self, layout):
        self.layout, self.tags, self.requests, self.hook = layout, {}, [], None

    async def handle(self, request):
        self.requests.append(request)
        if self.hook and (response := await self.hook(request)) is not None:
            return response
        key = self.tags.get(name := request.path.rpartition("/")[2], {"digest": name})["digest"]
        if key not in self.layout.blobs:
            return web.Response(status=404)
        return web.Response(body=self.layout.blobs[key], headers={"Docker-Content-Digest": key})

    def offer(self, descriptor, tag="1"):
        self.tags[tag] = descriptor
        return f"{self.host}/team/app:{tag}"

    def fetches(self, content):
        return sum(request.path.endswith(digest(content)) for request in self.requests)


@pytest.fixture
async def serve(layout):
    runners = []

    async def start(tls=None):
        mock = Mock(layout)
        runners.append(runner := web.ServerRunner(web.Server(mock.handle, handler_cancellation=True)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        mock.host = f"127.0.0.1:{runner.addresses[0][1]}"
        return mock

    yield start
    for runner in runners:
        await runner.cleanup()
