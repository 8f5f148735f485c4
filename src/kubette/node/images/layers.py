"""Unpacking a layer's tar file into a directory for overlayfs. It takes root, if only that of a user namespace."""

import os
import posixpath
import stat
import tarfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kubette.base.deputy import Deputy
from kubette.base.subordinate import is_rootless
from kubette.node.images.blobs import decompressed, pour
from kubette.node.images.errors import ImageError, explained
from kubette.node.images.overlay import Attributes, Directory
from kubette.node.images.tar_stream import tar_entries

_WHITEOUT = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"
_XATTR = "SCHILY.xattr."
_NODE_TYPES = {tarfile.CHRTYPE: stat.S_IFCHR, tarfile.BLKTYPE: stat.S_IFBLK, tarfile.FIFOTYPE: stat.S_IFIFO}


def unpack_layer(blob: Path, target: Path, lowers: Sequence[Path], abandoned: threading.Event) -> None:
    """Make the directory `target`, to lie on `lowers` (bottom first), which are on the same file system."""
    if is_rootless():
        with Deputy(abandoned) as deputy:
            deputy.call(_unpack_as_deputy, blob, target, lowers)
        return
    root = Directory(target, None, list(reversed(lowers)))
    root.make()
    try:
        with decompressed(blob) as content:
            if content.peek(1):
                for tar, entry in tar_entries(content, abandoned):
                    with explained(repr(entry.name)):
                        _add(root, tar, entry, abandoned)
        root.finish()
    except (ValueError, OverflowError) as error:
        raise ImageError(f"an entry has an impossible name, owner or time ({error})") from None


def _unpack_as_deputy(blob: Path, target: Path, lowers: Sequence[Path]) -> None:
    unpack_layer(blob, target, lowers, threading.Event())


def _names(path: str) -> list[str]:
    return [name for name in posixpath.normpath("/" + path).split("/") if name]


def _attributes(entry: tarfile.TarInfo) -> Attributes:
    xattrs = {
        key.removeprefix(_XATTR): value.encode("utf-8", "surrogateescape")
        for key, value in entry.pax_headers.items()
        if key.startswith(_XATTR)
    }
    return Attributes(entry.uid, entry.gid, entry.mode, entry.mtime, xattrs)


def _add(root: Directory, tar: tarfile.TarFile, entry: tarfile.TarInfo, abandoned: threading.Event) -> None:
    if not (names := _names(entry.name)):
        if entry.isdir():
            root.attributes = _attributes(entry)
        return
    *parents, name = names
    is_whiteout = name.startswith(_WHITEOUT)
    if not (parent := root.walk(parents, create=not is_whiteout or name == _OPAQUE_WHITEOUT)):
        return
    if name == _OPAQUE_WHITEOUT:
        parent.hide_lowers()
    elif is_whiteout:
        if (hidden := name.removeprefix(_WHITEOUT)) in ("", ".", ".."):
            raise ImageError("the whiteout names no file")
        parent.hide(hidden)
    elif entry.ischr() and entry.devmajor == entry.devminor == 0:  # A whiteout as overlayfs writes it.
        parent.vacate(name)
        parent.hide(name)
    elif entry.isdir():
        parent.subdirectory(name).attributes = _attributes(entry)
    elif entry.islnk():
        if (source := _link_source(root, entry.linkname)) != parent.path / name:
            # The attributes stay as they are: the file may belong to a lower layer, which other images share.
            os.link(source, parent.vacate(name), follow_symlinks=False)
    else:
        _create(parent.vacate(name), tar, entry, abandoned)


def _link_source(root: Directory, target: str) -> Path:
    names = _names(target)
    directory = root.walk(names[:-1], create=False)
    found = directory.find(names[-1]) if directory and names else None
    if not found or stat.S_ISDIR(found[1]):
        raise ImageError(f"the hard link's target {target!r} is not a file of the image")
    return found[0]


def _create(path: Path, tar: tarfile.TarFile, entry: tarfile.TarInfo, abandoned: threading.Event) -> None:
    if entry.issym():
        path.symlink_to(entry.linkname)
    elif entry.type in _NODE_TYPES:
        # Where devices may not be made, the runtime's /dev has those that a container can use.
        with suppress(PermissionError):
            os.mknod(path, _NODE_TYPES[entry.type], os.makedev(entry.devmajor, entry.devminor))
        if not path.exists():
            return
    elif source := tar.extractfile(entry):
        with path.open("xb") as file:
            pour(source, file.write, abandoned)
    _attributes(entry).apply(path)
