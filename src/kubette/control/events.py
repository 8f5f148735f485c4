"""Records Events. As upstream's recorder does, it counts repeated ones, combines similar ones, and limits the rate."""

import asyncio
import logging
import zlib
from contextlib import suppress

from kubette.api.ids import EVENTS
from kubette.api.objects import Object, key_of, name_of, namespace_of, put, reference_to, uid_of
from kubette.api.status import AlreadyExists, ApiError, NotFound
from kubette.api.timestamps import format_time
from kubette.base.clock import Clock, Instant
from kubette.base.recent import Recent
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.journal import journal

log = logging.getLogger(__name__)

MOST_SUBJECTS, MOST_UNWRITTEN = 8192, 10_000
_MOST_SERIES, _MOST_AT_ONCE = 32, 32
# One object gets a burst of Events of one type, then one every five minutes.
_BURST, _REFILL_SECONDS = 25, 300
# So does a whole cluster, for Normal ones: the five of each of 150,000 new pods would take as much memory as the pods.
NORMAL_BURST, NORMAL_A_SECOND = 100_000, 100
# The tenth message for one reason, and those after it, go into one Event, until there is a pause this long.
_MOST_DISTINCT, _PAUSE_SECONDS = 9, 600


class _History:
    """What one source has said about one object, at one severity."""

    __slots__ = ("_messages", "_series", "_spent_until")

    def __init__(self) -> None:
        self._spent_until: Instant = 0
        self._messages: dict[str, tuple[Instant, tuple[int, ...]]] = {}
        self._series: dict[int, tuple[int, int]] = {}

    def allows(self, now: Instant) -> bool:
        spent_until = max(self._spent_until, now) + _REFILL_SECONDS
        if allowed := spent_until <= now + _BURST * _REFILL_SECONDS:
            self._spent_until = spent_until
        return allowed

    def combines(self, reason: str, message: str, now: Instant) -> bool:
        last, distinct = self._messages.get(reason, (now, ()))
        if now - last > _PAUSE_SECONDS:
            distinct = ()
        known, room = hash(message) in distinct, len(distinct) < _MOST_DISTINCT
        self._messages[reason] = now, (*distinct, hash(message)) if room and not known else distinct
        return not (known or room)

    def count(self, content: tuple[str, ...], stamp: int) -> tuple[int, int]:
        """The stamp of the first Event with this content, and how many there have been."""
        stamp, count = self._series.pop(hash(content), (stamp, 0))
        self._series[hash(content)] = stamp, count + 1
        if len(self._series) > _MOST_SERIES:
            del self._series[next(iter(self._series))]
        return stamp, count + 1


class Ledger:
    """Shared by a cluster's recorders, so that thousands of nodes need no more memory than one."""

    def __init__(self) -> None:
        self.unwritten = 0
        self._spent_until: Instant = 0
        self._histories: Recent[object, _History] = Recent(MOST_SUBJECTS)

    def allows_normal(self, now: Instant) -> bool:
        spent_until = max(self._spent_until, now) + 1 / NORMAL_A_SECOND
        if allowed := spent_until <= now + NORMAL_BURST / NORMAL_A_SECOND:
            self._spent_until = spent_until
        return allowed

    def history(self, subject: object) -> _History:
        if (history := self._histories.use(subject)) is None:
            self._histories.keep(subject, history := _History())
        return history


class Recorder:
    """Events are written in the background and in order. One that cannot be written is dropped."""

    def __init__(self, source: str, client: Client, clock: Clock, tasks: Tasks, ledger: Ledger) -> None:
        self.source, self.host = source, ""
        self._client, self._clock, self._tasks, self._ledger = client, clock, tasks, ledger
        self._pending: list[Object] = []
        self._last_stamp = 0

    def normal(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        if self._ledger.allows_normal(self._clock.now()):
            self._record("Normal", obj, reason, message, field_path)

    def warning(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record("Warning", obj, reason, message, field_path)

    def _record(self, severity: str, obj: Object, reason: str, message: str, field_path: str) -> None:
        name, namespace, now = name_of(obj), namespace_of(obj), self._clock.now()
        history = self._ledger.history((self.source, self.host, namespace, name, uid_of(obj), severity))
        combined = history.combines(reason, message, now)
        if self._ledger.unwritten >= MOST_UNWRITTEN or not history.allows(now):
            return
        stamp, count = history.count((reason,) if combined else (reason, message, field_path), self._stamp(now))
        subject, source, time = reference_to(obj), {"component": self.source}, format_time(now)
        put(subject, "fieldPath", field_path)
        put(source, "host", self.host)
        if not self._pending:
            label = f"events of {self.source}"
            self._clock.count(writer := self._tasks.spawn(self._write_pending(), label), label)
            writer.add_done_callback(self._drop_if_cut_short)
        self._ledger.unwritten += 1
        self._pending.append(
            {
                "metadata": {"name": f"{name[:230]}.{stamp:x}", "namespace": namespace or "default"},
                "involvedObject": subject,
                "type": severity,
                "reason": reason,
                "message": f"(combined from similar events): {message}" if combined else message,
                "source": source,
                "reportingComponent": self.source,
                "reportingInstance": self.host,
                "firstTimestamp": time,
                "lastTimestamp": time,
                "count": count,
            }
        )

    def _stamp(self, now: Instant) -> int:
        # Events are named by the nanosecond. On a clock that stands still, the source keeps two recorders apart.
        stamp = int(now * 1000) * 10**6 + zlib.crc32(f"{self.source}{self.host}".encode()) % 10**6
        self._last_stamp = max(stamp, self._last_stamp + 1)
        return self._last_stamp

    async def _write_pending(self) -> None:
        # No reconciler has to wait for its caches to show an Event.
        with journal() as writes:
            while self._pending:
                # A long backlog is worked off in shared commits. A repeat has to wait for what it repeats.
                batch = self._pending[: min(1 + len(self._pending) // _MOST_AT_ONCE, _MOST_AT_ONCE)]
                size = next((at for at, event in enumerate(batch) if at and event["count"] > 1), len(batch))
                await (asyncio.gather(*map(self._write, batch[:size])) if size > 1 else self._write(batch[0]))
                self._forget(size)
                writes.clear()

    def _drop_if_cut_short(self, writer: asyncio.Task[None]) -> None:
        if writer.cancelled() or writer.exception():
            self._forget(len(self._pending))

    def _forget(self, count: int) -> None:
        del self._pending[:count]
        self._ledger.unwritten -= count

    async def _write(self, event: Object) -> None:
        try:
            if event["count"] > 1:
                with suppress(NotFound):
                    patch = {name: event[name] for name in ("count", "lastTimestamp", "message")}
                    await self._client.patch(EVENTS, key_of(event), patch)
                    return
            with suppress(AlreadyExists):
                await self._client.create(EVENTS, event)
        except ApiError as error:
            log.debug("an Event was dropped: %s", error)
