"""A fault at a component's transport: while it is cut, requests fail and watches stall."""

import asyncio
from collections.abc import Sequence
from typing import cast

from kubette.api.replies import Event, Handler, Reply, Single, Watch
from kubette.api.request import Request
from kubette.api.status import ServiceUnavailable
from kubette.client.client import Client
from kubette.control.informers import Informers
from kubette.control.reconciler import Context


class Link:
    def __init__(self, transport: Handler) -> None:
        self._transport = transport
        self.whole = asyncio.Event()
        self.whole.set()
        self.last_revision = 0
        """The newest that an answer has shown."""

    async def __call__(self, request: Request) -> Reply:
        if not self.whole.is_set():
            raise ServiceUnavailable("the API server cannot be reached: the network is partitioned")
        reply = await self._transport(request)
        if isinstance(reply, Single):
            self.last_revision = max(self.last_revision, reply.document.revision)
        return _StallingWatch(cast(Watch, reply), self) if request.verb == "watch" else reply


def behind_link(direct: Context) -> tuple[Context, Link]:
    client = Client(link := Link(direct.client.send))
    informers = Informers(client, direct.clock, direct.tasks, direct.informers.decoded)
    return direct._replace(client=client, informers=informers), link


class _StallingWatch:
    def __init__(self, watch: Watch, link: Link) -> None:
        self._watch, self._link = watch, link
        self.close = watch.close

    async def next(self) -> Sequence[Event]:
        events, link = await self._watch.next(), self._link
        if link.whole.is_set():
            return events
        # What was under way before the cut still arrives, or a reconciler would wait for its own write.
        if early := [event for event in events if event.document.revision <= link.last_revision]:
            if len(early) < len(events):
                self.close()
            return early
        # Closed, it is no longer work in flight. Its reader goes on from where it got to.
        self.close()
        await link.whole.wait()
        return ()
