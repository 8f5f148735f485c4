"""The connection to etcd: to one member at a time, and to the next when that one fails or falls silent."""

import asyncio
import logging
import math
import ssl
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kubette.rpc.channel import Channel, tcp
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message, api

log = logging.getLogger(__name__)

_T = TypeVar("_T")

SILENCE_SECONDS = 2.0
"""How long a member may take before the next is tried. etcd's own default for an election is 1 to 2 s."""
PAUSE_SECONDS = 0.1
_STEP_SECONDS = 0.2
# A member that answers other calls of the same kind is only busy, and gets this many times as long.
_BUSY_ALLOWANCE = 3
# Answers that another member would give too.
_VERDICTS = ("INVALID_ARGUMENT", "OUT_OF_RANGE", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "UNAUTHENTICATED")


async def wait_awake(outcome: asyncio.Future[Any], seconds: float) -> None:
    """In many short waits, so that time in which this process was paused or busy is not held against etcd."""
    for _ in range(math.ceil(seconds / _STEP_SECONDS)):
        if (await asyncio.wait([outcome], timeout=_STEP_SECONDS))[0]:
            return


def is_verdict(error: RpcError) -> bool:
    return error.code in _VERDICTS


def is_full(error: RpcError) -> bool:
    return "database space exceeded" in error.message


class Members:
    def __init__(self, addresses: Sequence[str], tls: ssl.SSLContext | None = None) -> None:
        self.addresses, self._tls = addresses, tls
        self._turn = 0
        self._answers: Counter[str] = Counter()
        self._channel = self.connect(addresses[0])
        self._calls: set[asyncio.Task[Any]] = set()

    def __str__(self) -> str:
        return f"etcd at {','.join(self.addresses)}"

    @property
    def current(self) -> str:
        return self.addresses[self._turn % len(self.addresses)]

    def connect(self, address: str) -> Channel:
        parts = urlsplit(f"//{address}")
        # Without this header, a member that is cut off from the others keeps calls and watches waiting.
        return Channel(api("etcd"), tcp(parts.hostname or "", parts.port or 0, self._tls), {"hasleader": "true"})

    async def use(self, job: Callable[[Channel], Coroutine[Any, Any, _T]], name: str, seconds: float | None) -> _T:
        """Run a job on the current member, and move on to the next if it fails. Raises RpcError."""
        turn, address = self._turn, self.current
        # In a task of its own, since the gRPC library ends a call by cancelling the task that makes it.
        call = asyncio.create_task(job(self._channel))
        self._calls.add(call)
        call.add_done_callback(self._ended)
        try:
            await (asyncio.wait([call]) if seconds is None else self._wait(call, name, seconds))
            if not call.done() or call.cancelled():
                raise RpcError("UNAVAILABLE", "no answer in time")
            self._answers[name] += 1
            return call.result()
        except RpcError as error:
            if is_verdict(error):
                raise
            if turn == self._turn:
                log.info("leaving etcd's member %s: %s", address, error.message)
                self.move_on()
            raise RpcError(error.code, f"{address}: {error.message}") from None
        finally:
            call.cancel()

    async def _wait(self, call: asyncio.Task[Any], name: str, seconds: float) -> None:
        for _ in range(_BUSY_ALLOWANCE):
            before = self._answers[name]
            await wait_awake(call, seconds)
            if call.done() or self._answers[name] == before:
                return

    def _ended(self, call: asyncio.Task[Any]) -> None:
        self._calls.discard(call)
        if not call.cancelled():
            call.exception()  # Its caller may have left.

    async def call(self, name: str, request: Message, seconds: float = SILENCE_SECONDS) -> Message:
        """One attempt. Unless it fails with a verdict, it may have taken effect, or may yet."""
        return await self.use(lambda channel: channel.call(name, request), name, seconds)

    async def insist(self, name: str, request: Message, deadline: float, seconds: float = SILENCE_SECONDS) -> Message:
        """For a call that is safe to repeat. Tries each member, and goes on until the monotonic `deadline`."""
        untried = len(self.addresses)
        while True:
            try:
                return await self.call(name, request, seconds)
            except RpcError as error:
                untried -= 1
                if is_verdict(error) or (untried <= 0 and time.monotonic() >= deadline):
                    raise
            if untried <= 0:
                await asyncio.sleep(PAUSE_SECONDS)

    def move_on(self) -> None:
        """The calls that are under way fail."""
        self._hang_up()
        self._turn += 1
        self._channel = self.connect(self.current)

    def _hang_up(self) -> None:
        for call in self._calls:
            call.cancel()
        self._channel.close()

    async def close(self) -> None:
        self._hang_up()
        await asyncio.gather(*self._calls, return_exceptions=True)
