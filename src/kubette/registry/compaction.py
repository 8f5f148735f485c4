"""Forgets old history, so that a watch or a paged list can resume for five to ten minutes, as upstream's can."""

from kubette.base.clock import Clock, Renewal
from kubette.store.batches import Pace
from kubette.store.contract import Store

COMPACTION_SECONDS = 300
_REVISIONS_AT_ONCE = 2000


async def compact_regularly(store: Store, clock: Clock) -> None:
    forgotten = store.revision
    while True:
        revision = store.revision
        await clock.sleep_until(Renewal.at(clock.now() + COMPACTION_SECONDS, COMPACTION_SECONDS))
        pace = Pace()
        for step in range(forgotten + _REVISIONS_AT_ONCE, revision, _REVISIONS_AT_ONCE):
            await pace.step()
            store.forget(step)
        store.compact(forgotten := revision)
