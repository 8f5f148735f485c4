"""Forgets old history, so that a watch or a paged list can resume for five to ten minutes, as upstream's can."""

from kubette.base.clock import Clock
from kubette.store.contract import Store

COMPACTION_SECONDS = 300


async def compact_regularly(store: Store, clock: Clock) -> None:
    while True:
        revision = store.revision
        await clock.sleep(COMPACTION_SECONDS)
        store.compact(revision)
