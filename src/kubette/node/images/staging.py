"""Work in progress, kept apart from the store until it is whole."""

import asyncio
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from kubette.base.deputy import remove_tree
from kubette.node.images.manifests import Config

T = TypeVar("T")
Progress: TypeAlias = Callable[[str, int, int], None]
"""Is told a layer's digest, how many of its bytes have come, and its size."""


class Arrival(NamedTuple):
    """A checked image that is ready to enter the store."""

    config: Config
    layers: dict[str, Path]  # By diff_id.
    references: list[str]
    pulled: bool = False


@contextmanager
def locked(directory: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a directory against other threads and processes. The lock ends with its process."""
    import fcntl

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


class Stage:
    """A scratch directory under `parent`, and the threads that work in it. Neither outlives the `async with`."""

    directory: Path

    def __init__(self, parent: Path) -> None:
        self.abandoned = threading.Event()
        self._parent = parent
        self._threads: set[asyncio.Future[Any]] = set()
        self._cleanup = ExitStack()

    async def run(self, job: Callable[..., T], *arguments: object) -> T:
        """Run `job` in a thread. A long one should watch `abandoned`."""
        thread = asyncio.get_running_loop().run_in_executor(None, job, *arguments)
        self._threads.add(thread)
        result = await asyncio.shield(thread)
        self._threads.remove(thread)
        return result

    async def __aenter__(self) -> Self:
        try:
            await self.run(self._open)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self.abandoned.set()
        await asyncio.gather(*self._threads, return_exceptions=True)
        await asyncio.to_thread(self._cleanup.close)

    def _open(self) -> None:
        with locked(self._parent):
            # A stage is locked for as long as it is used, so a free one was left by a process that died.
            for other in self._parent.iterdir():
                with suppress(OSError), locked(other, wait=False):
                    remove_tree(other)
            self.directory = Path(tempfile.mkdtemp(dir=self._parent))
            self._cleanup.enter_context(locked(self.directory))
            self._cleanup.callback(remove_tree, self.directory, ignore_errors=True)
