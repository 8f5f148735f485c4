"""Conditions on other records, which a store that has several writers checks in the same transaction as a swap."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from kubette.api.objects import Key
from kubette.store.contract import Record


class Guard(NamedTuple):
    resource: str
    key: Key
    check: Callable[[Record | None], None]
    """Raises to refuse the swap. If it does not, the swap happens only while the record is the one that it saw."""


_guards: ContextVar[Sequence[Guard]] = ContextVar("guards", default=())


def current_guards() -> Sequence[Guard]:
    return _guards.get()


@contextmanager
def guarded(*guards: Guard) -> Iterator[None]:
    """For every swap that is made within the block, at any depth."""
    held = [*_guards.get(), *guards]
    token = _guards.set(held)
    try:
        yield
    finally:
        _guards.reset(token)
        # A task that was started meanwhile has a copy of the context, and may live on for other callers.
        held.clear()
