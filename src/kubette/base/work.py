"""A count of work in flight, which tells when a cluster has settled."""

import asyncio
from collections import Counter


class NotSettled(TimeoutError):
    pass


class Work:
    """Counts queued keys, undelivered events and running requests, each under a label."""

    def __init__(self) -> None:
        self._open: dict[str, int] = {}
        self._begun: Counter[str] | None = None
        self._waiters: list[asyncio.Future[None]] = []

    def begin(self, label: str) -> None:
        self._open[label] = self._open.get(label, 0) + 1
        if self._begun is not None:
            self._begun[label] += 1

    def end(self, label: str) -> None:
        if left := self._open.pop(label) - 1:
            self._open[label] = left
        elif not self._open:
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    async def settle(self, limit: float) -> None:
        """Return once nothing is in flight. After `limit` real seconds, raise and name the busiest work."""
        begun = self._begun = Counter(self._open)
        try:
            async with asyncio.timeout(limit):
                # Tasks that were just started have not announced their work yet.
                await asyncio.sleep(0)
                while self._open:
                    self._waiters.append(idle := asyncio.get_running_loop().create_future())
                    await idle
        except TimeoutError:
            busiest = ", ".join(f"{label} ({count} times)" for label, count in begun.most_common(5))
            running = ", ".join(list(self._open)[:5])
            raise NotSettled(f"still busy after {limit:g} s. In flight: {running}. Busiest: {busiest}") from None
        finally:
            self._begun = None
