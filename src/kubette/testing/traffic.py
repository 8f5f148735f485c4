"""Stands between a cluster and its outside clients: notes what they ask, hinders them, and waits for them."""

import asyncio
from collections import deque
from typing import Any

from kubette.api.replies import Handler, Reply
from kubette.api.request import Request
from kubette.api.status import ApiError, Expired
from kubette.apiserver import web
from kubette.apiserver.auditing import Trail
from kubette.apiserver.frontend import Frontend
from kubette.base.clock import Clock, VirtualClock
from kubette.cluster.running import ADMIN
from kubette.registry.query import asked_revision
from kubette.registry.watcher import Watcher
from kubette.rules.access import Access
from kubette.testing.faults import Fault, Match, strike
from kubette.testing.requests import Asked

_MOST_REQUESTS = 100_000
_LONGEST_PAUSE_SECONDS = 2
_READS = ("get", "list", "watch")


class Traffic:
    def __init__(self, quiet: float) -> None:
        self.log: deque[Asked] = deque(maxlen=_MOST_REQUESTS)
        self.faults: list[Fault] = []
        self.expired_before = 0
        self._quiet = quiet
        self._watchers: dict[Watcher, Request] = {}
        self._running = 0
        self._last_sign = 0.0
        self._notified = False

    def guarding(self, handle: Handler, clock: Clock) -> Handler:
        """For the pipeline, which the requests of components pass too."""

        async def guarded(request: Request) -> Reply:
            is_tests_own = request.in_process and request.user.name == ADMIN.name
            if self.faults and not is_tests_own:
                await self._hinder(request, clock)
            if request.in_process:
                return await handle(request)
            if request.verb not in _READS and isinstance(clock, VirtualClock):
                clock.disturb()
            if isinstance(reply := await handle(request), Watcher):
                self._follow(reply, request)
            return reply

        return guarded

    async def _hinder(self, request: Request, clock: Clock) -> None:
        delay, error = strike(self.faults, request)
        if delay:
            await (clock.sleep if request.in_process else asyncio.sleep)(delay)
        if error:
            raise error

    def _follow(self, watcher: Watcher, request: Request) -> None:
        if 0 < asked_revision(request) < self.expired_before and "sendInitialEvents" not in request.options:
            watcher.close()
            self._expire(watcher, request)
            return
        self._watchers[watcher] = request
        watcher.on_close.append(lambda: self._forget(watcher))
        watcher.on_event = self._note_event

    def _forget(self, watcher: Watcher) -> None:
        del self._watchers[watcher]

    def _note_event(self) -> None:
        self._notified, self._last_sign = True, asyncio.get_running_loop().time()

    def _expire(self, watcher: Watcher, request: Request) -> None:
        watcher.fail(Expired(f"too old resource version: {asked_revision(request)} ({self.expired_before})"))

    def drop_watches(self, match: Match) -> int:
        dropped = [watcher for watcher, request in self._watchers.items() if match.covers(request)]
        for watcher in dropped:
            watcher.end()
        return len(dropped)

    def expire(self, before: int) -> None:
        self.expired_before = before
        for watcher, request in list(self._watchers.items()):
            self._expire(watcher, request)

    def note(self, request: Request) -> Asked:
        access = Access.of(request)
        asked = Asked(
            access.verb, access.group, access.target, access.namespace, access.name, access.user.name, request.agent
        )
        self.log.append(asked)
        return asked

    def count(self, change: int) -> None:
        self._running += change
        self._last_sign = asyncio.get_running_loop().time()

    async def pause(self) -> bool:
        """If an event has gone out, wait until clients have been quiet for a while. Returns whether one had."""
        if not (self._notified and self._quiet):
            return False
        now = asyncio.get_running_loop().time
        give_up = now() + self._quiet + _LONGEST_PAUSE_SECONDS
        while now() < give_up and (left := self._quiet if self._running else self._last_sign + self._quiet - now()) > 0:
            await asyncio.sleep(max(left, 0.001))
        self._notified = False
        return True


class NotingFrontend(Frontend):
    """Sees also the requests that are refused before they reach the pipeline."""

    def __init__(self, traffic: Traffic, *parts: Any) -> None:
        super().__init__(*parts)
        self._traffic = traffic

    async def _resource(self, http: web.BaseRequest, request: Request, trail: Trail | None) -> web.StreamResponse:
        asked = self._traffic.note(request)
        lasts = request.verb == "watch" or request.options.flag("follow") or "Upgrade" in http.headers
        asked.status = 200 if lasts else 0
        self._traffic.count(0 if lasts else 1)
        try:
            response = await super()._resource(http, request, trail)
            asked.status = response.status
            return response
        except ApiError as error:
            asked.status = error.code
            raise
        finally:
            self._traffic.count(0 if lasts else -1)
