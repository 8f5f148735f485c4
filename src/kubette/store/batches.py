"""Long runs of objects in small steps, so that going through them never holds the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

_T = TypeVar("_T")

BATCH_BYTES = 512 * 1024
TURN_SECONDS = 0.01
# Even the smallest object takes about as long to handle as this many bytes do.
_BYTES_PER_ITEM = 1024


def batches(
    items: Sequence[_T], data_of: Callable[[_T], bytes] = attrgetter("data"), most_bytes: int = BATCH_BYTES
) -> Iterator[Sequence[_T]]:
    """Each ends with the item that takes it past `most_bytes`."""
    start = size = 0
    for end, length in enumerate(map(len, map(data_of, items)), 1):
        if (size := size + length + _BYTES_PER_ITEM) > most_bytes:
            yield items[start:end]
            start, size = end, 0
    if size:
        yield items[start:]


class Pace:
    """Counts time and not steps, since a busy loop may take long to come back. A job of one step never waits."""

    def __init__(self) -> None:
        self._turn_ends = 0.0

    async def step(self) -> None:
        if time.monotonic() > self._turn_ends:
            if self._turn_ends:
                await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + TURN_SECONDS
