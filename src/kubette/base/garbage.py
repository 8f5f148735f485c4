"""Keeps the cycle collector's pauses short however large the heap is. For a process that is kubette's alone."""

import asyncio
import gc
import sys
import time

_PERIOD_SECONDS, _LOOKS_A_PERIOD = 5, 10
# A process that has hardly worked has made hardly any garbage.
_LEAST_CPU_SECONDS = 0.5
_MOST_UNFROZEN = 30_000
# A search of the whole heap takes about a ten-thousandth of the wait that this gives it.
_BLOCKS_PER_SECOND_OF_WAIT = 400


class Collector:
    """Objects that have outlived a collection are frozen, and later collections pass them over.

    A frozen object is still freed with its last reference. One that ends up in a cycle waits for a search of the whole
    heap, which is the rarer the longer it takes: about twice an hour in a small cluster, and once a day in the largest.
    """

    def __init__(self, now: float) -> None:
        self._searched_at, self._has_frozen = now, False

    def collect(self, now: float) -> None:
        if self._has_frozen and now - self._searched_at > sys.getallocatedblocks() / _BLOCKS_PER_SECOND_OF_WAIT:
            self._searched_at, self._has_frozen = now, False
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            return
        gc.collect()
        if len(gc.get_objects()) > _MOST_UNFROZEN:
            self._has_frozen = True
            gc.freeze()


async def collect_regularly() -> None:
    collector, worked = Collector(time.monotonic()), time.process_time()
    while True:
        for _ in range(_LOOKS_A_PERIOD):
            await asyncio.sleep(_PERIOD_SECONDS / _LOOKS_A_PERIOD)
            # While the heap grows fast, as it does for a new index, a whole period's objects would make a long pause.
            if gc.get_count()[0] > _MOST_UNFROZEN:
                break
        if time.process_time() - worked > _LEAST_CPU_SECONDS:
            collector.collect(time.monotonic())
            worked = time.process_time()
