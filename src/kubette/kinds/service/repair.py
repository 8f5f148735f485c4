"""Keeps the records of cluster IPs and node ports in step with the Services, whatever became of a write."""

import logging

from kubette.api.ids import SERVICES
from kubette.api.ips import parse_ip
from kubette.api.objects import Key
from kubette.api.status import ApiError
from kubette.api.timestamps import parse_time
from kubette.control.queue import WorkQueue
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.service.pools import IP_RECORDS, PORT_RECORDS, Claim, Pools, claims_of, holder_of
from kubette.store.contract import Change, Record, Unavailable

log = logging.getLogger(__name__)

# No request takes longer than this, so a record that is still unused by then has been abandoned.
PATIENCE_SECONDS = 60


def _held(record: Record) -> tuple[Claim, Key] | None:
    holder = holder_of(record.decode())
    return holder and (parse_ip(record.key.name) or int(record.key.name), holder)


class Repair:
    def __init__(self, dependencies: Dependencies) -> None:
        context = dependencies.context
        self._pools, self._store, self._clock = Pools(dependencies), dependencies.storage.store, context.clock
        self._queue: WorkQueue[tuple[Claim, Key]] = WorkQueue("repair of", self._clock, context.tasks, self._check, 1)
        context.tasks.on_close(self._queue.stop)

    async def start(self, *, alone: bool) -> None:
        """Before any request is served. A server that is `alone` with its store knows that no write is under way."""
        services = (await self._store.scan(str(SERVICES))).records
        used = {(claim, service.key) for service in services for claim in claims_of(service.decode())}
        self._queue.start()
        for table in (IP_RECORDS, PORT_RECORDS):
            self._store.subscribe(table, self._record_changed)
            for record in (await self._store.scan(table)).records:
                if (held := _held(record)) in used:
                    used.remove(held)
                elif held and alone:
                    await self._pools.give_back(held[0], record.revision)
                elif held:
                    self._queue.add(held)
        for held in used:
            await self._check(held)

    def _record_changed(self, change: Change) -> None:
        if held := _held(change.record):
            self._queue.wake_at(held, self._clock.now() + (0 if change.deleted else PATIENCE_SECONDS))

    async def _check(self, held: tuple[Claim, Key]) -> None:
        claim, holder = held
        self._queue.wake_at(held, None)
        try:
            await self._store.catch_up()
        except Unavailable:
            self._queue.wake_at(held, self._clock.now() + PATIENCE_SECONDS)
            return
        record, service = await self._pools.record(claim), await self._store.get(str(SERVICES), holder)
        if service and claim in claims_of(service.decode()):
            if record is None:
                await self._restore(claim, holder)
        elif record and _held(record) == held:
            abandoned_at = parse_time(record.decode()["metadata"]["creationTimestamp"]) + PATIENCE_SECONDS
            if abandoned_at <= self._clock.now():
                await self._pools.give_back(claim, record.revision)
            else:
                self._queue.wake_at(held, abandoned_at)

    async def _restore(self, claim: Claim, holder: Key) -> None:
        try:
            await self._pools.take(claim, holder)
        except ApiError as error:
            log.warning("cannot record that Service %s has %s: %s", holder, claim, error)
            self._queue.wake_at((claim, holder), self._clock.now() + PATIENCE_SECONDS)
