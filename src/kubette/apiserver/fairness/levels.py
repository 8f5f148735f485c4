"""One priority level: its seats, and the queues in which flows wait for them."""

import asyncio
import random
from collections import deque
from typing import NamedTuple

from kubette.api.objects import Object, dig, uid_of

LIST_SEATS = 10
# Exempt requests are never refused, and only their lists take seats. They too share the one event loop.
_EXEMPT_SEATS, _EXEMPT_SHARES = 5 * LIST_SEATS, 100


class Waiter(NamedTuple):
    seats: int
    turn: asyncio.Future[None]


class _Queue:
    def __init__(self, served: float) -> None:
        self.served = served
        self.waiters: deque[Waiter] = deque()


def shares_of(level: Object) -> int:
    return int(dig(level, "spec", "limited", "nominalConcurrencyShares", default=0))


class Level:
    """Of those who wait, the queue that has had the fewest seats goes first."""

    def __init__(self) -> None:
        self.uid, self.exempt, self.shares, self.seats = "", False, 0, 0
        self.queuing: Object | None = None
        self.taken = 0
        self.served = 0.0
        """The seats that it has had for each of its shares, on a scale that all levels share."""
        self._queues: dict[int | str, _Queue] = {}

    def configure(self, level: Object, seats: int) -> None:
        self.uid, self.exempt = uid_of(level), level["spec"]["type"] == "Exempt"
        self.shares, self.seats = (_EXEMPT_SHARES, _EXEMPT_SEATS) if self.exempt else (shares_of(level), seats)
        self.queuing = dig(level, "spec", "limited", "limitResponse", "queuing")

    @property
    def waiting(self) -> int:
        return sum(len(queue.waiters) for queue in self._queues.values())

    def has_room(self, seats: int, promised: int = 0) -> bool:
        """A request that is wider than the whole level runs alone."""
        taken = self.taken + promised
        return not seats or (self.seats > 0 and (taken + seats <= self.seats or not taken))

    def enqueue(self, flow: str, waiter: Waiter) -> bool:
        """Returns False if the flow's queues are full."""
        place: int | str = flow
        if self.queuing:
            # Each flow may use only its own hand of queues, so one that floods leaves others a short queue.
            hand = random.Random(flow).sample(range(self.queuing["queues"]), self.queuing["handSize"])
            if self._length(place := min(hand, key=self._length)) >= self.queuing["queueLengthLimit"]:
                return False
        if place not in self._queues:
            self._queues[place] = _Queue(min((queue.served for queue in self._queues.values()), default=0))
        self._queues[place].waiters.append(waiter)
        return True

    def _length(self, place: int | str) -> int:
        return len(self._queues[place].waiters) if place in self._queues else 0

    def withdraw(self, waiter: Waiter) -> None:
        for place, queue in self._queues.items():
            if waiter in queue.waiters:
                queue.waiters.remove(waiter)
                if not queue.waiters:
                    del self._queues[place]
                return

    def take_next(self) -> Waiter | None:
        """Takes out the one whose turn it is, if there is room for it."""
        # A wide request holds back those behind it, or narrow ones would starve it. Exempt ones cannot: they take none.
        ready = (each for each in self._queues.items() if not self.exempt or self.has_room(each[1].waiters[0].seats))
        if not (first := min(ready, key=lambda each: each[1].served, default=None)):
            return None
        place, queue = first
        if not self.has_room(queue.waiters[0].seats):
            return None
        waiter = queue.waiters.popleft()
        queue.served += waiter.seats or 1
        if not queue.waiters:
            del self._queues[place]
        return waiter
