"""Writes to etcd, each exactly once or not at all, and the watch over its health."""

import asyncio
import itertools
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from kubette.api.objects import Key, Object
from kubette.base.tasks import Rounds, Tasks
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message
from kubette.store.contract import Record, Stale, TooLarge, Unavailable, Uncertain, stamped
from kubette.store.etcd.layout import Layout, new_id, put, unchanged
from kubette.store.etcd.members import Members, is_full, is_verdict
from kubette.store.etcd.replica import Replica
from kubette.store.etcd.space import make_room
from kubette.store.guards import Guard, current_guards

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 7.0
"""How long a request waits for etcd. Once one has given up, the others fail at once until etcd is back."""
# The rest wait here, where no time-out runs, so that a burst is not taken for a member that has fallen silent.
_MOST_WRITES_AT_ONCE = 64
_FEWEST_ATTEMPTS = 3
_CHECK_SECONDS = 1.0
_MAKE_ROOM_SECONDS = 10.0


def _deadline() -> float:
    return time.monotonic() + PATIENCE_SECONDS


class EtcdStore(Replica):
    def __init__(self, members: Members, layout: Layout) -> None:
        super().__init__(members, layout)
        self._outage = self._full = ""
        self._doubted_epoch = 0
        """The newest epoch in which a write was sent that may still arrive."""
        self._room_made_at = -_MAKE_ROOM_SECONDS
        self._tasks = Tasks()
        self._slots = asyncio.Semaphore(_MOST_WRITES_AT_ONCE)
        self._barriers = Rounds(self._barrier, self._tasks)
        self._read_last = {"request_range": {"key": layout.last, "keys_only": True}}

    async def start(self) -> None:
        """Raises RpcError, and ValueError for damage."""
        await self._load()
        self._tasks.keep(self._follow, "the watch on etcd")
        self._tasks.keep(self._look_after, "the check of etcd")

    async def close(self) -> None:
        await self._tasks.close()
        await super().close()

    def require_current(self) -> None:
        if why := self._damage or self._outage:
            raise Unavailable(why)

    async def catch_up(self) -> None:
        self.require_current()
        if why := await self._barriers.next():
            raise Unavailable(why)

    async def _barrier(self) -> str:
        try:
            self.require_current()
            await self._synchronize(_deadline())
        except RpcError as error:
            return self._lost(error)
        except Unavailable as error:
            return str(error)
        return ""

    async def swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        async with self._slots:
            return await self._swap(resource, key, expected, obj)

    async def _swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        self.require_current()
        if expected > self.revision:
            await self.catch_up()
        previous, deadline, guards = self._held(resource, key), _deadline(), tuple(current_guards())
        # A revision never comes back. But a key that is here may be gone by now, which only etcd can tell.
        if (expected or obj is None) and (previous is None or previous.revision != expected):
            raise Stale
        path, write = self._layout.path(resource, key), new_id()
        if obj is None:
            assert previous
            action, obj = {"request_delete_range": {"key": path}}, previous.decode()
        else:
            action = put(path, self._layout.value(resource, key, obj, write))
        condition = unchanged(path, expected and expected - self._layout.offset)
        for attempts in itertools.count(1):
            if position := await self._attempt(write, [condition, *map(self._pin, guards)], action):
                break
            held = self._held(resource, key)
            if (held.revision if held else 0) != expected:
                raise Stale
            if attempts >= _FEWEST_ATTEMPTS and time.monotonic() > deadline:
                raise Unavailable(f"cannot write to {self._members}: no attempt got through in time")
        revision, held = position + self._layout.offset, self._held(resource, key)
        return held if held and held.revision == revision else Record(key, revision, stamped(obj, revision))

    def _pin(self, guard: Guard) -> Message:
        guard.check(record := self._held(guard.resource, guard.key))
        position = record.revision - self._layout.offset if record else 0
        return unchanged(self._layout.path(guard.resource, guard.key), position)

    async def _attempt(self, write: bytes, conditions: Sequence[Message], action: Message) -> int:
        """etcd's revision of the write, or 0 if it did not happen and never will. The replica then shows why not."""
        epoch, gaps, known, refusal = self._epoch, self._gaps, self.revision, None
        transaction = self._transaction(epoch, write, conditions, action)
        self._awaited[write], is_open, deadline = 0, True, _deadline()
        try:
            try:
                reply = await self._members.call("Txn", transaction)
            except RpcError as error:
                if is_full(error):
                    # etcd may apply a write and then report that there was no room for it.
                    refusal = Unavailable(self._note_full(error))
                    await self._synchronize(deadline)
                elif is_verdict(error):
                    is_open, too_large = False, "too large" in error.message or "larger than max" in error.message
                    raise (TooLarge if too_large else Unavailable)(
                        f"{self._members} refused: {error.message}"
                    ) from None
                else:
                    self._doubted_epoch = max(self._doubted_epoch, epoch)
                    await self._end_epoch(epoch, deadline)
            else:
                is_open = reply["succeeded"]
                await self._follow_up(reply, known, deadline)
                return int(reply["header"]["revision"]) if reply["succeeded"] else 0
            if not self._awaited[write] and gaps != self._gaps:
                raise Unavailable(f"{self._members} no longer has the history that would tell")
            is_open = False
            if refusal and not self._awaited[write]:
                raise refusal
            return self._awaited[write]
        except (RpcError, Unavailable) as error:
            cause = Unavailable(self._lost(error)) if isinstance(error, RpcError) else error
            raise (Uncertain(f"the write may or may not have happened: {cause}") if is_open else cause) from None
        finally:
            del self._awaited[write]

    def _transaction(self, epoch: int, write: bytes, conditions: Sequence[Message], action: Message) -> Message:
        return {
            "compare": [unchanged(self._layout.epoch, epoch), *conditions],
            "success": [action, put(self._layout.last, write)],
            "failure": [self._read_last],
        }

    async def _follow_up(self, reply: Message, known: int, deadline: float) -> None:
        """Wait until the replica shows what a transaction did, or what made it fail."""
        if reply["succeeded"]:
            await self._reach(reply["header"]["revision"], deadline)
        else:
            await self._reach_last(reply["responses"][0]["response_range"]["kvs"], known, deadline)

    async def _end_epoch(self, epoch: int, deadline: float) -> None:
        """Afterwards, each write that was sent in that epoch is either in the replica or can never happen."""
        known, transaction = self.revision, self._transaction(epoch, new_id(), (), put(self._layout.epoch, b""))
        await self._follow_up(await self._members.insist("Txn", transaction, deadline), known, deadline)

    def compact(self, revision: int) -> None:
        async def compact_etcd() -> None:
            with suppress(RpcError):  # Another server was quicker, or the next round will do.
                await self._members.call("Compact", {"revision": revision - self._layout.offset})

        super().compact(revision)
        self._tasks.spawn(compact_etcd(), "the compaction of etcd")

    async def _look_after(self) -> None:
        """Notices a silent member or a dead watch when nobody asks for anything, and that etcd is back."""
        while not self._damage:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                await self._synchronize(0 if self._outage else _deadline())
                if self._full and time.monotonic() > self._room_made_at + _MAKE_ROOM_SECONDS:
                    self._room_made_at = time.monotonic()
                    await make_room(self._members)
                # Nobody goes on before every write in doubt is settled. It also tells whether there is room again.
                if self._full or self._doubted_epoch == self._epoch:
                    await self._end_epoch(self._epoch, _deadline())
                self._report(outage="", full="")
            except RpcError as error:
                if is_full(error) or (self._full and is_verdict(error)):
                    self._report(outage="", full=self._full or self._note_full(error))
                else:
                    self._lost(error)
            except Unavailable:
                return

    def _lost(self, error: RpcError) -> str:
        if is_full(error):
            return self._note_full(error)
        if not self._outage:
            self._report(outage=f"cannot reach {self._members}: {error.message}", full=self._full)
            self._interrupt(lost=False)
        return self._outage

    def _note_full(self, error: RpcError) -> str:
        self._report(outage=self._outage, full=f"cannot write to {self._members}, which is full: {error.message}")
        return self._full

    def _report(self, *, outage: str, full: str) -> None:
        self._outage, self._full = outage, full
        if (failure := self._damage or outage or full) != self.failure:
            self.failure = failure
            log.warning("%s", failure or f"{self._members} works again")
