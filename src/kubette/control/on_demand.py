"""Puts off a component's start, and its imports, until it has something to do."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kubette.api.ids import ResourceId
from kubette.api.objects import Object
from kubette.control.cache import Cache, Observer
from kubette.control.reconciler import Context


class Some(NamedTuple):
    """The objects of a resource that pass a test."""

    resource: ResourceId
    test: Callable[[Object], object] = bool


def when_needed(context: Context, needs: Sequence[ResourceId | Some], start: Callable[[], None]) -> None:
    """Start at the first of these objects or, if none are given, now."""
    seen = False
    watching: list[tuple[Cache, Observer]] = []

    def start_gradually() -> None:
        with context.informers.gradually():
            start()

    async def start_in_turn() -> None:
        for cache, observer in watching:
            cache.dismiss(observer)
        start_gradually()

    def watch(resource: ResourceId, test: Callable[[Object], object]) -> None:
        def notice(_: Object | None, new: Object | None) -> None:
            nonlocal seen
            if new and not seen and test(new):
                seen = True
                # Not from here, in the midst of the cache's telling its observers.
                context.clock.count(context.tasks.spawn(start_in_turn(), "starting"), "starting a component")

        watching.append((context.informers[resource], notice))
        context.informers[resource].observe(notice)

    with context.informers.gradually():
        for need in needs:
            watch(*(need if isinstance(need, Some) else Some(need)))
    if not needs:
        start_gradually()
