"""File operations on volumes, which containers may be changing at the same time."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kubette.node.references import ConfigError
from kubette.node.volumes.sources import File

# Programs that reload their configuration watch for this very name.
_CURRENT = "..data"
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
    wanted = {str(path): File(file.content, file.mode | extra_mode) for path, file in paths.items()}
    if current.exists() and wanted == _files_in(current.resolve()):
        return
    version = Path(tempfile.mkdtemp(prefix="..", dir=directory))
    for name, file in wanted.items():
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        (version / name).write_bytes(file.content)
    for path in (version, *version.rglob("*")):
        os.chown(path, -1, -1 if group is None else group)
        path.chmod(0o755 if path.is_dir() else wanted[str(path.relative_to(version))].mode)
    pending = directory / f"{_CURRENT}_tmp"
    pending.unlink(missing_ok=True)
    pending.symlink_to(version.name)
    pending.replace(current)
    visible = {path.parts[0] for path in paths}
    for name in visible:
        with suppress(FileExistsError):
            (directory / name).symlink_to(f"{_CURRENT}/{name}")
    for stale in [each for each in directory.iterdir() if each.name not in (*visible, _CURRENT, version.name)]:
        stale.unlink() if stale.is_symlink() else shutil.rmtree(stale)


def _files_in(directory: Path) -> dict[str, File]:
    return {
        str(path.relative_to(directory)): File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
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
    """A place inside the volume with no link on the way. What is missing is made, with the volume's own mode."""
    root = volume.resolve()
    target = Path(os.path.realpath(root / relative_path(text, "subPath")))
    if not target.is_relative_to(root):
        raise ConfigError(f"subPath {text!r} leads out of its volume")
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


def _walk(root: Path) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry with its directory's descriptor. No link is followed."""
    for _, directories, files, descriptor in os.fwalk(root):
        for name in (*directories, *files):
            with suppress(FileNotFoundError):
                yield descriptor, name, os.stat(name, dir_fd=descriptor, follow_symlinks=False)


def bytes_used(root: Path) -> int:
    return sum({found.st_ino: found.st_blocks * 512 for _, _, found in _walk(root)}.values())


def share_with_group(root: Path, group: int) -> None:
    """What fsGroup does: the group owns all, may write all, and gets what is made later."""

    def share(name: str | Path, parent: int | None) -> None:
        # Through a descriptor, so that a link put in the file's place is not followed.
        descriptor = os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            mode = os.fstat(descriptor).st_mode
            os.fchown(descriptor, -1, group)
            os.fchmod(descriptor, stat.S_IMODE(mode) | (0o2770 if stat.S_ISDIR(mode) else 0o660))
        finally:
            os.close(descriptor)

    share(root := root.resolve(), None)
    for parent, name, found in _walk(root):
        if stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode):
            with suppress(FileNotFoundError):
                share(name, parent)
