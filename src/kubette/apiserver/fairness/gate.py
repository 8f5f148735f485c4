"""Gives requests their turn.

Most requests never pause once they have begun, so seats alone would limit nothing: a thousand lists that come together
would run back to back. So each pass of the event loop admits requests for a short time only. The rest wait in their
level's queues, and later passes take a few at a time, by the levels' shares. This is about the CPU, so it is real time.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from operator import attrgetter

from kubette.api.ids import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from kubette.api.objects import name_of
from kubette.api.status import TooManyRequests
from kubette.apiserver.fairness.levels import LIST_SEATS, Level, Waiter, shares_of
from kubette.apiserver.fairness.schemas import Schema
from kubette.base.metrics import Labels, Metrics
from kubette.control.informers import Informers
from kubette.rules.access import Access

SEATS = 600
MOST_WAIT_SECONDS = 15
_PASS_SECONDS, _PASS_SEATS = 0.02, LIST_SEATS
_MOST_SENDING_SECONDS = 2
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 8192, 2048
_STREAMS = ("attach", "exec", "log", "portforward", "proxy")


class Ticket:
    """A request's place. `leave` may be called at any time, and more than once."""

    __slots__ = ("_access", "_gate", "_held", "level", "schema", "seats")

    def __init__(self, gate: "Gate", schema: Schema, level: Level, access: Access) -> None:
        self._gate, self.schema, self.level, self._access, self._held = gate, schema, level, access, False
        wide = access.verb in ("list", "deletecollection") and not access.name
        self.seats = LIST_SEATS if wide else 0 if level.exempt else 1

    @property
    def flow(self) -> str:
        return f"{self._access.user.name}/{self.seats}" if self.level.exempt else self.schema.flow(self._access)

    @property
    def headers(self) -> dict[str, str]:
        return {"X-Kubernetes-Pf-Flowschema-Uid": self.schema.uid, "X-Kubernetes-Pf-Prioritylevel-Uid": self.level.uid}

    async def enter(self) -> None:
        """Raises TooManyRequests. Watches and streams wait for their turn, but keep no seat."""
        if not self._gate.admit_at_once(self):
            await self._gate.wait(self)
        self._held = True
        if self._access.verb == "watch" or self._access.subresource in _STREAMS:
            self.leave()

    def leave_once_sent(self) -> None:
        """Compressing and sending a list is much of its cost. aiohttp does both in the request's own task."""
        if self._held and self.seats == LIST_SEATS and (task := asyncio.current_task()):
            timer = asyncio.get_running_loop().call_later(_MOST_SENDING_SECONDS, self.leave)
            task.add_done_callback(self.leave)
            task.add_done_callback(lambda _: timer.cancel())
        else:
            self.leave()

    def leave(self, *_: object) -> None:
        if self._held:
            self._held = False
            self._gate.vacate(self.level, self.seats)


class Gate:
    def __init__(self, informers: Informers, metrics: Metrics) -> None:
        self._schemas, self._configurations = informers[FLOW_SCHEMAS], informers[PRIORITY_LEVEL_CONFIGURATIONS]
        self._levels: dict[str, Level] = {}
        self._ranked: list[Schema] | None = None
        self._matched: dict[object, Schema] = {}
        """By all that a schema looks at. It holds until a schema or a level changes."""
        self._waiting: Counter[Level] = Counter()
        self._pass_began: float | None = None
        self._due = False
        self._rejected = metrics.counter(
            "apiserver_flowcontrol_rejected_requests",
            "Requests that were turned away",
            *("flow_schema", "priority_level", "reason"),
        )
        for name, meaning, attribute in (
            ("current_inqueue_requests", "Requests that wait for their turn", "waiting"),
            ("current_executing_seats", "Seats that are taken", "taken"),
            ("nominal_limit_seats", "Seats that a level has", "seats"),
        ):
            metrics.gauge(f"apiserver_flowcontrol_{name}", meaning, self._reader(attribute), "priority_level")
        for cache in (self._schemas, self._configurations):
            cache.observe(self._changed)

    def _reader(self, attribute: str) -> Callable[[], dict[Labels, float]]:
        return lambda: {(name,): getattr(level, attribute) for name, level in self._levels.items()}

    def _changed(self, *_: object) -> None:
        self._ranked = None
        self._matched.clear()
        self._look_again()

    def _configure(self) -> list[Schema]:
        configurations = self._configurations.all()
        shares = sum(map(shares_of, configurations)) or 1
        # Those who wait in a deleted level are still served by it.
        self._levels = {name: self._levels.get(name) or Level() for name in map(name_of, configurations)}
        for each in configurations:
            self._levels[name_of(each)].configure(each, math.ceil(SEATS * shares_of(each) / shares))
        usable = (schema for schema in map(Schema, self._schemas.all()) if schema.level in self._levels)
        self._ranked = sorted(usable, key=attrgetter("rank"))
        return self._ranked

    def ticket(self, access: Access) -> Ticket | None:
        """None only for the moment in which the catch-all schema is deleted."""
        user, verb, group, resource, subresource, namespace, _, path, _ = access
        asked = user.groups, user.name, verb, group, resource, subresource, namespace, path
        if not (schema := self._matched.get(asked)):
            if not (schema := next((each for each in self._ranked or self._configure() if each.matches(access)), None)):
                return None
            if len(self._matched) >= _MOST_REMEMBERED:
                self._matched.clear()
            if len(repr(asked)) <= _LONGEST_REMEMBERED:
                self._matched[asked] = schema
        return Ticket(self, schema, self._levels[schema.level], access)

    def admit_at_once(self, ticket: Ticket) -> bool:
        level = ticket.level
        if level in self._waiting or not level.has_room(ticket.seats):
            return False
        if self._pass_began is None:
            self._pass_began = time.monotonic()
            self._next_pass_soon()
        elif time.monotonic() - self._pass_began > _PASS_SECONDS:
            return False
        level.taken += ticket.seats
        return True

    async def wait(self, ticket: Ticket) -> None:
        level, waiter = ticket.level, Waiter(ticket.seats, asyncio.get_running_loop().create_future())
        # A level without queues lets wait only those who have a seat, and lack nothing but their turn.
        if not (level.exempt or level.queuing or level.has_room(ticket.seats, promised=self._waiting[level])):
            raise self._rejection(ticket, "concurrency-limit")
        if not level.enqueue(ticket.flow, waiter):
            raise self._rejection(ticket, "queue-full")
        if level not in self._waiting:
            level.served = min((each.served for each in self._waiting), default=0)
        self._waiting[level] += 1
        self._look_again()
        try:
            async with asyncio.timeout(None if level.exempt else MOST_WAIT_SECONDS):
                await asyncio.shield(waiter.turn)
        except BaseException as error:
            if waiter.turn.done():
                self.vacate(level, ticket.seats)
            else:
                level.withdraw(waiter)
                self._waiting -= Counter([level])
                self._look_again()
            if isinstance(error, TimeoutError):
                raise self._rejection(ticket, "time-out") from None
            raise

    def _rejection(self, ticket: Ticket, reason: str) -> TooManyRequests:
        self._rejected[ticket.schema.name, ticket.schema.level, reason] += 1
        return TooManyRequests("Too many requests, please try again later.", {"retryAfterSeconds": 1})

    def vacate(self, level: Level, seats: int) -> None:
        level.taken -= seats
        self._look_again()

    def _look_again(self) -> None:
        if self._waiting:
            self._next_pass_soon()

    def _next_pass_soon(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._next_pass)

    def _next_pass(self) -> None:
        self._due, self._pass_began, left = False, None, _PASS_SEATS
        if self._waiting and self._ranked is None:
            self._configure()
        while left > 0 and (seats := self._serve_one()):
            left -= seats
        if left <= 0:
            self._look_again()

    def _serve_one(self) -> int:
        """Returns what it counted for, or 0 if nobody can be served."""
        for level in sorted(self._waiting, key=attrgetter("served")):
            if waiter := level.take_next():
                self._waiting -= Counter([level])
                level.taken += waiter.seats
                level.served += (waiter.seats or 1) / (level.shares or 1)
                waiter.turn.set_result(None)
                return waiter.seats or 1
        return 0
