"""A real node's CSI and DRA drivers, as the rest of the agent sees them."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kubette.api.objects import Object
from kubette.api.status import ApiError
from kubette.base.tasks import until_first
from kubette.control.events import Recorder
from kubette.control.reconciler import Context
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.plugins import Plugin, PluginWatcher
from kubette.node.references import ConfigError
from kubette.node.runtime import NodeFiles
from kubette.node.setbacks import retry_delay

if TYPE_CHECKING:
    from kubette.node.csi.manager import VolumeManager
    from kubette.node.dra.manager import ClaimManager
    from kubette.node.driver_base import DriverManager

log = logging.getLogger(__name__)

CSI_STATE, DRA_STATE = "csi_state", "dra_manager_state"


class DriverSite(NamedTuple):
    """What a manager of drivers works with."""

    context: Context
    node_name: str
    directory: KubeletDir
    files: NodeFiles | None
    hasten: Callable[[], None]
    """Has every pod try again what it is waiting for."""


class Drivers:
    def __init__(self, site: DriverSite, plugins: PluginWatcher, events: Recorder) -> None:
        """Raises UserError if what an earlier run has left cannot be read."""
        self._site, self._events = site, events
        self._loaded: list[DriverManager] = []
        self._releasing: dict[tuple[DriverManager, str], asyncio.Event] = {}
        plugins.handlers.update(CSIPlugin=self, DRAPlugin=self)
        for kind, name in (("CSIPlugin", CSI_STATE), ("DRAPlugin", DRA_STATE)):
            if (site.directory.path / name).exists():
                self._manager(kind)

    @cached_property
    def csi(self) -> "VolumeManager":
        from kubette.node.csi.manager import VolumeManager

        self._loaded.append(manager := VolumeManager(self._site))
        return manager

    @cached_property
    def dra(self) -> "ClaimManager":
        from kubette.node.dra.manager import ClaimManager

        self._loaded.append(manager := ClaimManager(self._site))
        return manager

    def _manager(self, kind: str) -> "DriverManager":
        return self.csi if kind == "CSIPlugin" else self.dra

    async def register(self, plugin: Plugin) -> None:
        await self._manager(plugin.type).register(plugin)
        self._site.hasten()
        for retry in self._releasing.values():
            retry.set()

    async def deregister(self, plugin: Plugin) -> None:
        await self._manager(plugin.type).deregister(plugin)

    def pods(self) -> Iterator[tuple[str, str, str]]:
        """The namespace, name and uid of those that a driver may have done something for."""
        for manager in self._loaded:
            yield from ((entry["namespace"], entry["name"], uid) for uid, entry in manager.pods.items())

    def holds(self, uid: str, *, only_devices: bool = False) -> bool:
        return any(uid in each.pods for each in self._loaded if each.delays_end or not only_devices)

    def resources_of(self, pod: Object, container: Object) -> list[Object]:
        """For the pod resources API."""
        return self.dra.resources_of(pod, container) if "resourceClaims" in pod["spec"] else []

    def release(self, uid: str, done: Callable[[], None] = lambda: None, pod: Object | None = None) -> None:
        """Have the drivers undo it all, in the background and for as long as it takes. No container may be running."""
        for manager in self._loaded:
            if uid in manager.pods and (manager, uid) not in self._releasing:
                self._releasing[manager, uid] = asyncio.Event()
                self._site.context.tasks.spawn(self._release(manager, uid, done, pod), f"releasing pod {uid}")

    async def _release(self, manager: "DriverManager", uid: str, done: Callable[[], None], pod: Object | None) -> None:
        retry, failures = self._releasing[manager, uid], 0
        while uid in manager.pods:
            retry.clear()
            try:
                await manager.release(uid)
            except (ConfigError, ApiError, OSError) as error:
                log.info("pod %s is not released: %s", uid, error)
                if pod:
                    self._events.warning(pod, manager.release_failure, str(error))
                await until_first(retry.wait(), self._site.context.clock.sleep(retry_delay(failures := failures + 1)))
        del self._releasing[manager, uid]
        done()
