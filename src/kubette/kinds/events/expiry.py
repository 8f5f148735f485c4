"""Removes each Event an hour after its last write."""

import asyncio
from collections import OrderedDict
from itertools import islice

from kubette.api.ids import EVENTS
from kubette.api.objects import Key, Object
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.control.queue import WorkQueue
from kubette.control.reconciler import Context
from kubette.store.contract import Change, Stale, Store, Unavailable

LIFETIME_SECONDS = 3600

_RETRY_SECONDS = 60
_REMOVALS_PER_TURN = 200


def _last_written(event: Object) -> Instant:
    metadata = event["metadata"]
    times = [entry["time"] for entry in metadata.get("managedFields", ()) if "time" in entry]
    return parse_time(max([metadata["creationTimestamp"], *times]))


class EventExpiry:
    """All live equally long, so the order of their writes is that of their ends, and one timer does for all."""

    def __init__(self, store: Store, context: Context) -> None:
        self._store, self._clock = store, context.clock
        self._ends: OrderedDict[Key, tuple[Instant, int]] = OrderedDict()
        self._queue: WorkQueue[str] = WorkQueue("expiry of", context.clock, context.tasks, self._remove_ended, 1)
        context.tasks.on_close(self._queue.stop)

    async def start(self) -> None:
        """Before any request is served."""
        now, stored = self._clock.now(), (await self._store.scan(str(EVENTS))).records
        for written, revision, key in sorted((_last_written(one.decode()), one.revision, one.key) for one in stored):
            self._ends[key] = min(written, now) + LIFETIME_SECONDS, revision
        self._store.subscribe(str(EVENTS), self._changed)
        self._queue.add(EVENTS.plural)
        self._queue.start()

    def _changed(self, change: Change) -> None:
        was_idle = not self._ends
        self._ends.pop(change.record.key, None)
        if not change.deleted:
            self._ends[change.record.key] = self._clock.now() + LIFETIME_SECONDS, change.record.revision
            if was_idle:
                self._queue.add(EVENTS.plural)

    async def _remove_ended(self, name: str) -> None:
        """Many at once, so that they share a commit and keep up with a busy cluster."""
        now, ended = self._clock.now(), []
        for key, (end, revision) in islice(self._ends.items(), _REMOVALS_PER_TURN):
            if end > now:
                break
            ended.append(self._remove(key, revision))
        if ended and all(await asyncio.gather(*ended)):
            self._queue.add(name)
        elif self._ends:
            self._queue.wake_at(name, now + _RETRY_SECONDS if ended else next(iter(self._ends.values()))[0])

    async def _remove(self, key: Key, revision: int) -> bool:
        """Returns whether the store works."""
        try:
            await self._store.swap(str(EVENTS), key, revision, None)
        except Stale:
            pass
        except Unavailable:
            return False
        return True
