"""A transport over several API servers, which uses one at a time and leaves it when it stops answering."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from operator import itemgetter

import aiohttp

from kubette.api.replies import Reply
from kubette.api.request import Request
from kubette.api.status import ApiError, ServiceUnavailable
from kubette.client.https import Https

log = logging.getLogger(__name__)

# A server that hangs is left within their sum, long before a node's Lease runs out.
_CHECK_SECONDS, _PATIENCE_SECONDS = 2, 4
# With no other to go to, a server gets this long. One that is only busy would be slower still to let the node back in.
_LAST_RESORT_SECONDS = 10
_LEAST_PAUSE_SECONDS = 0.2
_DRAIN_SECONDS = 2


class _Health(IntEnum):
    SILENT = 0
    UNREADY = 1
    READY = 2


class Failover:
    """A request is never sent twice: one that was under way when its server was left fails, and its caller retries."""

    def __init__(self, servers: Sequence[str], tls: ssl.SSLContext, headers: Sequence[tuple[str, str]] = ()) -> None:
        self.servers, self.current = list(servers), servers[0]
        self.lost = asyncio.Event()
        """Set while no server answers. Requests then fail at once."""
        self.why_lost = ""
        self.tls, self._headers = tls, headers
        self._links: dict[str, Https] = {}
        self._doubt = asyncio.Event()

    async def __call__(self, request: Request) -> Reply:
        if self.lost.is_set():
            raise ServiceUnavailable(f"no API server can be reached: {self.why_lost}")
        try:
            return await self._link(self.current)(request)
        except ServiceUnavailable:
            self._doubt.set()
            raise

    async def page(self, path: str) -> bytes:
        return await self._link(self.current).page(path)

    def _link(self, server: str) -> Https:
        if server not in self._links:
            connector = aiohttp.TCPConnector(ssl=self.tls, limit=0)
            self._links[server] = Https(server, connector, lambda _: self._headers)
        return self._links[server]

    async def keep_connected(self, reconnected: Callable[[], None] = lambda: None) -> None:
        """Runs for ever. `reconnected` is called when requests that have failed are worth sending again."""
        while True:
            await asyncio.sleep(_LEAST_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._doubt.wait()
            self._doubt.clear()
            if await self.choose(_LAST_RESORT_SECONDS):
                reconnected()

    async def choose(self, patience: float = _PATIENCE_SECONDS) -> bool:
        """Stay with a ready server, or else move to the best. Returns whether requests now have a new way to go."""
        was_lost, before = self.lost.is_set(), self.current
        health, best = await self._present_or_better(before, patience)
        self.current = best
        if health == _Health.SILENT:
            self.lost.set()
        else:
            self.lost.clear()
        if health == _Health.SILENT or best != before:
            await _close([self._links.pop(before, None)])
        if was_lost == self.lost.is_set() and best == before:
            return False
        log.info("%s", f"no API server answers: {self.why_lost}" if self.lost.is_set() else f"now using {best}")
        return not self.lost.is_set()

    async def _present_or_better(self, present: str, patience: float) -> tuple[_Health, str]:
        own = asyncio.create_task(self._health(present, patience))
        try:
            await asyncio.wait([own], timeout=_PATIENCE_SECONDS)
            if own.done() and own.result()[0] == _Health.READY:
                return own.result()
            other = await self._best_of(each for each in self.servers if each != present)
            if other[0] == _Health.READY and not own.done():
                return other
            return max(await own, other, key=itemgetter(0))
        finally:
            own.cancel()

    async def _best_of(self, servers: Iterable[str]) -> tuple[_Health, str]:
        best = _Health.SILENT, ""
        checks = [asyncio.create_task(self._health(each, _PATIENCE_SECONDS)) for each in servers]
        try:
            for check in asyncio.as_completed(checks):
                if (best := max(best, await check))[0] == _Health.READY:
                    break
        finally:
            for check in checks:
                check.cancel()
        return best

    async def _health(self, server: str, patience: float) -> tuple[_Health, str]:
        try:
            async with asyncio.timeout(patience):
                await self._link(server).page("/readyz")
        except TimeoutError:
            self.why_lost = f"no answer from {server} within {patience} s"
        except ServiceUnavailable as error:
            self.why_lost = error.message
        except ApiError:
            return _Health.UNREADY, server
        else:
            return _Health.READY, server
        return _Health.SILENT, server

    async def reconnect(self) -> None:
        """After the TLS context got a new certificate: a connection keeps the one that it was opened with."""
        old, self._links = self._links, {}
        try:
            await asyncio.sleep(_DRAIN_SECONDS)
        finally:
            await _close(old.values())

    async def close(self) -> None:
        old, self._links = self._links, {}
        await _close(old.values())


async def _close(links: Iterable[Https | None]) -> None:
    await asyncio.gather(*(link.close() for link in links if link))
