"""Records Events, counting a repeated one instead of storing it again."""

import logging
import zlib
from collections import OrderedDict
from contextlib import suppress

from kubette.api.ids import EVENTS
from kubette.api.objects import Key, Object, key_of, name_of, namespace_of, put, reference_to, uid_of
from kubette.api.status import AlreadyExists, ApiError, NotFound
from kubette.api.timestamps import format_time
from kubette.base.clock import Clock, Instant
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.journal import journal

log = logging.getLogger(__name__)

_MOST_REMEMBERED = 4096
# As upstream limits them: one object gets a burst of Events of one type, then one every five minutes.
_BURST, _REFILL_SECONDS = 25, 300


class Recorder:
    """Events are written in the background and in order. One that cannot be written is dropped."""

    def __init__(self, source: str, client: Client, clock: Clock, tasks: Tasks, host: str = "") -> None:
        self.source, self.host = source, host
        self._client, self._clock, self._tasks = client, clock, tasks
        self._pending: list[Object] = []
        self._writing = False
        self._written: OrderedDict[object, tuple[Key, int]] = OrderedDict()
        self._spent_until: OrderedDict[object, Instant] = OrderedDict()
        self._last_stamp = 0

    def normal(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record("Normal", obj, reason, message, field_path)

    def warning(self, obj: Object, reason: str, message: str, field_path: str = "") -> None:
        self._record("Warning", obj, reason, message, field_path)

    def _record(self, severity: str, obj: Object, reason: str, message: str, field_path: str) -> None:
        if not self._allow((key_of(obj), uid_of(obj), severity)):
            return
        subject, source, now = reference_to(obj), {"component": self.source}, format_time(self._clock.now())
        put(subject, "fieldPath", field_path)
        put(source, "host", self.host)
        self._pending.append(
            {
                "metadata": {"name": self._name(obj), "namespace": namespace_of(obj) or "default"},
                "involvedObject": subject,
                "type": severity,
                "reason": reason,
                "message": message,
                "source": source,
                "reportingComponent": self.source,
                "reportingInstance": self.host,
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )
        if not self._writing:
            self._writing, label = True, f"events of {self.source}"
            self._clock.count(self._tasks.spawn(self._write_pending(), label), label)

    def _allow(self, subject: object) -> bool:
        now = self._clock.now()
        spent_until = max(self._spent_until.get(subject, now), now) + _REFILL_SECONDS
        if spent_until > now + _BURST * _REFILL_SECONDS:
            return False
        self._spent_until[subject] = spent_until
        if len(self._spent_until) > _MOST_REMEMBERED:
            self._spent_until.popitem(last=False)
        return True

    def _name(self, obj: Object) -> str:
        # Named by the nanosecond. On a clock that stands still, the source keeps two recorders apart.
        stamp = int(self._clock.now() * 1000) * 10**6 + zlib.crc32(f"{self.source}{self.host}".encode()) % 10**6
        self._last_stamp = max(stamp, self._last_stamp + 1)
        return f"{name_of(obj)[:230]}.{self._last_stamp:x}"

    async def _write_pending(self) -> None:
        try:
            while events := self._pending:
                self._pending = []
                for event in events:
                    try:
                        # No reconciler has to wait for its caches to show an Event.
                        with journal():
                            await self._write(event)
                    except ApiError as error:
                        log.debug("an Event was dropped: %s", error)
        finally:
            self._writing = False

    async def _write(self, event: Object) -> None:
        subject = [value for name, value in event["involvedObject"].items() if name != "resourceVersion"]
        identity = (*subject, event["type"], event["reason"], event["message"])
        if earlier := self._written.get(identity):
            key, count = earlier[0], earlier[1] + 1
            with suppress(NotFound):
                await self._client.patch(EVENTS, key, {"count": count, "lastTimestamp": event["lastTimestamp"]})
                self._written[identity] = key, count
                return
        with suppress(AlreadyExists):
            self._written[identity] = key_of(await self._client.create(EVENTS, event)), 1
        if len(self._written) > _MOST_REMEMBERED:
            self._written.popitem(last=False)
