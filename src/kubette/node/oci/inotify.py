"""Learns of writes to files without polling."""

import asyncio
import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from kubette.node.oci.helper.linux import checked, libc

_WRITTEN_OR_REPLACED = 0x2 | 0x4  # IN_MODIFY, IN_ATTRIB
_ENTRY_CAME_OR_WENT = 0x40 | 0x80 | 0x100 | 0x200  # IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE
_EVENT = struct.Struct("iIII")
_OVERFLOW = -1


class FileWatcher:
    """A user may have few inotify instances, so all watches share one, which exists while it is needed."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._watches: dict[int, list[asyncio.Event]] = {}

    def watching(self, path: Path) -> AbstractContextManager[asyncio.Event]:
        """An event that is set on each write, and when the file loses a name."""
        return self._watching(path, _WRITTEN_OR_REPLACED, asyncio.Event())

    def watching_entries(self, directory: Path, changed: asyncio.Event) -> AbstractContextManager[asyncio.Event]:
        return self._watching(directory, _ENTRY_CAME_OR_WENT, changed)

    @contextmanager
    def _watching(self, path: Path, mask: int, written: asyncio.Event) -> Iterator[asyncio.Event]:
        loop = asyncio.get_running_loop()
        if self._descriptor < 0:
            self._descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")
            loop.add_reader(self._descriptor, self._wake)
        try:
            added = libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
            watch = checked(added, f"watching {path}")
            self._watches.setdefault(watch, []).append(written)
            try:
                yield written
            finally:
                self._watches[watch].remove(written)
                if not self._watches[watch]:
                    del self._watches[watch]
                    libc.inotify_rm_watch(self._descriptor, watch)
        finally:
            if not self._watches:
                loop.remove_reader(self._descriptor)
                os.close(self._descriptor)
                self._descriptor = -1

    def _wake(self) -> None:
        events, offset, woken = os.read(self._descriptor, 256 * _EVENT.size), 0, set()
        while offset < len(events):
            watch, _, _, name_length = _EVENT.unpack_from(events, offset)
            woken.add(watch)
            offset += _EVENT.size + name_length
        for watch in self._watches if _OVERFLOW in woken else woken:
            for written in self._watches.get(watch, ()):
                written.set()
