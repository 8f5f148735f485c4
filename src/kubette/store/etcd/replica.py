"""All of a cluster's objects in memory, kept in step with etcd by one watch."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from kubette.rpc.channel import Channel
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message
from kubette.store.contract import Change, Record, Unavailable
from kubette.store.etcd.layout import Layout, below
from kubette.store.etcd.members import PAUSE_SECONDS, SILENCE_SECONDS, Members, wait_awake
from kubette.store.memory import MemoryStore

log = logging.getLogger(__name__)

_PAGE, _PAGE_SECONDS = 500, 30
_REPLACED = "the cluster in it was replaced or removed"


class _Behind(Exception):
    """The watch cannot go on from where it is."""


class Replica(MemoryStore):
    shared = True

    def __init__(self, members: Members, layout: Layout) -> None:
        super().__init__(0)
        self._members, self._layout = members, layout
        self._position = 0
        """The revision of etcd's that all is known up to."""
        self._writes = 0
        """etcd's count of the puts of `last`. It proves that the watch leaves nothing out."""
        self._epoch = 0
        self._gaps = 0
        self._awaited: dict[bytes, int] = {}
        """This server's writes that are under way, each with the revision that it was seen at, or 0."""
        self._damage = ""
        self._loading = False
        self._left_at = -SILENCE_SECONDS
        self._progress: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def _follow(self) -> None:
        behind = False
        while not self._damage:
            try:
                if behind:
                    await self._load()
                    behind = False
                await self._members.use(self._watch, "Watch", None)
            except _Behind:
                behind = True
            except RpcError:
                await asyncio.sleep(PAUSE_SECONDS)
            except ValueError as error:
                self._give_up(str(error))

    def _give_up(self, why: str) -> None:
        """To go on would serve what the store no longer holds, or use revisions twice."""
        if not self._damage:
            self.failure = self._damage = f"{self._members} cannot be used: {why}. Restart this server"
            log.error("%s", self._damage)
            self._interrupt(lost=False)
            self._announce()

    async def _watch(self, channel: Channel) -> None:
        # From a revision that is known already: a watch from the very one that was compacted misses a deletion in it.
        request = below(self._layout.root) | {"start_revision": self._position}
        async with channel.open("Watch") as stream:
            await stream.send_message({"create_request": request})
            async for reply in stream:
                if reply["compact_revision"]:
                    raise _Behind
                if reply["canceled"]:
                    raise RpcError("UNAVAILABLE", f"the watch was ended: {reply['cancel_reason']}")
                # etcd never splits a revision over two replies.
                for revision, events in groupby(reply["events"], lambda event: event["kv"]["mod_revision"]):
                    if revision > self._position:
                        self._apply(revision, list(events))
                        self._announce()
        raise RpcError("UNAVAILABLE", "the watch ended")

    def _apply(self, revision: int, events: list[Message]) -> None:
        layout, by_path = self._layout, {event["kv"]["key"]: event for event in events}
        if not (last := by_path.get(layout.last)):
            raise ValueError(f"another program changed {min(by_path).decode(errors='replace')}")
        if last["type"] == "DELETE":
            raise ValueError(_REPLACED)
        if last["kv"]["version"] != self._writes + 1:
            raise _Behind
        changes = [self._change(event) for path, event in by_path.items() if layout.holds_object(path)]
        self._position, self._writes, self.revision = revision, self._writes + 1, revision + layout.offset
        if layout.epoch in by_path:
            self._epoch = revision
        if last["kv"]["value"] in self._awaited:
            self._awaited[last["kv"]["value"]] = revision
        for change in changes:
            self._publish(change)

    def _change(self, event: Message) -> Change:
        if event["type"] == "PUT":
            resource, record = self._layout.record(event["kv"])
            return Change(resource, record, self._held(resource, record.key), False)
        resource, key = self._layout.place(event["kv"]["key"])
        if not (previous := self._held(resource, key)):
            raise _Behind
        return _deletion(resource, previous, event["kv"]["mod_revision"] + self._layout.offset)

    async def _load(self) -> None:
        """Read everything, as of one revision. Raises RpcError, and ValueError for damage."""
        request, found = below(self._layout.root) | {"limit": _PAGE}, []
        self._loading = True
        try:
            while True:
                page = await self._members.insist("Range", request, 0, _PAGE_SECONDS)
                request.setdefault("revision", page["header"]["revision"])
                found += page["kvs"]
                if not page["more"]:
                    break
                request["key"] = found[-1]["key"] + b"\0"
        finally:
            self._loading = False
        self._adopt({each["key"]: each for each in found})
        self._position = request["revision"]
        self._announce()

    def _adopt(self, stored: dict[bytes, Message]) -> None:
        layout = self._layout
        if not (layout.last in stored and layout.epoch in stored):
            raise ValueError(_REPLACED if self.revision else "part of the cluster is missing")
        revision = stored[layout.last]["mod_revision"] + layout.offset
        if revision < self.revision:
            raise ValueError("it has gone back to an earlier state")
        if revision == self.revision:
            return
        changes = sorted(self._differences(stored, revision), key=_deletions_first)
        if self.revision:
            log.warning("fell behind the history of %s: all watches start anew", self._members)
        self._gaps += 1
        self._interrupt(lost=True)
        for change in changes:
            self._publish(change)
        self._restart_history(revision)
        self._writes, self._epoch = stored[layout.last]["version"], stored[layout.epoch]["mod_revision"]

    def _differences(self, stored: dict[bytes, Message], revision: int) -> Iterator[Change]:
        layout = self._layout
        for resource, records in self.everything().items():
            for record in records:
                now = stored.get(layout.path(resource, record.key))
                if not now or now["create_revision"] + layout.offset > record.revision:
                    yield _deletion(resource, record, revision)
        for path, now in stored.items():
            if layout.holds_object(path) and now["mod_revision"] + layout.offset > self.revision:
                resource, record = layout.record(now)
                is_new = now["create_revision"] + layout.offset > self.revision
                yield Change(resource, record, None if is_new else self._held(resource, record.key), False)

    def _announce(self) -> None:
        self._progress.set_result(None)
        self._progress = asyncio.get_running_loop().create_future()

    async def _reach(self, position: int, deadline: float) -> None:
        """Wait for the watch to bring one of etcd's revisions. Raises RpcError if it stalls past the `deadline`."""
        stalls = 0
        while self._position < position and not self._damage:
            progress = self._progress
            await wait_awake(progress, SILENCE_SECONDS)
            if not progress.done():
                stalls += 1
                if stalls > 1 and time.monotonic() > deadline:
                    raise RpcError("UNAVAILABLE", "its watch lags behind")
                # Of all who wait, only the first moves on.
                if not self._loading and time.monotonic() > self._left_at + SILENCE_SECONDS:
                    self._left_at = time.monotonic()
                    self._members.move_on()
        if self._damage:
            raise Unavailable(self._damage)

    async def _reach_last(self, found: Sequence[Message], known: int, deadline: float) -> None:
        """Wait for the write that a read of `last` found. `known` was this store's revision before that read."""
        if not found:
            self._give_up(_REPLACED)
        elif found[0]["mod_revision"] + self._layout.offset < known:
            self._give_up("it has gone back to an earlier state")
        await self._reach(found[0]["mod_revision"] if found else 0, deadline)

    async def _synchronize(self, deadline: float) -> None:
        """Wait for every write that etcd has acknowledged so far. Its reads are linearizable."""
        known = self.revision
        reply = await self._members.insist("Range", {"key": self._layout.last, "keys_only": True}, deadline)
        await self._reach_last(reply["kvs"], known, deadline)


def _deletion(resource: str, previous: Record, revision: int) -> Change:
    return Change(resource, previous.at(revision), previous, True)


def _deletions_first(change: Change) -> tuple[bool, int]:
    return not change.deleted, change.record.revision
