"""Reads logs in CRI's format: `<time> <stream> <F or P> <text>`, where P marks a piece of a longer line."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import IO, Protocol

from kubette.base.tasks import until_first
from kubette.base.win32 import open_sharing
from kubette.node.runtime import LogOptions

_BLOCK = 1 << 16
_POLL_SECONDS = 0.2


class Watcher(Protocol):
    def watching(self, path: Path) -> AbstractContextManager[asyncio.Event]:
        """An event that is set on each write, and when the file loses a name."""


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
        # What follows the block's last newline is an entry that is still being written, or nothing.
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


def _rotated(path: Path) -> list[Path]:
    """`log.1`, `log.2` and so on, the oldest first."""
    numbered = (each for each in path.parent.glob(f"{path.name}.*") if each.suffix[1:].isdecimal())
    return sorted(numbered, key=lambda each: int(each.suffix[1:]))


def rotate(path: Path, most_files: int) -> Path:
    """Give the file a second name, under which it stays when its writer puts a new one in its place."""
    earlier = _rotated(path)
    os.link(path, name := Path(f"{path}.{int(earlier[-1].suffix[1:]) + 1 if earlier else 1}"))
    for each in earlier[: max(len(earlier) + 2 - most_files, 0)]:
        each.unlink()
    return name


def remove_log(path: Path) -> None:
    for each in (*_rotated(path), path):
        each.unlink(missing_ok=True)


def log_bytes(path: Path) -> int:
    return sum(each.stat().st_size for each in (*_rotated(path), path))


def _inode(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_ino


class _Files:
    """A log's files, read as one. They are held open, so a rotation takes nothing from under the reader."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files: list[IO[bytes]] = []
        self._open_newer()

    @property
    def newest(self) -> IO[bytes]:
        return self._files[-1]

    def _open_newer(self) -> None:
        newer: list[IO[bytes]] = []
        for path in (self._path, *reversed(_rotated(self._path))):
            file = open(path, "rb", opener=open_sharing)  # noqa: SIM115
            if self._files and _inode(file) == _inode(self._files[-1]):
                file.close()
                break
            if newer and _inode(file) == _inode(newer[0]):
                file.close()
            else:
                newer.insert(0, file)
        self._files += newer

    def skip_to_tail(self, lines: int) -> None:
        for file in reversed(self._files):
            start = file.seek(start_of_tail(file, lines))
            lines -= lines if start else sum(entry.split(b" ", 3)[2:3] == [b"F"] for entry in file)
            file.seek(start)
            if lines <= 0:
                while self._files[0] is not file:
                    self._files.pop(0).close()
                return

    def unread(self) -> int:
        return sum(os.fstat(file.fileno()).st_size - file.tell() for file in self._files)

    def read(self) -> bytes:
        # Before the read, since only a file that has been replaced is sure to have all of its content.
        if len(self._files) == 1 and self._path.stat().st_ino != _inode(self._files[0]):
            self._open_newer()
        while not (block := self._files[0].read(_BLOCK)) and len(self._files) > 1:
            self._files.pop(0).close()
        return block

    def close(self) -> None:
        while self._files:
            self._files.pop().close()


async def read_log(
    path: Path, options: LogOptions, watcher: Watcher | None, exited: asyncio.Event, steady: asyncio.Event | None = None
) -> AsyncGenerator[bytes, None]:
    """`steady` is clear during a rotation that takes more than one step."""
    renderer = Renderer(options)
    with closing(_Files(path)) as files, ExitStack() as watch:
        watched, written = None, asyncio.Event()
        if options.tail_lines is not None:
            files.skip_to_tail(options.tail_lines)
        # Without an end fixed now, a container that writes fast would keep a plain read going for ever.
        unread = files.unread()
        while renderer.room != 0 and (options.follow or unread > 0):
            if steady and not steady.is_set():
                await steady.wait()
            elif block := files.read():
                unread -= len(block)
                if output := renderer.render(block):
                    yield output
                await asyncio.sleep(0)
            elif not options.follow or exited.is_set():
                return
            elif watcher is None:
                await asyncio.sleep(_POLL_SECONDS)
            elif watched is not files.newest:
                watch.close()
                watched = files.newest
                written = watch.enter_context(watcher.watching(Path(f"/proc/self/fd/{watched.fileno()}")))
            else:
                written.clear()
                await until_first(written.wait(), exited.wait())
