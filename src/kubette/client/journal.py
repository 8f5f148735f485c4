"""Notes what a task writes, so that a reconciler can wait for its caches to show it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from kubette.api.ids import ResourceId
from kubette.api.objects import Key


class Written(NamedTuple):
    resource: ResourceId
    key: Key
    revision: int
    """0 if the answer did not tell, as that to a deletion over HTTPS does not."""
    deleted_uid: str


class _Journal(list[Written]):
    closed = False


_journal: ContextVar[_Journal | None] = ContextVar("journal", default=None)


@contextmanager
def journal() -> Iterator[list[Written]]:
    """Collects the writes of this task and of the tasks that it starts, which may go on long after the block."""
    token = _journal.set(writes := _Journal())
    try:
        yield writes
    finally:
        writes.closed = True
        _journal.reset(token)


def note(written: Written) -> None:
    if (writes := _journal.get()) is not None and not writes.closed:
        writes.append(written)
