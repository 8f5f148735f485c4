"""Puts off a component's start, and its imports, until it has something to do."""

from collections.abc import Callable, Sequence

from kubette.api.ids import ResourceId
from kubette.control.reconciler import Context


def when_needed(context: Context, resources: Sequence[ResourceId], start: Callable[[], None]) -> None:
    """Start at the first object of one of these resources or, if none are given, now."""
    seen = False

    async def start_in_turn() -> None:
        start()

    def notice(*_: object) -> None:
        nonlocal seen
        if not seen:
            seen = True
            # Not from here, in the midst of the cache's telling its observers.
            context.clock.count(context.tasks.spawn(start_in_turn(), "starting"), "starting a component")

    for resource in resources:
        context.informers[resource].observe(notice)
    if not resources:
        start()
