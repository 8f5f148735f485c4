"""Where a real node keeps its pods' volumes."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from kubette.api.objects import Object, uid_of
from kubette.base.deputy import remove_tree
from kubette.node.environment import expand
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.references import ConfigError
from kubette.node.runtime import Mount
from kubette.node.storage_limits import empty_dirs
from kubette.node.volumes.files import (
    bytes_used,
    check_host_path,
    relative_path,
    replace_files,
    share_with_group,
    sub_path,
)
from kubette.node.volumes.mounted import unmount_below
from kubette.node.volumes.sources import Files, Foreign, HostPath, Published, Scratch, Volume, mount_failure

CSI_VOLUMES = "volumes/kubernetes.io~csi"
"""In a pod's directory. Only their drivers may take them down."""

_SHARED_MEMORY = Path("/dev/shm")
_LONGEST_TERMINATION_MESSAGE = 4096


class Disk:
    """Each pod has a directory on disk, and one in memory for all that may be secret."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.kubelet_dir = KubeletDir(directory)
        self.kubelet_dir.prepare()
        self._pods = self.kubelet_dir.pods
        self._link = directory / "memory"
        self._memory = self._earlier_memory() or self._new_memory()

    def _earlier_memory(self) -> Path | None:
        """Containers that outlived a crash still use it. After a reboot, anyone could have taken its name."""
        if self._link.is_symlink() and (path := self._link.readlink()).is_dir() and not path.is_symlink():
            return path if path.stat().st_uid == os.geteuid() else None
        return None

    def _new_memory(self) -> Path:
        path = Path(tempfile.mkdtemp(prefix="kubette-", dir=_SHARED_MEMORY))
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(path)
        return path

    def close(self) -> None:
        """For when no container runs any more."""
        unmount_below(self._memory)
        remove_tree(self._memory, ignore_errors=True)
        self._link.unlink(missing_ok=True)

    def pods(self) -> set[str]:
        """The UIDs of those that have something here."""
        return {path.name for root in (self._pods, self._memory) for path in root.iterdir()}

    def set_up(self, uid: str, volumes: Mapping[str, Volume], group: int | None, *, first: bool) -> dict[str, Path]:
        """Returns where each volume is. After the first time, only files are brought up to date. Raises ConfigError."""
        for name, volume in volumes.items():
            try:
                if (first and not isinstance(volume, Published)) or isinstance(volume, Files):
                    self._set_up(self._place(uid, name, volume), volume, group)
            except (ConfigError, OSError, ValueError) as error:
                raise mount_failure(name, error) from None
        return {name: self._place(uid, name, volume) for name, volume in volumes.items()}

    def _place(self, uid: str, name: str, volume: Volume) -> Path:
        if isinstance(volume, Foreign):
            raise ConfigError(f"this node does not support volumes of the kind {volume.kind}")
        if isinstance(volume, HostPath):
            return self.kubelet_dir.here(volume.path)
        if isinstance(volume, Published):
            return volume.path
        on_disk = isinstance(volume, Scratch) and not volume.in_memory
        return (self._pods if on_disk else self._memory) / uid / "volumes" / name

    def _set_up(self, path: Path, volume: Volume, group: int | None) -> None:
        if isinstance(volume, HostPath):
            check_host_path(path, volume.type)
            if group is not None and not volume.read_only and volume.fs_group_policy:
                share_with_group(path, group, always=volume.fs_group_policy == "Always")
            return
        if not path.exists():
            path.mkdir(parents=True)
            path.chmod(0o777 if isinstance(volume, Scratch) else 0o755)
            if group is not None:
                share_with_group(path, group)
        if isinstance(volume, Files):
            replace_files(path, volume.files, group)

    def mounts(
        self, uid: str, container: Object, attempt: int, volumes: Mapping[str, Volume], env: Mapping[str, str]
    ) -> list[Mount]:
        """Raises ConfigError."""
        try:
            mounts = [self._mount(uid, use, volumes, env) for use in container.get("volumeMounts") or ()]
            if target := container.get("terminationMessagePath"):
                file = self._message_file(uid, container["name"], attempt)
                file.parent.mkdir(parents=True, exist_ok=True)
                self._message_file(uid, container["name"], attempt - 3).unlink(missing_ok=True)
                file.write_bytes(b"")
                file.chmod(0o666)
                mounts.append(Mount(str(file), target))
        except OSError as error:
            raise ConfigError(f"failed to prepare the mounts of container {container['name']}: {error}") from None
        return mounts

    def _mount(self, uid: str, use: Object, volumes: Mapping[str, Volume], env: Mapping[str, str]) -> Mount:
        if (volume := volumes.get(use["name"])) is None:
            raise ConfigError(f'cannot find volume "{use["name"]}" to mount')
        path, inside = self._place(uid, use["name"], volume), use.get("subPath")
        if expression := use.get("subPathExpr"):
            known = {name: value for name, value in env.items() if value}
            if "$(" in expand(expression.replace("$$", ""), dict.fromkeys(known, "")):
                raise ConfigError(f"missing value for a variable in subPathExpr {expression}")
            inside = expand(expression, known)
        fixed = isinstance(volume, Files) or (isinstance(volume, HostPath | Published) and volume.read_only)
        read_only = fixed or bool(use.get("readOnly"))
        if inside and (isinstance(volume, Published) or (isinstance(volume, Scratch) and volume.in_memory)):
            inside = str(relative_path(inside, "subPath"))
            return Mount(str(path), use["mountPath"], read_only, pinned=True, inside=inside)
        source = self._sub_path(path, inside) if inside else path
        return Mount(str(source), use["mountPath"], read_only, pinned=bool(inside))

    def _sub_path(self, volume: Path, inside: str) -> Path:
        return sub_path(volume, inside)

    def _message_file(self, uid: str, container: str, attempt: int) -> Path:
        return self._pods / uid / "messages" / f"{container}.{attempt}"

    def termination_message(self, uid: str, container: str, attempt: int) -> bytes:
        if not (path := self._message_file(uid, container, attempt)).exists():
            return b""
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _LONGEST_TERMINATION_MESSAGE))
            return file.read(_LONGEST_TERMINATION_MESSAGE)

    def scratch_bytes(self, pod: Object) -> dict[str, int]:
        """How much each emptyDir on disk holds. One in memory cannot outgrow its size."""
        places = {name: self._place(uid_of(pod), name, Scratch(in_memory=False)) for name in empty_dirs(pod)}
        return {name: bytes_used(path) for name, path in places.items() if path.exists()}

    def tear_down(self, uid: str) -> None:
        """All but the volumes of CSI drivers, which may still be mounted."""
        for directory in (self._pods / uid, self._memory / uid):
            unmount_below(directory, sparing=CSI_VOLUMES)
            spared = directory / CSI_VOLUMES
            beside = {*directory.glob("*"), *spared.parent.glob("*")} - {spared, spared.parent}
            for path in beside if spared.exists() else [directory]:
                remove_tree(path, ignore_errors=True)
