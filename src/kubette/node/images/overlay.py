"""A new overlayfs layer, seen together with the layers below it.

The kernel never follows a symlink for us: paths are walked here, one name at a time, as a process in the
container would see them. That is what keeps every entry inside its root.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kubette.base.subordinate import change_owner, in_user_namespace
from kubette.base.trees import remove_sparing_mounts
from kubette.node.images.errors import ImageError

MAX_DEPTH = 256
MAX_SYMLINKS = 40

# Overlay's own marks would let an image steer the mount, and SELinux labels are the host's to give.
_HOST_XATTRS = ("trusted.", "user.overlay.", "security.selinux")


class Attributes(NamedTuple):
    uid: int
    gid: int
    mode: int
    mtime: float
    xattrs: dict[str, bytes]

    @classmethod
    def of(cls, directory: Path) -> "Attributes":
        status = directory.lstat()
        xattrs = {name: os.getxattr(directory, name) for name in os.listxattr(directory)}
        return cls(status.st_uid, status.st_gid, status.st_mode, status.st_mtime, xattrs)

    def apply(self, path: Path) -> None:
        # A change of owner clears setuid bits and capabilities, so it comes first.
        change_owner(path, self.uid, self.gid)
        if not path.is_symlink():
            path.chmod(stat.S_IMODE(self.mode))
        for name, value in self.xattrs.items():
            try:
                if not name.startswith(_HOST_XATTRS):
                    os.setxattr(path, name, value, follow_symlinks=False)
            except OSError as error:
                # Foreign namespaces (com.apple.*) are unsupported, and only files and directories take user.*.
                if error.errno != errno.ENOTSUP and not (error.errno == errno.EPERM and name.startswith("user.")):
                    raise
        os.utime(path, (self.mtime, self.mtime), follow_symlinks=False)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except FileNotFoundError:
        return None


def _is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def _topmost(directories: list[Path], name: str) -> tuple[Path, int] | None:
    for directory in directories:
        if status := _status(directory / name):
            return None if _is_whiteout(status) else (directory / name, status.st_mode)
    return None


class Directory:
    """A directory of the merged view. It appears in the new layer when something is first written to it."""

    def __init__(self, path: Path, parent: "Directory | None", lowers: list[Path]) -> None:
        self.path = path
        self.attributes: Attributes | None = None
        self._parent = parent
        self._depth: int = parent._depth + 1 if parent else 0
        self._lowers = lowers  # The directories that show through this one, topmost first.
        self._children: dict[str, Directory] = {}
        self._made = False
        # Only the machine's root may set trusted attributes. A user namespace mounts with `userxattr`.
        self._opaque: str = (
            parent._opaque if parent else f"{'user' if in_user_namespace() else 'trusted'}.overlay.opaque"
        )
        if self._depth > MAX_DEPTH:
            raise ImageError(f"directories nest more than {MAX_DEPTH} deep")

    def find(self, name: str) -> tuple[Path, int] | None:
        """Where the visible entry of that name really is, and its mode."""
        return _topmost([self.path, *self._lowers] if self._made else self._lowers, name)

    def walk(self, names: list[str], *, create: bool) -> "Directory | None":
        """From the root to the directory at `names`, through symlinks. Without `create`, None if there is none."""
        directory, pending, symlinks = self, names[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                directory = directory._parent or self
            elif name in ("", "."):
                continue
            elif name in directory._children:
                directory = directory._children[name]
            elif (found := directory.find(name)) and stat.S_ISLNK(found[1]):
                if (symlinks := symlinks + 1) > MAX_SYMLINKS:
                    raise ImageError("too many levels of symbolic links")
                target = found[0].readlink()
                if target.is_absolute():
                    directory = self
                pending += reversed(str(target).split("/"))
            elif found and stat.S_ISDIR(found[1]):
                directory = directory._enter(name)
            elif not create:
                return None
            elif found:
                raise ImageError(f"{name} is not a directory")
            else:
                directory = directory.subdirectory(name)
        return directory

    def subdirectory(self, name: str) -> "Directory":
        """The directory of that name in the new layer. It replaces whatever else is there."""
        found = self.find(name)
        replacing = not (found and stat.S_ISDIR(found[1]))
        if replacing:
            self.vacate(name)
        child = self._children.get(name) or self._enter(name)
        if replacing:
            child.attributes = _PLAIN_DIRECTORY
            child.hide_lowers()
        child.make()
        return child

    def make(self) -> None:
        if not self._made:
            if self._parent:
                self._parent.make()
            self.path.mkdir(0o700)
            self._made = True
            if self.attributes is None:
                self.attributes = Attributes.of(self._lowers[0]) if self._lowers else _PLAIN_DIRECTORY

    def vacate(self, name: str) -> Path:
        """Remove what the new layer has under that name, and return the free path."""
        self.make()
        self._children.pop(name, None)
        path = self.path / name
        if status := _status(path):
            if stat.S_ISDIR(status.st_mode):
                remove_sparing_mounts(path)
            else:
                path.unlink()
        return path

    def hide(self, name: str) -> None:
        """Hide what the layers below have under that name. The new layer's own entry stays."""
        if not _topmost(self._lowers, name):
            return
        if not (self._made and _status(self.path / name)):
            os.mknod(self.vacate(name), stat.S_IFCHR, 0)
        elif child := self._children.get(name):
            child.hide_lowers()

    def hide_lowers(self) -> None:
        if not self._lowers:
            return
        self.make()
        if self._parent:
            os.setxattr(self.path, self._opaque, b"y")
            self._forget_lowers()
        else:  # overlayfs ignores the mark on a layer's root.
            for name in {entry.name for lower in self._lowers for entry in lower.iterdir()}:
                self.hide(name)

    def finish(self) -> None:
        """Give directories their attributes: last, so that new entries neither inherit nor disturb them."""
        for child in self._made_children():
            child.finish()
        if self.attributes:
            self.attributes.apply(self.path)

    def _made_children(self) -> Iterator["Directory"]:
        return (child for child in self._children.values() if child._made)

    def _enter(self, name: str) -> "Directory":
        lowers = []
        for lower in self._lowers:
            if status := _status(path := lower / name):
                if not stat.S_ISDIR(status.st_mode):
                    break
                lowers.append(path)
                with suppress(OSError):
                    if os.getxattr(path, self._opaque) == b"y":
                        break
        child = self._children[name] = Directory(self.path / name, self, lowers)
        return child

    def _forget_lowers(self) -> None:
        self._lowers = []
        self._children = {child.path.name: child for child in self._made_children()}
        # overlayfs lists a whiteout as a broken entry in a directory that merges with nothing.
        for entry in list(self.path.iterdir()):
            if _is_whiteout(entry.lstat()):
                entry.unlink()
        for child in self._children.values():
            if child._lowers:
                child._forget_lowers()


_PLAIN_DIRECTORY = Attributes(0, 0, 0o755, 0, {})
