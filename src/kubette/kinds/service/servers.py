"""Which servers of a shared store are alive. Each keeps rewriting a record, and the others remove one that stops."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from kubette.api.objects import Key
from kubette.base.clock import Clock, Instant
from kubette.base.tasks import Tasks
from kubette.store.contract import Change, Stale, Store, Unavailable

# The API does not serve this table. Its name carries the version of its records.
SERVER_RECORDS = "servers.v1.kubette"
RENEW_SECONDS, SILENCE_SECONDS = 3.0, 15.0
_FAREWELL_SECONDS = 2


async def live_servers(store: Store) -> list[tuple[str, int]]:
    """Their hosts and ports, in order."""
    records = [record.decode() for record in (await store.scan(SERVER_RECORDS)).records]
    return sorted({(record["host"], record["port"]) for record in records})


class Presence:
    def __init__(self, store: Store, clock: Clock, host: str, port: int) -> None:
        self._store, self._clock = store, clock
        self._key = Key("", f"{host}:{port}")
        self._record = {"metadata": {"name": self._key.name}, "host": host, "port": port}
        self._heard: dict[Key, tuple[int, Instant]] = {}
        """The revision that each record is at, and when this server first saw that."""

    async def start(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a server comes or goes."""

        def notice(change: Change) -> None:
            if change.deleted or not change.previous:
                on_change()

        self._store.subscribe(SERVER_RECORDS, notice)
        await self._renew()
        tasks.keep(self._stay, "the record of this server")

    async def _stay(self) -> None:
        try:
            while True:
                await self._clock.sleep(RENEW_SECONDS)
                if await self._renew():
                    await self._remove_silent()
                else:
                    self._heard.clear()  # The others may not have been able to write either.
        finally:
            with suppress(Stale, Unavailable, TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await self._store.swap(SERVER_RECORDS, self._key, await self._revision(), None)

    async def _revision(self) -> int:
        record = await self._store.get(SERVER_RECORDS, self._key)
        return record.revision if record else 0

    async def _renew(self) -> bool:
        with suppress(Unavailable):
            while True:
                with suppress(Stale):
                    return bool(await self._store.swap(SERVER_RECORDS, self._key, await self._revision(), self._record))
        return False

    async def _remove_silent(self) -> None:
        now, before, self._heard = self._clock.now(), self._heard, {}
        for record in (await self._store.scan(SERVER_RECORDS)).records:
            revision, since = before.get(record.key, (0, now))
            self._heard[record.key] = record.revision, since if revision == record.revision else now
            if now - self._heard[record.key][1] >= SILENCE_SECONDS:
                with suppress(Stale, Unavailable):
                    await self._store.swap(SERVER_RECORDS, record.key, record.revision, None)
