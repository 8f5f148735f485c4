"""Notices what happens in the runtime, by asking: CRI's events are optional, and containerd 1.6 has none."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from kubette.base.tasks import Tasks, Turns
from kubette.node.cri.changes import Changes
from kubette.node.cri.inventory import Inventory
from kubette.node.cri.link import Link
from kubette.node.cri.messages import UID_LABEL, state_of
from kubette.node.runtime import RuntimeFailure

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0


class Watch:
    def __init__(self, link: Link, inventory: Inventory, changes: Changes, turns: Turns, tasks: Tasks) -> None:
        self._link, self._inventory, self._changes, self._turns, self._tasks = link, inventory, changes, turns, tasks
        self._pause, self._hurried = _LONGEST_PAUSE, asyncio.Event()
        self._mending: set[str] = set()
        self.trouble = ""
        """Why the runtime cannot run pods now."""

    def hurry(self) -> None:
        """Many containers end soon after they start, so ask more often for a while."""
        self._pause = _SHORTEST_PAUSE
        self._hurried.set()

    async def run(self) -> None:
        # The runtime lives in real time, whatever the cluster's clock says.
        while True:
            await asyncio.sleep(_SHORTEST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurried.wait(), self._pause - _SHORTEST_PAUSE)
            self._hurried.clear()
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            await self.look()

    async def look(self) -> None:
        try:
            await self._compare()
            trouble = await self._link.trouble()
        except RuntimeFailure as error:
            trouble = f"container runtime is down: {error}"
        if bool(trouble) != bool(self.trouble):
            log.warning("%s", trouble or "the container runtime is ready again")
        self.trouble = trouble

    async def _compare(self) -> None:
        inventory, changes = self._inventory, self._changes
        # What is made while the runtime answers is rightly missing from the answer.
        known_sandboxes, known_containers = dict(inventory.sandboxes), dict(inventory.containers)
        over = {name for name, container in known_containers.items() if container.status.state == "exited"}
        sandboxes, containers = await inventory.listed()
        for name, sandbox in known_sandboxes.items():
            if not sandbox.stopped and sandboxes.get(name, {}).get("state") != "SANDBOX_READY":
                sandbox.status = sandbox.status._replace(ready=False, ips=[])
                self._mend(name, sandbox.config.uid, partial(changes.stop_sandbox, sandbox))
        for name, container in known_containers.items():
            listed = containers.get(name)
            if listed is None or state_of(listed) != container.status.state:
                await inventory.refresh(container)
            if listed and state_of(listed) == "running" and (name in over or listed["state"] == "CONTAINER_UNKNOWN"):
                # The agent takes it for dead, or would never hear of its end.
                kill = partial(self._link.end, "StopContainer", {"container_id": name})
                self._mend(name, container.sandbox.config.uid, kill)
        for name in sandboxes.keys() - inventory.sandboxes.keys():
            self._mend(
                name, sandboxes[name]["labels"][UID_LABEL], partial(changes.remove_stray_sandbox, sandboxes[name])
            )
        for name in containers.keys() - inventory.containers.keys():
            stray = containers[name]
            self._mend(name, stray["labels"][UID_LABEL], partial(changes.remove_stray_container, stray))

    def _mend(self, name: str, pod: str, job: Callable[[], Awaitable[None]]) -> None:
        """In the background, so that a pod whose turn is long in coming holds up no news of the others."""

        async def mend() -> None:
            try:
                async with self._turns[pod]:
                    await job()
            except (RuntimeFailure, OSError) as error:
                log.info("%s was not cleared away, and will be tried again: %s", name, error)
            finally:
                self._mending.discard(name)

        if name not in self._mending:
            self._mending.add(name)
            self._tasks.spawn(mend(), f"clearing away {name}")
