"""Finds a place inside a directory that others may be changing at the same time."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def place_within(directory: Path, relative: str) -> Path:
    """It has no link on the way. What is missing is made, with the directory's own mode."""
    root = directory.resolve()
    target = Path(os.path.realpath(root / relative))
    if not target.is_relative_to(root):
        raise PermissionError(f"subPath {relative!r} leads out of its volume")
    if not target.exists():
        mode, descriptor = stat.S_IMODE(root.stat().st_mode), os.open(root, os.O_DIRECTORY)
        try:
            for name in target.relative_to(root).parts:
                descriptor = _enter(descriptor, name, mode)
        finally:
            os.close(descriptor)
    return target


def _enter(parent: int, name: str, mode: int) -> int:
    """Trade a directory's descriptor for that of a child, which is made if need be."""
    made = False
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)
        made = True
    child = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    os.close(parent)
    if made:
        os.fchmod(child, mode)
    return child
