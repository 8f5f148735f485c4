"""All that a real node does about devices, put together."""

from collections.abc import Callable, Mapping

from kubette.api.objects import Key, Object, uid_of
from kubette.control.reconciler import Context
from kubette.node.devices.listening import listen
from kubette.node.devices.manager import DeviceManager
from kubette.node.devices.pod_resources import PodResources
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.placement.placer import Placer
from kubette.node.plugins import PluginWatcher
from kubette.node.worker import PodWorker
from kubette.rules.pods import is_finished


class Devices:
    def __init__(
        self,
        context: Context,
        directory: KubeletDir,
        placer: Placer,
        workers: Mapping[Key, PodWorker],
        offer: Callable[[Mapping[str, tuple[int, int]]], None],
    ) -> None:
        """`offer` is told how many devices of each resource there are, and how many of them are healthy."""
        self._context, self._directory, self._workers, self._offer = context, directory, workers, offer
        self._manager = DeviceManager(directory, placer.numa_nodes, context.clock, context.tasks, self._changed)
        placer.managers.insert(0, self._manager)
        self.pod_resources = PodResources(placer, self._active_pods, context.gates)
        offer(self._manager.counts())

    async def start(self, plugins: PluginWatcher) -> None:
        plugins.handlers["DevicePlugin"] = self._manager.inventory
        await self._manager.inventory.open()
        socket = self._directory.pod_resources / "kubelet.sock"
        await listen(socket, "pod_resources", self.pod_resources.handlers, self._context.tasks)

    def note_health(self, pod: Object, status: Object) -> None:
        if "ResourceHealthStatus" in self._context.gates:
            self._manager.note_health(uid_of(pod), status)

    def _active_pods(self) -> list[Object]:
        return [worker.pod for worker in self._workers.values() if not (worker.facts.ended or is_finished(worker.pod))]

    def _changed(self) -> None:
        self._offer(self._manager.counts())
        for worker in self._workers.values():
            if self._manager.holds(uid_of(worker.pod)):
                worker.hasten()
