"""A cluster whose listener, keys and store are its caller's, so that many can run in turn at one address."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.cluster.components import start_controllers, start_scheduler
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.keys import Keys
from kubette.cluster.node_names import retire_others
from kubette.cluster.nodes import Nodes, running_nodes
from kubette.cluster.running import ADMIN, RunningCluster
from kubette.cluster.serving import LOOPBACK
from kubette.cluster.settings import Settings
from kubette.node.kubelet_config import read_kubelet_config
from kubette.node.node_status import NodeSpec
from kubette.node.simulated.runtime import SavedRuntime, SimulatedRuntime
from kubette.node.simulated.scripts import Scripts
from kubette.store.contract import Store


class Machines(NamedTuple):
    """Simulated nodes, with all of their state that the API does not hold."""

    nodes: Sequence[tuple[NodeSpec, SavedRuntime | None]]
    scripts: Scripts

    @classmethod
    def of(cls, nodes: Nodes) -> "Machines":
        scripts = Scripts()
        scripts.copy_from(nodes.scripts)
        runtimes = [(agent.spec, agent.host.runtime) for agent in map(nodes.agent, nodes.names)]
        return cls([(spec, each.save()) for spec, each in runtimes if isinstance(each, SimulatedRuntime)], scripts)


@asynccontextmanager
async def hosted_cluster(
    settings: Settings, clock: Clock, store: Store, keys: Keys, machines: Machines
) -> AsyncIterator[RunningCluster]:
    async with Tasks() as api, Tasks() as controllers, Tasks() as agents, AsyncExitStack() as real:
        plane = ControlPlane(settings, store, keys, clock, api)
        await plane.start(LOOPBACK, settings.port)
        admin = plane.client(ADMIN, "kubette")
        if not settings.api_only:
            start_controllers(plane, controllers)
            start_scheduler(plane, controllers)
            await retire_others(admin, {spec.name for spec, _ in machines.nodes})
        if settings.runtime == "oci":
            nodes = await real.enter_async_context(running_nodes(plane, admin, [spec for spec, _ in machines.nodes]))
        else:
            nodes = Nodes(plane, admin, agents, read_kubelet_config(settings.kubelet_config))
            nodes.scripts.copy_from(machines.scripts)
            for spec, saved in machines.nodes:
                await nodes.add(spec, saved)
        yield RunningCluster(f"https://{LOOPBACK}:{settings.port}", admin, plane, nodes)
