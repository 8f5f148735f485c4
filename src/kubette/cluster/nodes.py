"""The nodes that a cluster runs, as `RunningCluster.nodes`.

    nodes.script(image="etl:*", after=30, exit_code=[1, 1, 0], logs="boom")   # see kubette.node.simulated.scripts
    nodes.script(labels="app=web", cpu="400m", memory="64Mi", ready=False)    # running pods follow at once
    nodes.scripts.short_time = 5              # how long init containers and Job pods run; 1 s unless set
    nodes.finish(Key("default", "web-0"), exit_code=1)
    nodes.partition("node-1"); nodes.heal("node-1")
    await nodes.add(NodeSpec("gpu", labels={...}, taints=[...], capacity={"cpu": "2", "example.com/gpu": "1"}))
    await plane.dialer.node("node-0").usage()

A simulated node has 8 CPUs, 32Gi of memory and room for 110 pods. Its containers stop at once when told to.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubette.api.dialer import NodeEndpoint
from kubette.api.ids import NODES
from kubette.api.objects import Key, Object
from kubette.api.status import AlreadyExists, ApiError
from kubette.base.deputy import Deputy, temporary_directory
from kubette.base.errors import UserError
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.cluster.components import server_id
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.data_dir import DataDir
from kubette.cluster.node_names import claim_names, retire_others
from kubette.cluster.partition import Link, behind_link
from kubette.cluster.presence import Presence, server_presence
from kubette.cluster.runtimes import disk_at, real_runtimes
from kubette.cluster.site import Site
from kubette.cluster.static_pods import read_static_pod
from kubette.node.commons import Commons
from kubette.node.kubelet_config import KubeletConfig, read_kubelet_config
from kubette.node.lifecycle import Slot
from kubette.node.node_status import NodeSpec
from kubette.node.runtime import Runtime
from kubette.node.simulated.machine import parse_machine, plain_machine
from kubette.node.simulated.runtime import SavedRuntime, SimulatedRuntime
from kubette.node.simulated.scripts import Scripts
from kubette.rules.identities import node_user
from kubette.rules.node_labels import is_reserved

# A cluster without nodes does not load the agent.
if TYPE_CHECKING:
    from kubette.node.agent import Agent
    from kubette.node.host import Host

_BATCH = 16


class _Node:
    def __init__(self, agent: "Agent", link: Link) -> None:
        self.agent, self.link = agent, link
        self._endpoint: NodeEndpoint | None = None

    def endpoint(self) -> NodeEndpoint:
        """Most nodes are never dialled."""
        from kubette.node.endpoint import Endpoint

        self._endpoint = self._endpoint or Endpoint(self.agent)
        return self._endpoint


class Nodes:
    def __init__(
        self, site: Site, admin: Client, tasks: Tasks, config: KubeletConfig, presence: Presence | None = None
    ) -> None:
        self._site, self._admin, self._tasks, self._presence = site, admin, tasks, presence
        self._nodes: dict[str, _Node] = {}
        self._simulated = 0
        self._config, self._commons = config, Commons()
        self.scripts = Scripts(self._look_again)
        self.script = self.scripts.add

    @property
    def names(self) -> list[str]:
        return list(self._nodes)

    def agent(self, name: str) -> "Agent":
        return self._node(name).agent

    async def add(self, spec: NodeSpec, saved: SavedRuntime | None = None) -> None:
        """Run another simulated node."""
        await self.run(spec, self.simulate(spec, saved))

    def simulate(self, spec: NodeSpec, saved: SavedRuntime | None = None) -> "Host":
        from kubette.node.simulated.host import SimulatedHost

        def find_pod(key: Key) -> Object | None:
            return self.agent(spec.name).find_pod(key)

        number = self._presence.numbers.get(spec.name, self._simulated) if self._presence else self._simulated
        system = spec.labels.get("kubernetes.io/os", "linux")
        machine = parse_machine(spec.machine) if spec.machine else plain_machine(spec.capacity, system)
        runtime = SimulatedRuntime(number, self._site.clock, self.scripts, find_pod, machine)
        self._simulated += 1
        if saved:
            runtime.load(saved)
        self._tasks.on_close(runtime.close)
        return SimulatedHost(runtime, self.scripts)

    async def run(self, spec: NodeSpec, host: "Host") -> None:
        """Run an agent on a host. On return its Node is Ready."""
        await self.register(spec, host)
        await self.agent(spec.name).take_over()

    async def register(self, spec: NodeSpec, host: "Host") -> None:
        """The first half of `run`: the Node is Ready, and its pods still wait."""
        from kubette.node.agent import Agent

        if spec.name in self._nodes:
            raise ValueError(f"there is a node {spec.name} already")
        if any(map(is_reserved, spec.labels)):
            await self._label(spec)
            spec = spec._replace(labels={key: value for key, value in spec.labels.items() if not is_reserved(key)})
        site, presence, spec = self._site, self._presence, spec._replace(config=self._config)
        context, machine = site.context(node_user(spec.name), "kubelet", self._tasks), await host.runtime.machine()
        if site.dialer:
            context, link = behind_link(context)
        else:
            link = Link(context.client.send)
            # Without a network of its own, its machine's address is its own.
            if presence and not (spec.network or host.disk):
                machine = machine._replace(address=presence.address)
        spec = presence.describe(spec) if presence else spec
        agent = Agent(context, spec, host, machine, partial(read_static_pod, context.gates), self._commons)
        node = self._nodes[spec.name] = _Node(agent, link)
        if site.dialer:
            site.dialer.add(spec.name, node.endpoint, link.whole.is_set)
        if presence:
            await presence.serve(spec.name, machine.address, node.endpoint, context.client)
        await agent.register()

    async def _label(self, spec: NodeSpec) -> None:
        """A node may not give itself labels such as its role, so they are there before it joins."""
        meta = {"name": spec.name, "labels": dict(spec.labels)}
        try:
            await self._admin.create(NODES, {"metadata": meta, "spec": {"taints": list(spec.taints)}})
        except AlreadyExists:
            await self._admin.patch(NODES, Key("", spec.name), {"metadata": meta})

    def partition(self, name: str) -> None:
        """Cut a node off from the API server, and a real one from all packets. Its containers run on."""
        self._node(name).link.whole.clear()
        self._cut_network(name, True)

    def heal(self, name: str) -> None:
        self._node(name).link.whole.set()
        self._cut_network(name, False)
        self.agent(name).resume()

    def _cut_network(self, name: str, cut: bool) -> None:
        if network := self.agent(name).spec.network:
            self._site.clock.count(self._tasks.spawn(network.partition(cut), "partition"), "partition")

    def finish(self, pod: Key, exit_code: int = 0, *, container: str = "", oom: bool = False) -> None:
        """End a simulated pod's running containers, sidecars aside, or the one that is named."""
        for runtime, run in self._simulated_runs(pod, container, lambda slot, _: slot.role != "sidecar"):
            runtime.container(run).exit(*((137, "OOMKilled") if oom else (exit_code, "")))

    def cpus(self, pod: Key, container: str = "") -> frozenset[int]:
        """Those on which a simulated container may run now. Without a name, the pod's first container is meant."""
        [(runtime, run)] = self._simulated_runs(
            pod, container, lambda slot, spec: slot.name == spec["containers"][0]["name"]
        )
        return runtime.cpus_of(run)

    def _simulated_runs(
        self, pod: Key, container: str, is_default: Callable[[Slot, Object], bool]
    ) -> list[tuple[SimulatedRuntime, str]]:
        for agent in map(self.agent, self._nodes):
            if (worker := agent.worker_of(pod)) and isinstance(runtime := agent.host.runtime, SimulatedRuntime):
                spec = worker.pod["spec"]
                meant = [s for s in worker.facts.slots if (s.name == container if container else is_default(s, spec))]
                if runs := [(runtime, slot.current.id) for slot in meant if slot.current and slot.running]:
                    return runs
        raise LookupError(f"pod {pod} has no running simulated container {container}".rstrip())

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            raise LookupError(f"this cluster runs no node {name!r}")
        return self._nodes[name]

    def _look_again(self) -> None:
        for node in self._nodes.values():
            node.agent.hasten()


@asynccontextmanager
async def running_nodes(plane: ControlPlane, admin: Client, specs: Sequence[NodeSpec] = ()) -> AsyncIterator[Nodes]:
    """Yields once every node is Ready. `specs` take the place of the plain nodes that the settings ask for."""
    settings = plane.settings
    server = server_id(settings.data_dir) if settings.etcd else ""
    async with AsyncExitStack() as stack:
        try:
            if settings.api_only:
                specs = ()
            elif server:
                specs = [NodeSpec(name) for name in await claim_names(admin, server, settings.nodes)]
            else:
                specs = specs or [NodeSpec(f"node-{number}") for number in range(settings.nodes)]
            names = [spec.name for spec in specs]
            if not settings.api_only:
                await retire_others(admin, set(names), server)
            presence = await stack.enter_async_context(server_presence(plane, admin, names))
            nodes = await stack.enter_async_context(started_nodes(plane, admin, presence, specs))
        except ApiError as error:
            raise UserError(f"the nodes cannot start: {error}") from None
        yield nodes


@asynccontextmanager
async def started_nodes(
    site: Site, admin: Client, presence: Presence, specs: Sequence[NodeSpec]
) -> AsyncIterator[Nodes]:
    """The same on a server and on a machine that has joined. `admin` sets the labels that a node may not."""
    settings, names = site.settings, [spec.name for spec in specs]
    config, machines = read_kubelet_config(settings.kubelet_config), settings.simulated_machines
    if unknown := [name for name in machines if name and name not in names]:
        raise UserError(f"--simulated-machine describes {unknown[0]}, and no node of that name runs here")
    async with AsyncExitStack() as stack:
        # Left in reverse: the listeners close, the agents stop, then the containers, and only then do volumes go.
        volumes = await stack.enter_async_context(AsyncExitStack())
        real = await stack.enter_async_context(real_runtimes(settings, site, presence, names, config))
        if len(real) > 1 and (config.pins_cpus or config.pins_memory):
            raise UserError(
                f"{len(real)} real nodes would each give out this machine's CPUs and memory as their own. "
                "With a static policy, run one node on each machine, or use --runtime simulated"
            )
        nodes = Nodes(site, admin, await stack.enter_async_context(Tasks()), config, presence)
        stack.push_async_callback(presence.aclose)

        async def register(spec: NodeSpec) -> None:
            if (name := spec.name) in real:
                runtime, network = real[name]
                spec, host = spec._replace(network=network), _real_host(runtime, name, settings.data_dir, volumes)
            else:
                spec = spec._replace(machine=spec.machine or machines.get(name, machines.get("", "")))
                host = nodes.simulate(spec)
            try:
                await nodes.register(spec, host)
            except ApiError as error:
                can_mend = isinstance(site, ControlPlane) and not site.storage.store.failure
                advice = ". Start with --api-only to mend that" if can_mend else ""
                raise UserError(f"{name} may not join: {error}{advice}") from None

        # After a restart, no Lease has to wait for the pods of other nodes.
        await _in_batches(register, specs)
        await _in_batches(lambda spec: nodes.agent(spec.name).take_over(), specs)
        yield nodes


async def _in_batches(job: Callable[[NodeSpec], Awaitable[None]], specs: Sequence[NodeSpec]) -> None:
    """The writes of a batch share their commits, and the loop goes round between two batches."""
    for start in range(0, len(specs), _BATCH):
        for error in await asyncio.gather(*map(job, specs[start : start + _BATCH]), return_exceptions=True):
            if error:
                raise error


def _real_host(runtime: Runtime, name: str, data_dir: Path | None, stack: AsyncExitStack) -> "Host":
    from kubette.node.real_host import RealHost

    root = DataDir(data_dir).volumes if data_dir else stack.enter_context(temporary_directory())
    disk = disk_at(root / name)
    stack.callback(disk.close)
    return RealHost(runtime, stack.enter_context(Deputy()).acting_for(disk, but=["pods"]))
