"""Deletes a finished Job once its time to live has run out."""

from collections.abc import Iterable

from kubette.api.ids import JOBS
from kubette.api.objects import Key, Object, is_terminating, uid_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules.jobs import final_condition


def expires_at(job: Object | None) -> Instant | None:
    if job is None or is_terminating(job) or "ttlSecondsAfterFinished" not in job["spec"]:
        return None
    seconds: int = job["spec"]["ttlSecondsAfterFinished"]
    finished = (final_condition(job) or {}).get("lastTransitionTime")
    return parse_time(finished) + seconds if finished else None


class TimeToLive(Reconciler):
    name = "ttl-after-finished-controller"

    def triggers(self) -> Iterable[Trigger]:
        return (own(JOBS),)

    async def reconcile(self, key: Key) -> Instant | None:
        expiry = expires_at(self.informers[JOBS].get(key))
        if expiry is None or expiry > self.clock.now():
            return expiry
        # Its time may just have been extended.
        expiry = expires_at(job := await self.client.find(JOBS, key))
        if job is None or expiry is None or expiry > self.clock.now():
            return expiry
        await self.client.delete(JOBS, key, uid=uid_of(job), propagation="Foreground")
        return None
