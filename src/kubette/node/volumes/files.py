"""File operations on volumes, which containers may be changing at the same time."""

import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kubette.base.sub_paths import place_within
from kubette.base.subordinate import change_owner
from kubette.base.trees import remove_sparing_mounts
from kubette.node.references import ConfigError
from kubette.node.volumes.sources import File

# Programs that reload their configuration watch for this very name.
_CURRENT = "..data"
_GROUP_DIRECTORY = 0o2770
_KINDS = {
    "Directory": (stat.S_ISDIR, "directory"),
    "File": (stat.S_ISREG, "file"),
    "Socket": (stat.S_ISSOCK, "socket file"),
    "CharDevice": (stat.S_ISCHR, "character device"),
    "BlockDevice": (stat.S_ISBLK, "block device"),
}


def relative_path(text: str, what: str) -> PurePosixPath:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or "\0" in text:
        raise ConfigError(f"{what} {text!r} must be relative, and must not contain '..'")
    return path


def replace_files(directory: Path, files: Mapping[str, File], group: int | None) -> None:
    """Readers see all the old files or all the new ones: each name is a link through one link that is swapped."""
    current, paths = directory / _CURRENT, {relative_path(name, "the path"): file for name, file in files.items()}
    if any(not path.parts or path.parts[0].startswith("..") for path in paths):
        raise ConfigError("a path must not be empty or start with '..'")
    extra_mode = 0 if group is None else 0o440
    wanted = {str(path): file._replace(mode=file.mode | extra_mode) for path, file in paths.items()}
    if current.exists() and {name: file[:2] for name, file in wanted.items()} == _files_in(current.resolve()):
        return
    version = Path(tempfile.mkdtemp(prefix="..", dir=directory))
    for name, file in wanted.items():
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        (version / name).write_bytes(file.content)
    for path in (version, *version.rglob("*")):
        made = wanted.get(str(path.relative_to(version))) or File(b"", 0o755 if group is None else 0o2755)
        change_owner(path, made.owner, -1 if group is None else group)
        path.chmod(made.mode)
    pending = directory / f"{_CURRENT}_tmp"
    pending.unlink(missing_ok=True)
    pending.symlink_to(version.name)
    pending.replace(current)
    visible = {path.parts[0] for path in paths}
    for name in visible:
        with suppress(FileExistsError):
            (directory / name).symlink_to(f"{_CURRENT}/{name}")
    for stale in [each for each in directory.iterdir() if each.name not in (*visible, _CURRENT, version.name)]:
        stale.unlink() if stale.is_symlink() else remove_sparing_mounts(stale)


def _files_in(directory: Path) -> dict[str, tuple[bytes, int]]:
    return {
        str(path.relative_to(directory)): (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
        for path in directory.rglob("*")
        if path.is_file()
    }


def check_host_path(path: Path, kind: str) -> None:
    if not path.exists():
        # Without a type nothing is checked, and container runtimes make a directory where there is nothing.
        if kind in ("", "DirectoryOrCreate"):
            path.mkdir(mode=0o755, parents=True)
        elif kind == "FileOrCreate":
            path.touch(mode=0o644)
    if kind:
        is_kind, name = _KINDS[kind.removesuffix("OrCreate")]
        if not (path.exists() and is_kind(path.stat().st_mode)):
            raise ConfigError(f"hostPath type check failed: {path} is not a {name}")


def sub_path(volume: Path, text: str) -> Path:
    try:
        return place_within(volume, str(relative_path(text, "subPath")))
    except OSError as error:
        raise ConfigError(str(error)) from None


def _walk(root: Path | str, parent: int | None = None) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry with its directory's descriptor. No link is followed."""
    for _, directories, files, descriptor in os.fwalk(root, dir_fd=parent):
        for name in (*directories, *files):
            with suppress(FileNotFoundError):
                yield descriptor, name, os.stat(name, dir_fd=descriptor, follow_symlinks=False)


def bytes_used(root: Path) -> int:
    return sum({found.st_ino: found.st_blocks * 512 for _, _, found in _walk(root)}.values())


def share_with_group(root: Path, group: int, *, always: bool = True) -> None:
    descriptor = os.open(root, os.O_DIRECTORY)
    try:
        share_opened(descriptor, group, always=always)
    finally:
        os.close(descriptor)


def share_opened(root: int, group: int, *, always: bool) -> None:
    """What fsGroup does: the group owns all, may write all, and gets what is made later.

    Unless `always`, a directory that is shared already is taken to be so throughout.
    """
    found = os.fstat(root)
    if not always and found.st_gid == group and found.st_mode & _GROUP_DIRECTORY == _GROUP_DIRECTORY:
        return

    def share(name: str, parent: int) -> None:
        # Through a descriptor, so that a link put in the file's place is not followed.
        descriptor = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            mode = os.fstat(descriptor).st_mode
            change_owner(descriptor, -1, group)
            os.fchmod(descriptor, stat.S_IMODE(mode) | (_GROUP_DIRECTORY if stat.S_ISDIR(mode) else 0o660))
        finally:
            os.close(descriptor)

    share(".", root)
    for parent, name, found in _walk(".", root):
        if stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode):
            with suppress(FileNotFoundError):
                share(name, parent)
