"""A command in a running container, joined to a caller's console."""

import asyncio
import fcntl
import os
import struct
import termios
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from kubette.api.streams import Console, Output
from kubette.base.tasks import Tasks, until_first
from kubette.node.oci.engine import Engine
from kubette.node.runtime import RuntimeFailure

_PIECE = 64 * 1024
_MOST_LATE_BYTES = 2**20
"""Of output that is read after the command has exited, or its caller has left. Then its pipes are closed."""
_FIRST_SIZE_SECONDS = 0.1


async def run_command(engine: Engine, tasks: Tasks, bundle: Path, process: Mapping[str, Any], console: Console) -> int:
    """The command belongs to `tasks`, so that it outlives a caller who leaves."""
    command = _Command(engine, bundle, console)
    running = tasks.spawn(command.run(process), f"a command in container {bundle.name}")
    try:
        await asyncio.wait([running])
    finally:
        command.left.set()
    if isinstance(command.outcome, Exception):
        raise command.outcome
    return command.outcome


class _Command:
    def __init__(self, engine: Engine, bundle: Path, console: Console) -> None:
        self._engine, self._bundle, self._console = engine, bundle, console
        self.left, self._exited = asyncio.Event(), asyncio.Event()
        self.outcome: int | Exception = RuntimeFailure("the node has stopped")

    async def run(self, process: Mapping[str, Any]) -> None:
        try:
            await (self._on_terminal if self._console.stdio.tty else self._on_pipes)(process)
        except (OSError, RuntimeFailure) as error:
            self.outcome = error

    async def _on_pipes(self, process: Mapping[str, Any]) -> None:
        with ExitStack() as ours:
            with ExitStack() as theirs:
                their_stdin, stdin = _pipe(theirs, ours)
                stdout, their_stdout = _pipe(ours, theirs)
                stderr, their_stderr = _pipe(ours, theirs)
                for file in (stdin, stdout, stderr):
                    os.set_blocking(file.fileno(), False)
                descriptors = [file.fileno() for file in (their_stdin, their_stdout, their_stderr)]
                pid = await self._engine.launch(self._bundle, process, descriptors, lambda: stderr.read(_PIECE) or b"")

            async def feed() -> None:
                with stdin:
                    await self._take_in(stdin)

            async with Tasks() as tasks:
                tasks.spawn(feed(), "feeding a command")
                await self._until_exit(pid, {"stdout": stdout, "stderr": stderr})

    async def _on_terminal(self, process: Mapping[str, Any]) -> None:
        # Clients send the size as soon as they are connected, and many programs ask for it only as they start.
        with suppress(TimeoutError):
            size = await asyncio.wait_for(self._console.next_size(), _FIRST_SIZE_SECONDS)
            process = {**process, "consoleSize": {"height": size.rows, "width": size.columns}}
        pid, terminal = await self._engine.launch_on_terminal(self._bundle, process)
        # Closing the terminal hangs up.
        with terminal:
            async with Tasks() as tasks:
                tasks.spawn(self._take_in(terminal), "feeding a terminal")
                tasks.spawn(self._follow_size(terminal), "resizing a terminal")
                await until_first(self._until_exit(pid, {"stdout": terminal}), self.left.wait())

    async def _until_exit(self, pid: int, outputs: Mapping[Output, FileIO]) -> None:
        async with Tasks() as tasks:
            passing = [tasks.spawn(self._pass_on(file, name), "passing on output") for name, file in outputs.items()]
            code = await self._engine.exit_code(pid)
            self._exited.set()
            await asyncio.wait(passing)
            self.outcome = code

    async def _take_in(self, sink: FileIO) -> None:
        loop = asyncio.get_running_loop()
        while data := memoryview(await self._console.read()):
            with suppress(OSError):  # The command has closed its stdin.
                while data := data[sink.write(data) or 0 :]:
                    await _ready(sink, loop.add_writer, loop.remove_writer)

    async def _pass_on(self, source: FileIO, output: Output) -> None:
        """The end is not waited for, which a process in the background could put off for ever."""
        loop, room = asyncio.get_running_loop(), _MOST_LATE_BYTES
        with suppress(OSError):  # This is how a terminal says that nobody has it open.
            while room > 0 and (data := source.read(_PIECE)) != b"":
                if data:
                    room -= len(data) * (self._exited.is_set() or self.left.is_set())
                    await self._console.write(output, data)
                    await asyncio.sleep(0)
                elif self._exited.is_set():
                    return
                else:
                    await until_first(_ready(source, loop.add_reader, loop.remove_reader), self._exited.wait())
        if not self._console.stdio.tty:
            source.close()

    async def _follow_size(self, terminal: FileIO) -> None:
        while True:
            size = await self._console.next_size()
            fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HH4x", size.rows, size.columns))


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[FileIO, FileIO]:
    source, sink = os.pipe()
    return reader.enter_context(FileIO(source, "r")), writer.enter_context(FileIO(sink, "w"))


async def _ready(file: FileIO, add: Callable[[int, Callable[[], None]], None], remove: Callable[[int], bool]) -> None:
    ready = asyncio.Event()
    add(file.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        remove(file.fileno())
