"""All of a cluster's objects at one moment, and the file that holds them."""

import os
from pathlib import Path
from typing import Any

import msgspec

from kubette.api.objects import Key, Object
from kubette.base.clock import Instant
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.store.memory import MemoryStore

FORMAT, FORMAT_VERSION = "kubette-snapshot", 1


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
    time: float
    revision: int
    objects: list[_Entry]


class _Stored(msgspec.Struct):
    metadata: dict[str, Any]


class Snapshot:
    """What `Cluster.snapshot` returns. It never changes, and can be restored any number of times."""

    def __init__(self, content: _File) -> None:
        self._content = content

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as a file that only its owner can read, since it holds the Secrets."""
        write_atomically(Path(path), msgspec.json.encode(self._content) + b"\n")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Snapshot":
        """Read what `save` or `kubette snapshot save` wrote. Raises ValueError for any other file."""
        data = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf")
        try:
            header = msgspec.json.decode(data, type=_Header)
            if header.format != FORMAT:
                raise msgspec.DecodeError(f"its format is {header.format[:40]!r}")
            if header.version > FORMAT_VERSION:
                raise Unreadable(f"{path} has format {header.version}, which needs a newer kubette than this one")
            content = msgspec.json.decode(data, type=_File)
            for entry in content.objects:
                msgspec.json.decode(entry.object, type=_Stored)
            if len({(each.resource, each.namespace, each.name) for each in content.objects}) < len(content.objects):
                raise msgspec.DecodeError("it holds an object twice")
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unreadable(f"{path} is not a kubette snapshot, or is damaged: {error}") from None
        return Snapshot(content)


def take_snapshot(store: MemoryStore, now: Instant) -> Snapshot:
    everything = store.everything().items()
    entries = [_Entry(name, *each.key, msgspec.Raw(each.data)) for name, records in everything for each in records]
    revision = max([store.revision, *(each.revision for _, records in everything for each in records)])
    return Snapshot(_File(FORMAT, FORMAT_VERSION, now, revision, entries))


def time_of(snapshot: Snapshot) -> Instant:
    return snapshot._content.time


def revision_of(snapshot: Snapshot) -> int:
    return snapshot._content.revision


async def pour(snapshot: Snapshot, store: MemoryStore) -> list[str]:
    """Write its objects into an empty store, which gives them new revisions. Returns their UIDs."""
    uids = []
    for entry in snapshot._content.objects:
        obj: Object = msgspec.json.decode(entry.object)
        await store.swap(entry.resource, Key(entry.namespace, entry.name), 0, obj)
        uids.append(obj["metadata"].get("uid", ""))
    return uids
