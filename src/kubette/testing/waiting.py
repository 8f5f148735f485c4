"""Waits for an object to reach a state, moving virtual time where that can help."""

import asyncio
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from kubette.api.jsonpath import JsonPath, as_text
from kubette.api.objects import Key, Object, dig
from kubette.api.timestamps import format_age
from kubette.base.clock import VirtualClock
from kubette.testing.engine import Engine
from kubette.testing.explanations import condition_text, conditions_of, label_of, why_stuck
from kubette.testing.names import Served

_POLL_SECONDS = 0.01


class Goal(NamedTuple):
    condition: str
    jsonpath: str
    value: object
    until: Callable[[Any], object] | None
    deleted: bool

    def __str__(self) -> str:
        wishes = (
            (self.condition, f"have the condition {self.condition}"),
            (self.jsonpath, f"have {self.jsonpath}" + ("" if self.value is None else f" = {as_text(self.value)}")),
            (self.until, f"satisfy {getattr(self.until, '__name__', 'the predicate')}"),
            (self.deleted, "be deleted"),
        )
        return " and ".join(text for wished, text in wishes if wished) or "exist"

    def shortfall(self, objects: list[Object], *, single: bool) -> str:
        """What is seen in place of the goal. Empty once that is reached."""
        if self.deleted:
            return f"{', '.join(map(label_of, objects[:5]))} is still there" if objects else ""
        if not objects and (single or not self.until):
            return "there is no such object"
        for obj in objects:
            if seen := self._condition_seen(obj) or self._value_seen(obj):
                return f"{label_of(obj)} {seen}"
        try:
            if self.until and not self.until(objects[0] if single else objects):
                status = (
                    f"the status {as_text(objects[0].get('status'))[:500]}" if single else f"{len(objects)} objects"
                )
                return f"the predicate is false for {status}"
        except LookupError as error:
            return f"the predicate raises {error!r}"
        return ""

    def _condition_seen(self, obj: Object) -> str:
        if not self.condition:
            return ""
        kind, _, state = self.condition.lower().partition("=")
        generation = dig(obj, "metadata", "generation", default=0)
        for each in conditions_of(obj):
            if (str(each.get("type")).lower(), str(each.get("status")).lower()) == (kind, state or "true"):
                seen = each.get("observedGeneration", generation)
                is_old = isinstance(seen, int) and seen < generation
                return f"has that condition only for generation {seen} of {generation}" if is_old else ""
        return f"has {', '.join(map(condition_text, conditions_of(obj))) or 'no conditions'}"

    def _value_seen(self, obj: Object) -> str:
        if not self.jsonpath:
            return ""
        found = [as_text(each) for each in JsonPath(self.jsonpath).find(obj) if each is not None]
        if found and (self.value is None or set(found) == {as_text(self.value)}):
            return ""
        return f"has {', '.join(found)[:500] or 'nothing'} there"


async def wait(
    engine: Engine, served: Served, key: Key, labels: str, goal: Goal, timeout: float, within: float
) -> list[Object]:
    real_now = asyncio.get_running_loop().time
    give_up, began = real_now() + timeout, engine.clock.now()

    async def look() -> tuple[list[Object], str]:
        if not engine.options.real:
            await engine.clock.settle()
        client = engine.running.client
        if key.name:
            objects = [found] if (found := await client.find(served.id, key)) else []
        else:
            objects = await client.list(served.id, key.namespace, labels)
        if goal.until:
            # In a thread, so that the predicate may call the cluster.
            return objects, await asyncio.to_thread(goal.shortfall, objects, single=bool(key.name))
        return objects, goal.shortfall(objects, single=bool(key.name))

    while True:
        objects, seen = await look()
        if seen and await engine.traffic.pause():
            objects, seen = await look()
        if not seen:
            return objects
        # The time-out is for outside code. With none, a slow machine must not cut the virtual time short.
        late = real_now() > give_up
        if (late and engine.traffic.log) or not await _step(engine, began + within):
            if late:
                break
            await asyncio.sleep(_POLL_SECONDS)
    subject = served.describe(key.name) if key.name else f"{served.id.plural} {labels}".rstrip()
    lines = [
        f"waited {timeout:g} s for {subject} to {goal}, but {seen}.",
        why_stuck(engine, objects),
        _about_time(engine, began, within),
        "" if engine.traffic.log else "No outside client has made a request to this cluster.",
    ]
    raise TimeoutError("\n".join(filter(None, lines)))


async def _step(engine: Engine, limit: float) -> bool:
    """Move virtual time to the next thing that is due. A cut-off node is noticed by timers that are routine."""
    async with engine.moving:
        clock = engine.clock
        if not isinstance(clock, VirtualClock) or (due := clock.next_due(routine=bool(engine.partitioned))) > limit:
            return False
        await engine.advance_to(max(due, clock.now()))
        return True


def _about_time(engine: Engine, began: float, within: float) -> str:
    if not isinstance(clock := engine.clock, VirtualClock):
        return 'The clock is real. With clock="virtual", waiting would skip back-offs and other timers.'
    moved = f"Virtual time moved by {clock.now() - began:g} s, of at most within={within:g}."
    due = clock.next_due() - clock.now()
    return moved if math.isinf(due) else f"{moved} The next timer is due in {format_age(due)}."
