"""Sends watches over HTTP."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from kubette.api.replies import Event
from kubette.api.request import Request
from kubette.apiserver import web
from kubette.apiserver.responses import add_warnings
from kubette.apiserver.views import View
from kubette.registry.watcher import Watcher
from kubette.store.batches import TURN_SECONDS

BOOKMARK_SECONDS = 60
DEFAULT_WATCH_SECONDS = 3600


class Courier:
    """Takes new events to all the watchers that keep up, in one round that wakes none of their tasks.

    A watch's own task does the rest: its beginning, views and conversions, and waiting for a slow client.
    """

    def __init__(self) -> None:
        self._round: deque[tuple[Watcher, asyncio.Transport, View]] = deque()
        self._is_due = False

    def call(self, stop: tuple[Watcher, asyncio.Transport, View]) -> None:
        self._round.append(stop)
        if not self._is_due:
            self._go_on()

    def _go_on(self) -> None:
        self._is_due = bool(self._round)
        if self._is_due:
            asyncio.get_running_loop().call_soon(self._deliver)

    def _deliver(self) -> None:
        turn_ends, chunk = time.monotonic() + TURN_SECONDS, b""
        encoded: Sequence[Event] = ()
        try:
            while self._round and time.monotonic() < turn_ends:
                watcher, transport, view = self._round.popleft()
                if transport.is_closing() or transport.get_write_buffer_size():
                    watcher.wake()
                elif events := watcher.collect():
                    # Those with the same selectors follow each other.
                    if events != encoded:
                        lines = _lines(encoded := events, view)
                        chunk = b"%x\r\n%b\r\n" % (len(lines), lines)
                    transport.write(chunk)
        finally:
            self._go_on()


class _Timer:
    """Sends bookmarks, the last one as the watch runs out. This is about the network, so it is in real time."""

    def __init__(self, watcher: Watcher, seconds: int) -> None:
        self._watcher, self._left = watcher, seconds
        self._set()

    def _set(self) -> None:
        self._handle = asyncio.get_running_loop().call_later(min(self._left, BOOKMARK_SECONDS), self._ring)
        self._left -= BOOKMARK_SECONDS

    def _ring(self) -> None:
        self._watcher.send_bookmark()
        if self._left > 0:
            self._set()
        else:
            self._watcher.end()

    def close(self) -> None:
        self._handle.cancel()


async def send_watch(
    http: web.BaseRequest, request: Request, watcher: Watcher, view: View, courier: Courier
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    add_warnings(response, request.warnings)
    seconds = request.options.number("timeoutSeconds") or DEFAULT_WATCH_SECONDS
    with closing(watcher), closing(_Timer(watcher, seconds)), suppress(ConnectionError):
        await response.prepare(http)
        if transport := http.transport:
            # A write to a client that does not read never returns, so only the connection's end can free it.
            watcher.on_overflow = transport.abort
            if view.is_whole and watcher.is_plain and response.headers.get("Transfer-Encoding") == "chunked":
                watcher.courier = partial(courier.call, (watcher, transport, view))
        while events := await watcher.next():
            await response.write(_lines(events, view))
    return response


def _lines(events: Sequence[Event], view: View) -> bytes:
    return b"".join([b'{"type":"%b","object":%b}\n' % (event.type.encode(), view.event(event)) for event in events])
