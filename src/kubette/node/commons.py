"""What all the node agents of one process have in common, so that thousands of them fit into it."""

import asyncio
from typing import TypeVar, cast

import msgspec

_T = TypeVar("_T")

_MOST_SHARED_BYTES = 1 << 20
_TURNS_AT_ONCE = 16


class Commons:
    def __init__(self) -> None:
        self._shared: dict[tuple[type, bytes], object] = {}
        self._shared_bytes = 0
        self._turns = asyncio.Semaphore(_TURNS_AT_ONCE)

    def shared(self, value: _T) -> _T:
        """A recent value that is equal, if there is one, as there is for replicas. Nobody may change it afterwards."""
        key = type(value), msgspec.json.encode(value)
        if key not in self._shared:
            if self._shared_bytes > _MOST_SHARED_BYTES:
                self._shared, self._shared_bytes = {}, 0
            self._shared[key] = value
            self._shared_bytes += len(key[1])
        return cast(_T, self._shared[key])

    async def take_turn(self) -> None:
        """Lets only a few pods on in each round of the loop, so that a flood of them holds up no Lease or request."""
        await self._turns.acquire()
        asyncio.get_running_loop().call_soon(self._turns.release)
