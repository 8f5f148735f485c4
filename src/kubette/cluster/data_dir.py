"""The directory that holds a cluster's state, and that one process at a time may use."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kubette.base import formats
from kubette.base.errors import UserError
from kubette.base.files import write_atomically

# Each with the field that holds its version.
_VERSIONED = (
    ("images/catalog.json", "version", formats.IMAGE_STORE),
    ("oci/*/*/*/record.json", "version", formats.RECORD),
    ("cri/pods/*/record.json", "version", formats.RECORD),
    ("cri/runtime.json", "version", formats.CRI_RUNTIME),
    ("volumes/*/*_state", "version", formats.CHECKPOINT),
    ("node.json", "format", formats.IDENTITY),
)


class DataDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "state.db"
        self.kubeconfig = path / "kubeconfig"
        self.identity = path / "node.json"
        """Of a joined node."""
        self.images = path / "images"
        self.hosts = path / "certs.d"
        self.real_nodes = path / "oci"
        self.cri = path / "cri"
        self.volumes = path / "volumes"
        self.claims = path / "claims"
        self.log = path / "kubette.log"
        self._lock, self._pid, self._pid_lock = path / "lock", path / "pid", path / "pid.lock"

    def database_files(self) -> list[Path]:
        """The database and SQLite's two files beside it, as far as they exist."""
        return [path for end in ("", "-wal", "-shm") if (path := Path(f"{self.database}{end}")).exists()]

    def prepare(self) -> None:
        """Create it, or check that this kubette can read what is there."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is not a directory. Choose another --data-dir")
        is_new = not self.path.exists()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if is_new and sys.platform == "win32":
            from kubette.base.win32_access import restrict

            restrict(self.path)
        marker = self.path / "format"
        if not marker.exists():
            write_atomically(marker, b"%d\n" % formats.DATA_DIR)
        elif (found := marker.read_text(errors="replace").strip()) != str(formats.DATA_DIR):
            raise UserError(
                f"{self.path} has format {found[:20]!r}, and this kubette reads format {formats.DATA_DIR}. "
                "Upgrade kubette, or choose another --data-dir"
            )

    @contextmanager
    def claimed(self, *, findable: bool = True) -> Iterator[None]:
        """Be its only user. The system ends the claim if the process dies.

        To be `findable` by `claimant` takes room on the disk, so a command that clears up does without.
        """
        self.prepare()
        with self._lock.open("ab") as lock:
            if not _try_lock(lock):
                raise UserError(
                    f"another kubette is using {self.path}. "
                    f"Stop it with `kubette down --data-dir {self.path}`, or choose another --data-dir"
                )
            self._refuse_newer_parts()
            if not findable:
                yield
                return
            write_atomically(self._pid, b"%d\n" % os.getpid(), durable=False)
            # A second lock vouches for that id: a crash may have left another, and to look must not hinder a start.
            with self._pid_lock.open("ab") as vouching:
                while not _try_lock(vouching):
                    time.sleep(0.001)
                try:
                    yield
                finally:
                    self._pid.unlink(missing_ok=True)

    def _refuse_newer_parts(self) -> None:
        """Before anything is written, stopped or removed. What is damaged is left to its reader."""
        from kubette.store.sqlite import refuse_newer_database

        refuse_newer_database(self.database)
        for pattern, field, known in _VERSIONED:
            for path in self.path.glob(pattern):
                with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
                    formats.refuse_newer(path, json.loads(path.read_bytes())[field], known)

    def claimant(self) -> int | None:
        """The id of the process that uses it, if one does."""
        try:
            with self._pid_lock.open("rb") as vouching:
                return None if _try_lock(vouching, shared=True) else self._read_pid()
        except FileNotFoundError:
            return None

    def _read_pid(self) -> int:
        from kubette.base.win32 import open_sharing

        with open(self._pid, "rb", opener=open_sharing) as file:
            return int(file.read())

    def secret(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Key material, which is made on first use and then kept."""
        path = self.path / "pki" / name
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, make())
        return path.read_bytes()


def _try_lock(file: BinaryIO, *, shared: bool = False) -> bool:
    try:
        if sys.platform == "win32":
            from kubette.base.win32 import lock_at_once

            lock_at_once(file.fileno(), shared=shared)
        else:
            import fcntl

            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
