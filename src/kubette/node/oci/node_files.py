"""What the `oci` runtime does with files on the agent's behalf: volumes in memory, and the rotation of logs."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from kubette.node.logs import rotate
from kubette.node.oci.container import Container, message_of
from kubette.node.oci.helper_client import Helper
from kubette.node.runtime import LogLimits, RuntimeFailure

log = logging.getLogger(__name__)

_REOPEN_LOG = b"2 0 0\n"


class OciFiles:
    def __init__(self, helper: Helper, containers: Callable[[], Iterable[Container]]) -> None:
        self._helper, self._containers = helper, containers

    async def _call(self, operation: str, **arguments: object) -> dict[str, Any]:
        try:
            return await self._helper.call(operation, **arguments)
        except OSError as error:
            raise RuntimeFailure(message_of(error)) from error

    async def mount_memory(self, directory: Path, size: int, group: int | None) -> None:
        await self._call("mount_memory", target=directory, size=size, group=group)

    async def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None:
        await self._call("mount_huge_pages", target=directory, page_size=page_size, group=group)

    async def open_directory(self, directory: Path) -> int:
        return int((await self._call("open_path", path=directory))["descriptor"])

    async def rotate_logs(self, limits: LogLimits) -> None:
        while True:
            # Logs grow in real time, whatever the cluster's clock says.
            await asyncio.sleep(limits.interval)
            for container in self._containers():
                try:
                    if container.status.state == "running" and container.log.stat().st_size >= limits.file_bytes:
                        _rotate(container, limits.files)
                except OSError as error:
                    log.info("the log of container %s was not rotated: %s", container.status.id, error)


def _rotate(container: Container, most_files: int) -> None:
    with os.fdopen(os.open(container.bundle / "ctl", os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as conmon:
        rotate(container.log, most_files)
        conmon.write(_REOPEN_LOG)
