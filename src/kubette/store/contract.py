"""What every store provides."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Protocol, TypeAlias

import msgspec

from kubette.api.objects import Key, Object
from kubette.api.replies import Document


class Stale(Exception):
    """The key is not at the revision that a swap expected."""


class Overtaken(Stale):
    """Something else that a write rested on has changed, so the write has to be worked out again."""


class Compacted(Exception):
    """The store no longer knows what happened that long ago."""

    def __init__(self, oldest: int) -> None:
        self.oldest = oldest


class Unavailable(Exception):
    """The store cannot be reached, or a write could not be made durable. The message says why."""


class TooLarge(Unavailable):
    """The store takes no object of this size."""


class Uncertain(Unavailable):
    """Unlike after any other error, the write may have happened, or may yet."""


FieldReader: TypeAlias = Callable[[Object], str]

_NO_FIELDS: Mapping[FieldReader, str] = {}


@lru_cache(maxsize=16_384)
def _shared(*fields: tuple[FieldReader, str]) -> Mapping[FieldReader, str]:
    """One for all the pods of a node. With one each, a new index would give the cycle collector a long walk."""
    return dict(fields)


def stamped(obj: Object, version: int | str) -> bytes:
    data = msgspec.json.encode({**obj, "metadata": {**obj["metadata"], "resourceVersion": str(version)}})
    # What the encoder returns still has the room that it grew into, up to half as much again.
    return bytes(memoryview(data))


class _Metadata(msgspec.Struct):
    labels: dict[str, str] = {}


class _Labelled(msgspec.Struct):
    metadata: _Metadata


class Record(Document):
    """A stored object, with the slim index that selectors read. The index fills on first use."""

    __slots__ = ("_fields", "_labels")

    def __init__(self, key: Key, revision: int, data: bytes) -> None:
        self.key, self.revision, self.data = key, revision, data
        self._labels: Mapping[str, str] | None = None
        self._fields = _NO_FIELDS

    @property
    def labels(self) -> Mapping[str, str]:
        if self._labels is None:
            self._labels = msgspec.json.decode(self.data, type=_Labelled).metadata.labels
        return self._labels

    def field(self, read: FieldReader) -> str:
        if read not in self._fields:
            self._fields = _shared(*self._fields.items(), (read, read(self.decode())))
        return self._fields[read]

    def fill_index(self, obj: Object, previous: "Record | None", indexed: Iterable[FieldReader]) -> None:
        """From the object while it is at hand, since what was asked of its last state will be asked of this one."""
        known = previous._fields if previous else _NO_FIELDS
        fields = {read: read(obj) for read in known or indexed}
        self._fields = known if fields == known else _shared(*fields.items())
        if previous and previous._labels == obj["metadata"].get("labels", {}):
            self._labels = previous._labels

    def at(self, revision: int) -> "Record":
        """The same state, with a later resourceVersion."""
        match self.data.split(b'"resourceVersion":"%d"' % self.revision, 2):
            case before, after:
                data = b"".join((before, b'"resourceVersion":"%d"' % revision, after))
            case _:  # Something else in it reads the same.
                data = stamped(self.decode(), revision)
        record = Record(self.key, revision, data)
        record._fields, record._labels = self._fields, self._labels
        return record


class Where(NamedTuple):
    """A field, and the one value that it must have."""

    read: FieldReader
    value: str


class Change(NamedTuple):
    resource: str
    record: Record
    """The new state or, for a deletion, the last one. Either way it has the revision of this change."""
    previous: Record | None
    deleted: bool


class Page(NamedTuple):
    records: list[Record]
    revision: int
    remaining: int


Listener: TypeAlias = Callable[[Change], None]


class Store(Protocol):
    """Objects by resource and key. One revision rises with every write, and is never used again.

    A restore to etcd stores many objects in one write, so it takes the key and the revision to name a state.
    """

    @property
    def revision(self) -> int:
        """The newest revision that listeners have been told of."""

    @property
    def failure(self) -> str:
        """Why writes fail at present. Empty if they do not."""

    @property
    def shared(self) -> bool:
        """Whether other servers write to it. Reads then show one whole state, which may be a little old."""

    async def catch_up(self) -> None:
        """Wait until reads and listeners have every write that any server has acknowledged. May raise Unavailable."""

    def require_current(self) -> None:
        """Raises Unavailable while the writes of other servers are known not to arrive."""

    def on_interruption(self, callback: Callable[[bool], None]) -> None:
        """Call with False when changes stop arriving, and with True when some have been lost for good.

        After a loss, listeners get changes that lead to the present state, but are not its history.
        """

    async def get(self, resource: str, key: Key) -> Record | None: ...

    async def scan(
        self,
        resource: str,
        namespace: str = "",
        *,
        at: int = 0,
        after: Key | None = None,
        limit: int = 0,
        where: Where | None = None,
    ) -> Page:
        """Records in the order of `namespace/name`, as they are now or were `at` a revision. May raise Compacted.

        The field of `where` has an index from then on.
        """

    async def swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        """Store `obj`, or delete with None, if the key is at the `expected` revision, which is 0 for an absent one.

        Sets `metadata.resourceVersion` in what it stores, and returns once that is durable and listeners know of it.
        A shared store also checks the current guards.
        """

    def changes(self, resource: str, since: int) -> list[Change]:
        """All changes after a revision, in order. May raise Compacted."""

    def subscribe(self, resource: str, listener: Listener) -> None:
        """Call `listener` with each later change, in order."""

    def forget(self, revision: int) -> None:
        """Drop the changes up to and including a revision from memory."""

    def compact(self, revision: int) -> None:
        """The same, wherever the store keeps them."""

    async def close(self) -> None: ...
