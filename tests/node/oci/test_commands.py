"""Streaming exec and attach, with each OCI runtime."""

import asyncio

import pytest

from kubette.api.streams import Stdio, TerminalSize
from kubette.node.runtime import RuntimeFailure, Security
from tests.support.containers import nodes
from tests.support.programs import require


class Console:
    def __init__(self, stdin=b"", *, tty=False):
        self.stdio = Stdio(bool(stdin), True, not tty, tty)
        self.printed = {"stdout": b"", "stderr": b""}
        self.spoke = asyncio.Event()
        self._stdin, self._sizes = stdin, asyncio.Queue()
        self._sizes.put_nowait(TerminalSize(columns=100, rows=30))
        self.next_size = self._sizes.get

    async def read(self):
        data, self._stdin = self._stdin, b""
        return data

    async def write(self, output, data):
        self.printed[output] += data
        self.spoke.set()


@pytest.fixture(params=["crun", "runc"])
async def node(request, tmp_path, store):
    require(request.param)
    async with nodes(tmp_path / "nodes", store, program=request.param) as (node,):
        yield node


async def test_exec(node):
    container = await node.start("exec sleep 600", security=Security(user=1000), tty=True)

    async def run(script, **options):
        console = Console(**options)
        return await node.runtime.exec(container, ["sh", "-c", script], console), *console.printed.values()

    assert await run("cat; id -u >/dev/stderr; exit 3", stdin=b"in") == (3, b"in", b"1000\n")
    assert await run("kill -9 $$") == (137, b"", b"")
    assert await run("sleep 600 & echo not waited for") == (0, b"not waited for\n", b"")
    # crun sets the size while the command is already starting.
    sized = 'until [ "$(stty size 2>/dev/null)" ]; do sleep 0.05; done; stty size </dev/tty; exit 4'
    assert await run(sized, tty=True) == (4, b"30 100\r\n", b"")
    assert await node.shell(container, "tty") == "not a tty\n"
    for tty in (False, True):
        with pytest.raises(RuntimeFailure, match="no-such-program"):
            await node.runtime.exec(container, ["no-such-program"], Console(tty=tty))


async def test_a_command_outlives_its_caller_but_cannot_print_for_ever(node):
    container = await node.start("until [ -e /ended ]; do sleep 0.05; done; cat /ended")
    script = "yes; echo $? >/ending; mv /ending /ended"
    command = asyncio.create_task(node.runtime.exec(container, ["sh", "-c", script], console := Console()))
    await console.spoke.wait()
    command.cancel()
    assert await node.log(container, follow=True) == "141\n"


async def test_stdin_stays_open_between_callers(node):
    container = await node.start("read first; read second; echo $first $second", stdin=True)
    for line in (b"one\n", b"two\n"):
        await node.runtime.attach(container, Console(line))
    assert sorted((await node.log(container, follow=True)).split()) == ["one", "two"]
