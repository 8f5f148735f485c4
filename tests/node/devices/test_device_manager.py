"""The device manager, with a plugin on a real socket."""

import asyncio
import contextlib

import pytest

from kubette.base.clock import VirtualClock
from kubette.base.errors import UserError
from kubette.base.tasks import Tasks
from kubette.node.devices.inventory import GRACE_SECONDS
from kubette.node.devices.manager import DeviceManager
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.placement.placer import Placer
from kubette.node.plugins import PluginWatcher
from kubette.node.runtime import ContainerConfig, RuntimeFailure
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from tests.support.device_plugin import DevicePlugin
from tests.support.rpc import serving_unix

GPU = "example.com/gpu"


class Node:
    def __init__(self, path, tasks, policy):
        self.directory, self.clock, self._changed = KubeletDir(path), VirtualClock(), asyncio.Event()
        self.directory.prepare()
        self.manager = DeviceManager(self.directory, (0, 1), self.clock, tasks, self._changed.set)
        self.placer = Placer((0, 1), policy)
        self.placer.managers.append(self.manager)
        self.watcher = PluginWatcher(self.directory, tasks)
        self.watcher.handlers["DevicePlugin"] = self.manager.inventory

    async def offers(self, *counts):
        async with asyncio.timeout(60):
            while self.manager.counts() != {GPU: counts}:
                self._changed.clear()
                await self._changed.wait()

    @contextlib.asynccontextmanager
    async def plugin(self, name="gpu.sock"):
        plugin, socket = gpus(), self.directory.device_plugins / name
        async with plugin.serving(socket):
            await plugin.register(socket)
            await self.offers(6, 6)
            yield plugin

    async def run(self, pod):
        """The devices of each container, or why the pod is refused."""
        if refused := await self.placer.admit(pod):
            return refused
        containers = [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]
        configs = [await self.placer.configure(pod, each, ContainerConfig("c", "image")) for each in containers]
        return [config.env["WIDGETS"] for config in configs]


def gpus():
    return DevicePlugin(GPU, {"a0": 0, "a1": 0, "a2": 0, "b0": 1, "b1": 1, "b2": 1})


def pod(uid, *counts, init=(), sidecars=()):
    def containers(kind, counts, **more):
        return [{"name": f"{kind}{n}", "resources": {"limits": {GPU: str(c)}}, **more} for n, c in enumerate(counts)]

    first = [*containers("sidecar", sidecars, restartPolicy="Always"), *containers("init", init)]
    return {"metadata": {"uid": uid}, "spec": {"initContainers": first, "containers": containers("main", counts)}}


@contextlib.asynccontextmanager
async def running(path, policy="none"):
    async with Tasks() as tasks:
        node = Node(path, tasks, policy)
        await node.manager.inventory.open()
        node.watcher.start()
        yield node


async def test_only_init_containers_pass_their_devices_on(tmp_path):
    async with running(tmp_path) as node, node.plugin():
        assert await node.run(pod("a", 1, 2, sidecars=[1], init=[2])) == ["b2", "b0,b1", "b1", "a2,b0"]
        assert "Requested: 2, Available: 1" in (await node.run(pod("b", 1, 2))).message
        assert await node.run(pod("c", 2)) == ["a0,a1"]
        node.placer.release("a")
        assert await node.run(pod("d", 4)) == ["a2,b0,b1,b2"]


async def test_devices_follow_the_topology_policy(tmp_path):
    async with running(tmp_path, "single-numa-node") as node, node.plugin():
        assert await node.run(pod("a", 2)) == ["a1,a2"]
        assert await node.run(pod("b", 2)) == ["b1,b2"]
        assert (await node.run(pod("c", 2))).reason == "TopologyAffinityError"
        assert await node.run(pod("b", 2)) == ["b1,b2"]


async def test_a_plugin_that_fails_goes_and_stays_away(tmp_path):
    async with running(tmp_path) as node:
        async with node.plugin() as plugin:
            plugin.failing = {"Allocate"}
            reason, message = await node.run(pod("a", 1))
            assert (reason, "on fire" in message, node.placer.held()) == ("UnexpectedAdmissionError", True, {})
            plugin.failing = {"PreStartContainer"}
            with pytest.raises(RuntimeFailure, match=r"PreStartContainer.*on fire"):
                await node.run(pod("b", 1))
        await node.offers(6, 0)
        assert "no healthy devices present" in (await node.run(pod("c", 1))).message
        await node.clock.advance(GRACE_SECONDS)
        assert node.manager.counts() == {GPU: (0, 0)}


async def test_the_end_of_a_replaced_plugin_changes_nothing(tmp_path):
    async with running(tmp_path) as node, contextlib.AsyncExitStack() as old:
        await old.enter_async_context(node.plugin("old.sock"))
        async with node.plugin("new.sock") as new:
            await old.aclose()
            new.set_unhealthy({"b2"})
            await node.offers(6, 5)
            assert await node.run(pod("a", 1)) == ["b1"]


async def test_after_a_restart_a_container_waits_for_its_plugin(tmp_path):
    async with running(tmp_path) as node, node.plugin():
        assert await node.run(pod("a", 2)) == ["b1,b2"]
    async with running(tmp_path) as node:
        assert node.manager.counts() == {GPU: (0, 0)}
        with pytest.raises(RuntimeFailure, match="waiting for the plugin"):
            await node.run(pod("a", 2))
        async with node.plugin() as plugin:
            plugin.failing = {"Allocate"}
            assert await node.run(pod("a", 2)) == ["b1,b2"]
    (file := tmp_path / "device_manager_state").write_text(file.read_text().replace("b1", "b0"))
    with pytest.raises(UserError, match=f"Remove {file}"):
        Node(tmp_path, Tasks(), "none")


async def test_a_faulty_registration_is_told_why(tmp_path):
    faults = [
        ({"version": "v1alpha"}, "not supported"),
        ({"resource_name": "cpu"}, "is invalid"),
        ({"resource_name": "example.com/two words"}, "is invalid"),
        ({"endpoint": "../gpu.sock"}, "not a socket beside"),
    ]
    async with running(tmp_path) as node:
        for changes, cause in faults:
            with pytest.raises(RpcError, match=cause):
                await gpus().register(node.directory.device_plugins / "gpu.sock", **changes)
        assert node.manager.counts() == {}


async def test_a_socket_in_the_registry_is_tried_until_it_is_accepted(tmp_path):
    kinds, told = ["Toaster", "DevicePlugin"], asyncio.Queue()

    async def info(_):
        endpoint = "/var/lib/kubelet/plugins/gpu.sock"
        return {"type": kinds.pop(0), "name": GPU, "endpoint": endpoint, "supported_versions": ["v1beta1"]}

    async def notify(status):
        told.put_nowait(status)
        return {}

    async with running(tmp_path / ("deep" * 30)) as node, gpus().serving(node.directory.plugins / "gpu.sock"):
        (folder := node.directory.registry / "vendor").mkdir()
        handlers = {"GetInfo": info, "NotifyRegistrationStatus": notify}
        async with serving_unix(api("plugin_registration"), handlers, folder / "gpu.sock"), asyncio.timeout(60):
            assert "no handler registered for plugin type: Toaster" in (await told.get())["error"]
            assert await told.get() == {"plugin_registered": True, "error": ""}
            await node.offers(6, 6)
        await node.offers(6, 0)


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("/var/lib/kubelet", "/node"),
        ("//var/lib/./kubelet/pods/", "/node/pods"),
        ("/var/lib/kubelet-other", "/var/lib/kubelet-other"),
        ("/var/lib", "/var/lib"),
    ],
)
def test_only_the_kubelets_directory_is_the_nodes_own(tmp_path, path, place):
    assert str(KubeletDir(tmp_path).here(path)) == place.replace("/node", str(tmp_path))
