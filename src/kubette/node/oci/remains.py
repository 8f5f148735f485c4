"""Ends what is left of a node without asking its helper, which may be stuck, dead, or of another version."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kubette.base.errors import UserError
from kubette.node.oci.helper import LOCK, keeper

_PATIENCE_SECONDS = 30


def end_node(directory: Path) -> None:
    """Its containers, mounts and links go with its namespaces. Only its files stay."""
    for process in _helpers_in(directory.resolve()):
        for number in (signal.SIGTERM, signal.SIGCONT):
            with suppress(ProcessLookupError):
                os.kill(process, number)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with (directory / LOCK).open("rb") as lock:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                keeper.remove_cgroups(directory)
                return
            time.sleep(0.005)
    raise UserError(f"the helper process of {directory} has not ended after {_PATIENCE_SECONDS} s")


def _helpers_in(directory: Path) -> Iterator[int]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_here = (process / "cwd").readlink() == directory
            if is_here and f"from {keeper.__name__} import".encode() in (process / "cmdline").read_bytes():
                yield int(process.name)
