"""The reconcile loop."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from kubette.api.objects import Key, Object
from kubette.api.status import AlreadyExists, ApiError, Conflict, NotFound
from kubette.base.clock import Clock, Instant
from kubette.base.metrics import Metrics
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.journal import journal
from kubette.control.discovery import Discovery
from kubette.control.events import Ledger, Recorder
from kubette.control.informers import Informers
from kubette.control.queue import WorkQueue
from kubette.control.triggers import Trigger

log = logging.getLogger(__name__)

# These mean that a cache was behind, which passes at once.
_RACES = (Conflict, AlreadyExists, NotFound)
_IMMEDIATE_RETRIES = 5
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 0.005, 1000.0


class Context(NamedTuple):
    """All that a component gets from its cluster."""

    client: Client
    informers: Informers
    clock: Clock
    tasks: Tasks
    gates: frozenset[str]
    discovery: Discovery
    metrics: Metrics
    ledger: Ledger


class Reconciler(ABC):
    """Brings one key at a time to its wanted state. It reads caches, writes through the client, and never polls.

    A key runs again only once the caches show what its last run wrote, so it never acts twice on one state.
    """

    name: ClassVar[str]
    """Upstream's name for the controller."""
    source: ClassVar[str] = ""
    """Where its Events come from, if not from `name`."""
    width: ClassVar[int] = 8
    """How many keys may be in progress at once."""

    def __init__(self, context: Context) -> None:
        self.client, self.informers, self.clock, self.tasks, self.gates, self.discovery, self.metrics, ledger = context
        self.events = Recorder(self.source or self.name, self.client, self.clock, self.tasks, ledger)
        self.queue: WorkQueue[Key] = WorkQueue(self.name, self.clock, self.tasks, self._attempt, self.width)
        self._failures: dict[Key, int] = {}

    @abstractmethod
    def triggers(self) -> Iterable[Trigger]: ...

    @abstractmethod
    async def reconcile(self, key: Key) -> Instant | None:
        """Returns when to look again even if nothing changes. After an error, the key is retried with back-off."""

    def start(self) -> None:
        for trigger in self.triggers():
            self.follow(trigger)
        self.tasks.spawn(self._start_when_synced(), self.name)
        self.tasks.on_close(self.queue.stop)

    def follow(self, trigger: Trigger) -> None:
        keys, when, add = trigger.keys, trigger.when, self.queue.add

        def observe(old: Object | None, new: Object | None) -> None:
            if old:
                if new and when and not when(old, new):
                    return
                for key in keys(old):
                    add(key)
            if new:
                for key in keys(new):
                    add(key)

        self.informers.informer(trigger.resource, fields=trigger.fields).cache.observe(observe)

    async def _start_when_synced(self) -> None:
        await self.informers.synced()
        self.queue.start()

    async def _attempt(self, key: Key) -> None:
        with journal() as writes:
            try:
                self.queue.wake_at(key, await self.reconcile(key))
                self._failures.pop(key, None)
            except Exception as error:
                self._retry(key, error)
        if writes:
            await self.informers.caught_up(writes)

    def _retry(self, key: Key, error: Exception) -> None:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        if isinstance(error, _RACES) and failures <= _IMMEDIATE_RETRIES:
            self.queue.add(key)
            return
        if isinstance(error, ApiError):
            log.info("%s: %s: %s", self.name, key, error)
        else:
            log.error("%s failed on %s", self.name, key, exc_info=error)
        delay = min(_FIRST_BACK_OFF * 2 ** min(failures, 30), _LONGEST_BACK_OFF)
        self.queue.wake_at(key, self.clock.now() + delay)
