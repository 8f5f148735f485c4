"""Forgets old history, so that a watch or a paged list can resume for five to ten minutes, as upstream's can."""

from kubette.base.clock import Clock, Renewal
from kubette.store.contract import Store

COMPACTION_SECONDS = 300


async def compact_regularly(store: Store, clock: Clock) -> None:
    while True:
        revision = store.revision
        await clock.sleep_until(Renewal.at(clock.now() + COMPACTION_SECONDS, COMPACTION_SECONDS))
        store.compact(revision)
