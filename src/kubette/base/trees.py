"""Removes a directory with all in it, but never what is mounted in it. The product has no other recursive removal.

A bind mount may have the device number of its surroundings, so numbers cannot tell. The kernel can: `rmdir` answers
"busy" for a mount point before it looks inside. So only a directory that it calls "not empty" is entered.
"""

import errno
import os
import shutil
import stat
import sys
from pathlib import Path
from typing import NamedTuple


class _Level(NamedTuple):
    name: str
    identity: os.stat_result
    entries: list[str]
    """Those that are still to go."""


def remove_sparing_mounts(path: Path) -> None:
    """Remove all that can be, and then raise the first failure. It follows no link, and takes any depth."""
    if sys.platform == "win32":
        shutil.rmtree(path)  # It enters no junction, which is what a mount is there.
        return
    if stat.S_ISLNK(path.lstat().st_mode):
        raise OSError(errno.ENOTDIR, "it is a link, and was left as it is", str(path))
    failure: OSError | None = None
    here = os.open(path.parent, getattr(os, "O_PATH", os.O_RDONLY))
    try:
        levels = [_Level(str(path.parent), os.fstat(here), [path.name])]
        while levels[-1].entries or len(levels) > 1:
            emptied = not levels[-1].entries
            name = levels.pop().name if emptied else levels[-1].entries.pop()
            if emptied:
                here = _moved(here, _open("..", here))
                if not os.path.samestat(os.fstat(here), levels[-1].identity):
                    raise OSError(errno.ESTALE, "a directory was moved during the removal", str(path))
            try:
                if emptied:
                    os.rmdir(name, dir_fd=here)
                elif (inside := _remove_or_open(name, here)) is not None:
                    here = _moved(here, inside)
                    levels.append(level := _Level(name, os.fstat(here), []))
                    level.entries.extend(os.listdir(here))  # noqa: PTH208 (a descriptor)
            except FileNotFoundError:
                pass
            except OSError as error:
                if not failure:
                    failure, error.filename = error, str(Path(*(each.name for each in levels), name))
    finally:
        os.close(here)
    if failure:
        raise failure


def _open(name: str, parent: int) -> int:
    # The way back may lead to the tree's parent, which need not be readable.
    access = getattr(os, "O_PATH", os.O_RDONLY) if name == ".." else os.O_RDONLY
    return os.open(name, access | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0), dir_fd=parent)


def _moved(old: int, new: int) -> int:
    os.close(old)
    return new


def _remove_or_open(name: str, parent: int) -> int | None:
    """The descriptor of a directory that has to be emptied first."""
    if not stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
        os.unlink(name, dir_fd=parent)
        return None
    if _removed_if_empty(name, parent):
        return None
    inside = _open(name, parent)
    try:
        # Something may have been mounted just before it was opened, and it may be closed to searches.
        if not _removed_if_empty(name, parent):
            os.lstat("..", dir_fd=inside)
            return os.dup(inside)
    finally:
        os.close(inside)
    return None


def _removed_if_empty(name: str, parent: int) -> bool:
    try:
        os.rmdir(name, dir_fd=parent)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True
