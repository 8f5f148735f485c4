"""All of a cluster's objects at one moment, and the file that holds them."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from kubette.api.objects import Key, Object
from kubette.base import formats
from kubette.base.clock import Instant
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.store.contract import Record
from kubette.store.memory import MemoryStore
from kubette.store.sealing import Seal, Secret

FORMAT = "kubette-snapshot"
# The second is the first, encrypted.
_PLAIN, _SEALED = 1, 2


class Unreadable(UserError, ValueError):
    pass


class _Header(msgspec.Struct):
    format: str
    version: int


class _Entry(msgspec.Struct):
    resource: str
    namespace: str
    name: str
    object: msgspec.Raw


class _File(_Header):
    # Beyond these no clock can tell one second from the next, and no store has room to count on.
    time: Annotated[float, msgspec.Meta(gt=-1e12, lt=1e12)]
    revision: Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
    objects: list[_Entry]
    keys: dict[str, bytes] = {}
    """The files of `pki/`. A test's cluster saves none."""


class _SealedFile(_Header):
    seal: bytes
    content: bytes


class _Stored(msgspec.Struct):
    metadata: dict[str, Any]


class Snapshot:
    """What `Cluster.snapshot` returns. It never changes, and can be restored any number of times."""

    def __init__(self, content: _File) -> None:
        self._content = content

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as a file that only its owner can read, since it holds the Secrets."""
        write_snapshot(self, Path(path), None)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Snapshot":
        """Read what `save` or `kubette snapshot save` wrote. Raises ValueError for any other file."""
        return read_snapshot(Path(path), None)


def write_snapshot(snapshot: Snapshot, path: Path, secret: Secret | None) -> None:
    data = msgspec.json.encode(snapshot._content)
    if secret:
        seal = Seal(secret)
        data = msgspec.json.encode(_SealedFile(FORMAT, _SEALED, seal.header, seal.close(data, "its content")))
    write_atomically(path, data + b"\n")


def read_snapshot(path: Path, secret: Secret | None) -> Snapshot:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        header = msgspec.json.decode(data, type=_Header)
        if header.format != FORMAT:
            raise ValueError(f"its format is {header.format[:40]!r}")
        formats.refuse_newer(path, header.version, formats.SNAPSHOT)
        if header.version == _SEALED:
            sealed = msgspec.json.decode(data, type=_SealedFile)
            data = Seal.of(sealed.seal, secret, path).open(sealed.content, "its content")
        content = msgspec.json.decode(data, type=_File)
        for entry in content.objects:
            msgspec.json.decode(entry.object, type=_Stored)
        if len({(each.resource, each.namespace, each.name) for each in content.objects}) < len(content.objects):
            raise ValueError("it holds an object twice")
    except UserError as error:
        raise Unreadable(str(error)) from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Unreadable(f"{path} is not a kubette snapshot, or is damaged: {error}") from None
    return Snapshot(content)


def take_snapshot(
    store: MemoryStore,
    now: Instant,
    keys: dict[str, bytes] | None = None,
    wanted: Callable[[str, Record], bool] = lambda *_: True,
) -> Snapshot:
    found = [(name, each) for name, records in store.everything().items() for each in records if wanted(name, each)]
    entries = [_Entry(name, *each.key, msgspec.Raw(each.data)) for name, each in found]
    revision = max([store.revision, *(each.revision for _, each in found)])
    return Snapshot(_File(FORMAT, _PLAIN, now, revision, entries, keys or {}))


def keys_of(snapshot: Snapshot) -> dict[str, bytes]:
    return snapshot._content.keys


def objects_of(snapshot: Snapshot) -> Iterator[tuple[str, Key, Object]]:
    for entry in snapshot._content.objects:
        yield entry.resource, Key(entry.namespace, entry.name), msgspec.json.decode(entry.object)


def time_of(snapshot: Snapshot) -> Instant:
    return snapshot._content.time


def revision_of(snapshot: Snapshot) -> int:
    return snapshot._content.revision


async def pour(snapshot: Snapshot, store: MemoryStore) -> list[str]:
    """Write its objects into an empty store, which gives them new revisions. Returns their UIDs."""
    uids = []
    for resource, key, obj in objects_of(snapshot):
        await store.swap(resource, key, 0, obj)
        uids.append(obj["metadata"].get("uid", ""))
    return uids
