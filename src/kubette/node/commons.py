"""What all the node agents of one process have in common, so that thousands of them fit into it."""

import asyncio
from collections import ChainMap
from collections.abc import Sequence
from typing import TypeVar, cast

import msgspec

from kubette.api.objects import Key
from kubette.api.replies import Document
from kubette.base.recent import Recent

_T = TypeVar("_T")

_MOST_SHARED_BYTES = 1 << 20
_MOST_LINK_SETS = 64
_PODS_AT_ONCE, _HEARTBEATS_AT_ONCE = 16, 128


def _own_part(layers: ChainMap[str, str]) -> object:
    """The other layers are Service variables, which are shared already, and live as long as what has them."""
    return layers.maps[0], *map(id, layers.maps[1:])


class Turnstile:
    """Lets only so many on in one round of the loop, so that a flood of them holds up nothing else."""

    def __init__(self, at_once: int) -> None:
        self._turns = asyncio.Semaphore(at_once)

    async def take_turn(self) -> None:
        await self._turns.acquire()
        asyncio.get_running_loop().call_soon(self._turns.release)


class Commons:
    def __init__(self) -> None:
        self._shared: dict[tuple[type, bytes], object] = {}
        self._shared_bytes = 0
        self._links: Recent[tuple[tuple[Key, int], ...], dict[str, str]] = Recent(_MOST_LINK_SETS)
        self.pods, self.heartbeats = Turnstile(_PODS_AT_ONCE), Turnstile(_HEARTBEATS_AT_ONCE)

    def shared(self, value: _T) -> _T:
        """A recent value that is equal, if there is one, as there is for replicas. Nobody may change it afterwards."""
        key = type(value), msgspec.json.encode(value, enc_hook=_own_part)
        if key not in self._shared:
            if self._shared_bytes > _MOST_SHARED_BYTES:
                self._shared, self._shared_bytes = {}, 0
            self._shared[key] = value
            self._shared_bytes += len(key[1])
        return cast(_T, self._shared[key])

    def links(self, services: Sequence[Document]) -> dict[str, str]:
        """Their variables, of which a namespace may have thousands."""
        from kubette.node.environment import service_variables

        states = tuple((each.key, each.revision) for each in services)
        if (variables := self._links.use(states)) is None:
            self._links.keep(states, variables := service_variables(each.decode() for each in services))
        return variables
