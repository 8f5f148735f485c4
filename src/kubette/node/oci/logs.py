"""Reads logs in CRI's format: `<time> <stream> <F or P> <text>`, where P marks a piece of a longer line."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import IO

from kubette.node.oci.inotify import FileWatcher
from kubette.node.runtime import LogOptions

_BLOCK = 1 << 16


class Renderer:
    """Turns a log's bytes, in blocks of any size, into what `kubectl logs` prints."""

    def __init__(self, options: LogOptions) -> None:
        self._options = options
        self._unfinished = b""
        self._at_line_start = True
        self.room = options.limit_bytes

    def render(self, block: bytes) -> bytes:
        *entries, self._unfinished = (self._unfinished + block).split(b"\n")
        output = b"".join(map(self._entry, entries))[: self.room]
        if self.room is not None:
            self.room -= len(output)
        return output

    def _entry(self, entry: bytes) -> bytes:
        time, _, tag, text = [*entry.split(b" ", 3), b"", b"", b""][:4]
        if tag not in (b"F", b"P") or (self._options.since is not None and _instant(time) < self._options.since):
            return b""
        if self._options.timestamps and self._at_line_start:
            text = time.replace(b"+00:00", b"Z") + b" " + text
        self._at_line_start = tag == b"F"
        return text + b"\n" if tag == b"F" else text


def _instant(time: bytes) -> float:
    try:
        return datetime.fromisoformat(time.decode()).timestamp()
    except ValueError:
        return 0


def start_of_tail(file: IO[bytes], lines: int) -> int:
    """Where the last `lines` lines begin. It reads no more of the file than those."""
    position = file.seek(0, os.SEEK_END)
    carried, last = b"", True
    while position > 0:
        size = min(_BLOCK, position)
        position = file.seek(position - size)
        block = file.read(size) + carried
        # What follows the block's last newline is an entry that conmon is still writing, or nothing.
        *entries, unfinished = block.split(b"\n")
        end = position + len(block) - len(unfinished)
        carried = entries.pop(0) + b"\n" if position and entries else b""
        for entry in reversed(entries):
            if last or entry.split(b" ", 3)[2:3] == [b"F"]:
                if not lines:
                    return end
                lines -= 1
            last = False
            end -= len(entry) + 1
    return 0


async def read_log(
    path: Path, options: LogOptions, watcher: FileWatcher, exited: asyncio.Event
) -> AsyncGenerator[bytes, None]:
    renderer = Renderer(options)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        # Without an end fixed now, a container that writes fast would keep a plain read going for ever.
        end = path.stat().st_size
        if options.tail_lines is not None:
            file.seek(start_of_tail(file, options.tail_lines))
        if options.follow:
            written = stack.enter_context(watcher.watching(path))
            ending = asyncio.create_task(exited.wait())
            ending.add_done_callback(lambda _: written.set())
            stack.callback(ending.cancel)
        while renderer.room != 0 and (options.follow or file.tell() < end):
            if block := file.read(_BLOCK):
                if output := renderer.render(block):
                    yield output
                await asyncio.sleep(0)
            elif not options.follow or exited.is_set():
                return
            else:
                written.clear()
                await written.wait()
