import asyncio
import socket

import pytest

from kubette.node.handlers import reach

REPLIES = {
    "/ok": "HTTP/1.1 204 No Content",
    "/broken": "HTTP/1.0 500 Oops",
    "/moved": "HTTP/1.1 302 Found\r\nLocation: /broken",
    "/away": "HTTP/1.1 302 Found\r\nLocation: http://elsewhere.invalid/broken",
    "/loop": "HTTP/1.1 302 Found\r\nLocation: /loop",
    "/garbage": "SSH-2.0",
}


class Pod:
    """Stands for a runtime, and answers every connection itself."""

    def __init__(self):
        self.requests, self.tasks = [], []

    async def connect(self, address, port):
        ours, theirs = socket.socketpair()
        self.tasks.append(asyncio.create_task(self._serve(ours)))
        return theirs

    async def _serve(self, connection):
        reader, writer = await asyncio.open_connection(sock=connection)
        self.requests.append(request := (await reader.readuntil(b"\r\n\r\n")).decode())
        if reply := REPLIES.get(request.split()[1]):
            writer.write(f"{reply}\r\n\r\n".encode())
        await reader.read()
        writer.close()


async def probe(pod, path, timeout=30, **more):
    problem = await reach(pod, {"httpGet": {"host": "192.0.2.1", "port": 80, "path": path, **more}}, timeout)
    await asyncio.gather(*pod.tasks, return_exceptions=True)
    return problem


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("ok", None),
        ("/away", None),
        ("/broken", "statuscode: 500"),
        ("/moved", "statuscode: 500"),
        ("/loop", "stopped after 10 redirects"),
        ("/garbage", "malformed HTTP response"),
    ],
)
async def test_outcomes(path, problem):
    found = await probe(Pod(), path)
    assert problem in found if problem else found is None


async def test_silence_is_a_time_out():
    assert (await probe(Pod(), "/silent", 0.01)).endswith("i/o timeout")


async def test_headers_replace_the_usual_ones_and_stay_text():
    pod = Pod()
    await probe(pod, "/ok", httpHeaders=[{"name": "host", "value": "shop"}, {"name": "Accept", "value": ""}])
    assert pod.requests == [
        "GET /ok HTTP/1.1\r\nUser-Agent: kube-probe/1.34\r\nConnection: close\r\nHost: shop\r\n\r\n"
    ]
    assert "line break" in await probe(pod, "/ok", httpHeaders=[{"name": "A", "value": "1\r\nB: 2"}])
