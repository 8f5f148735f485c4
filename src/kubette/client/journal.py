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


_journal: ContextVar[list[Written] | None] = ContextVar("journal", default=None)


@contextmanager
def journal() -> Iterator[list[Written]]:
    """Collects the writes of this task and of the tasks that it starts."""
    writes: list[Written] = []
    token = _journal.set(writes)
    try:
        yield writes
    finally:
        _journal.reset(token)


def note(written: Written) -> None:
    if (writes := _journal.get()) is not None:
        writes.append(written)
