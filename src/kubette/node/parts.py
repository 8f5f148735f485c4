"""What the pods of one node share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from kubette.api.objects import Object
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks, despite_crashes
from kubette.client.client import Client
from kubette.control.events import Recorder
from kubette.node.commons import Commons
from kubette.node.host import Host
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.lifecycle import Waiting
from kubette.node.node_status import NodeSpec
from kubette.node.placement.placer import Placer
from kubette.node.references import References

if TYPE_CHECKING:
    from kubette.node.drivers import Drivers


class Parts(NamedTuple):
    spec: NodeSpec
    host: Host
    address: str
    allocatable: dict[str, str]
    client: Client
    clock: Clock
    tasks: Tasks
    events: Recorder
    references: References
    reallocate: Callable[[Object], Waiting | None]
    """Gives a pod that is being resized what its spec now asks for, or says why not."""
    placer: Placer
    commons: Commons
    other_addresses: Sequence[str] = ()
    drivers: "Drivers | None" = None
    """None on a node that has no plugins."""

    @property
    def config(self) -> KubeletConfig:
        return self.spec.config

    def keep(self, job: Callable[[], Awaitable[None]], label: str) -> asyncio.Task[None]:
        """A job that runs again if it crashes, and that `settle` waits for, except while it sleeps."""
        task = self.tasks.spawn(despite_crashes(job, label, self.clock.now, self.clock.sleep), label)
        self.clock.count(task, label)
        return task
