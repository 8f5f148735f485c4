"""Keeps decisions from holding the event loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

# Work is counted and not timed, so that a seeded cluster runs the same way each time.
SECONDS_A_STEP = 5e-6
"""Roughly. A step is a look at one node, or at one pod on it."""
_STEPS_A_TURN = 4000


class Pace:
    def __init__(self) -> None:
        self.steps = 0
        self._at_last_turn = 0
        self._turn_is_coming = self._reserved = False

    async def breathe(self) -> None:
        """Let others run if enough has been done since they last did."""
        while self.steps - self._at_last_turn > _STEPS_A_TURN and self._turn_is_coming:
            await asyncio.sleep(0)
        if not self._turn_is_coming:
            self._turn_is_coming = True
            asyncio.get_running_loop().call_soon(self._turn)

    def _turn(self) -> None:
        self._at_last_turn, self._turn_is_coming = self.steps, False

    async def until_free(self) -> None:
        """Before a decision."""
        await self.breathe()
        while self._reserved:
            await asyncio.sleep(0)
            await self.breathe()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """For a decision that breathes on its way: no other begins meanwhile."""
        self._reserved = True
        try:
            yield
        finally:
            self._reserved = False
