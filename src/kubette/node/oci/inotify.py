"""Learns of writes to files without polling."""

import asyncio
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubette.node.oci.helper.linux import checked, libc

_WRITTEN_OR_REPLACED = 0x2 | 0x4  # IN_MODIFY, IN_ATTRIB
_EVENT = struct.Struct("iIII")
_OVERFLOW = -1


class FileWatcher:
    """A user may have few inotify instances, so all watches share one, which exists while it is needed."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._watches: dict[int, list[asyncio.Event]] = {}

    @contextmanager
    def watching(self, path: Path) -> Iterator[asyncio.Event]:
        """An event that is set on each write, and when the file loses a name."""
        loop = asyncio.get_running_loop()
        if self._descriptor < 0:
            self._descriptor = checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify")
            loop.add_reader(self._descriptor, self._wake)
        try:
            added = libc.inotify_add_watch(self._descriptor, os.fsencode(path), _WRITTEN_OR_REPLACED)
            watch = checked(added, f"watching {path}")
            self._watches.setdefault(watch, []).append(written := asyncio.Event())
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
        # Events of files, unlike those of directories, carry no name and so have one size.
        woken = {event[0] for event in _EVENT.iter_unpack(os.read(self._descriptor, 256 * _EVENT.size))}
        for watch in self._watches if _OVERFLOW in woken else woken:
            for written in self._watches.get(watch, ()):
                written.set()
