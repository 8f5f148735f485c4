"""What the `cri` runtime does with files on the agent's behalf: volumes in memory, and the rotation of logs."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubette.node.cri.inventory import Container, Inventory
from kubette.node.cri.link import Link
from kubette.node.cri.system import System
from kubette.node.logs import rotate
from kubette.node.runtime import LogLimits, RuntimeFailure

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 0.1


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RuntimeFailure(str(error)) from error


class CriFiles:
    def __init__(self, link: Link, system: System, inventory: Inventory) -> None:
        self._link, self._system, self._inventory = link, system, inventory

    async def mount_memory(self, directory: Path, size: int, group: int | None) -> None:
        with reported():
            self._system.mount_memory(directory, size, group)

    async def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None:
        with reported():
            self._system.mount_huge_pages(directory, page_size, group)

    async def open_directory(self, directory: Path) -> int:
        with reported():
            return os.open(directory, os.O_RDONLY)

    async def rotate_logs(self, limits: LogLimits) -> None:
        while True:
            # Logs grow in real time, whatever the cluster's clock says.
            await asyncio.sleep(limits.interval)
            for container in self._inventory.containers_of(None):
                try:
                    if container.status.state == "running":
                        await self._rotate(container, limits)
                except (OSError, RuntimeFailure) as error:
                    log.info("the log of container %s was not rotated: %s", container.status.id, error)

    async def _rotate(self, container: Container, limits: LogLimits) -> None:
        path = container.log
        # A crash in mid-rotation leaves no file of that name.
        if path.exists() and path.stat().st_size < limits.file_bytes:
            return
        container.log_is_steady.clear()
        rotated = None
        try:
            if path.exists():
                rotated = rotate(path, limits.files)
                path.unlink()
            await self._link.call("ReopenContainerLog", {"container_id": container.status.id})
            # containerd answers while its last lines may still be on their way to the old file.
            await asyncio.sleep(_DRAIN_SECONDS)
        finally:
            container.log_is_steady.set()
            if rotated and not path.exists():
                rotated.rename(path)
