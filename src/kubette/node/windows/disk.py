"""Where a Windows node keeps its pods' volumes."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from kubette.api.objects import Object, uid_of
from kubette.base.files import write_atomically
from kubette.base.win32_access import MODIFY, READ, restrict
from kubette.node.references import ConfigError
from kubette.node.runtime import Mount
from kubette.node.storage_limits import empty_dirs
from kubette.node.volumes.disk import Disk
from kubette.node.volumes.files import check_host_path
from kubette.node.volumes.sources import File, Files, HostPath, Scratch, Volume
from kubette.node.windows.pods import windows_path

_PIPES = "\\\\.\\pipe\\"
_DEVICE = r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?"


class WindowsDisk(Disk):
    """Windows has no file system in memory, so secrets are on disk too."""

    def _earlier_memory(self) -> Path:
        return self._pods

    def close(self) -> None:
        """All that a pod has goes with the pod."""

    def _place(self, uid: str, name: str, volume: Volume) -> Path:
        if isinstance(volume, HostPath):
            return Path(windows_path(volume.path))
        return super()._place(uid, name, volume)

    def set_up(self, uid: str, volumes: Mapping[str, Volume], group: int | None, *, first: bool) -> dict[str, Path]:
        return super().set_up(uid, volumes, None, first=first)

    def _set_up(self, path: Path, volume: Volume, group: int | None) -> None:
        if isinstance(volume, HostPath):
            # To look at a pipe would take one of its connections.
            if not str(path).lower().startswith(_PIPES):
                check_host_path(path, volume.type)
            return
        if isinstance(volume, Scratch) and volume.in_memory:
            raise ConfigError("Windows has no file system in memory: leave the emptyDir's medium out")
        if not path.exists():
            path.mkdir(parents=True)
            restrict(path, containers_may=MODIFY if isinstance(volume, Scratch) else READ)
        if isinstance(volume, Files):
            replace_files(path, volume.files)

    def mounts(
        self, uid: str, container: Object, attempt: int, volumes: Mapping[str, Volume], env: Mapping[str, str]
    ) -> list[Mount]:
        messages = self._message_file(uid, container["name"], attempt).parent
        try:
            messages.mkdir(parents=True, exist_ok=True)
            restrict(messages, containers_may=MODIFY)
        except OSError as error:
            raise ConfigError(f"failed to prepare the mounts of container {container['name']}: {error}") from None
        return super().mounts(uid, container, attempt, volumes, env)

    def _mount(self, uid: str, use: Object, volumes: Mapping[str, Volume], env: Mapping[str, str]) -> Mount:
        volume = volumes.get(use["name"])
        # A container could swap the place for a junction, between kubette's look at it and the runtime's.
        if volume and not isinstance(volume, Files) and (use.get("subPath") or use.get("subPathExpr")):
            raise ConfigError(
                f'a Windows node has no subPath in a volume that containers can write, as "{use["name"]}"'
            )
        return super()._mount(uid, use, volumes, env)

    def _sub_path(self, volume: Path, inside: str) -> Path:
        if not (path := volume / plain_path(inside)).exists():
            raise ConfigError(f"the volume has nothing at the subPath {inside!r}")
        return path

    def scratch_bytes(self, pod: Object) -> dict[str, int]:
        places = {name: self._place(uid_of(pod), name, Scratch(in_memory=False)) for name in empty_dirs(pod)}
        return {name: sum(_file_sizes(path)) for name, path in places.items() if path.exists()}


def plain_path(text: str) -> PureWindowsPath:
    """One that stays in its volume, and that Windows takes for a file of just that name. Raises ConfigError."""
    path = PureWindowsPath(text)
    odd = (re.search(r'[<>:"|?*\x00-\x1f]|[. ]$', part) or re.fullmatch(_DEVICE, part) for part in path.parts)
    if path.anchor or not path.parts or any(odd):
        raise ConfigError(f"{text!r} cannot be the path of a file in a volume on Windows")
    return path


def replace_files(directory: Path, files: Mapping[str, File]) -> None:
    """One by one: Windows cannot swap a link to a directory in one step."""
    wanted = {plain_path(name): file.content for name, file in files.items()}
    if len(wanted) < len(files):
        raise ConfigError("two of its paths differ only in case, which is one file on Windows")
    folders = {folder for path in wanted for folder in path.parents}
    for found in sorted(directory.rglob("*"), reverse=True):
        if PureWindowsPath(found.relative_to(directory)) not in (folders if found.is_dir() else wanted):
            found.rmdir() if found.is_dir() else found.unlink()
    for path, content in wanted.items():
        target = directory.joinpath(*path.parts)
        if not (target.exists() and target.read_bytes() == content):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                write_atomically(target, content, durable=False)
            except PermissionError:  # A file that a container holds open cannot be replaced.
                target.write_bytes(content)


def _file_sizes(root: Path) -> Iterator[int]:
    """No link or junction is followed."""
    pending = [str(root)]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                found = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(found.st_mode) and not getattr(found, "st_reparse_tag", 0):
                    pending.append(entry.path)
                else:
                    yield found.st_size
