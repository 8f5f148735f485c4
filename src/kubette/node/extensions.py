"""The plugins that only a real node has: those for devices, and CSI and DRA drivers."""

import sys
from collections.abc import Callable, Mapping

from kubette.api.objects import Key
from kubette.control.events import Recorder
from kubette.node.devices.service import Devices
from kubette.node.drivers import Drivers, DriverSite
from kubette.node.placement.placer import Placer
from kubette.node.plugins import PluginWatcher
from kubette.node.worker import PodWorker


class Extensions:
    def __init__(
        self,
        site: DriverSite,
        events: Recorder,
        placer: Placer,
        workers: Mapping[Key, PodWorker],
        offer: Callable[[Mapping[str, tuple[int, int]]], None],
    ) -> None:
        self._plugins = PluginWatcher(site.directory, site.context.tasks)
        self.drivers = Drivers(site, self._plugins, events)
        self.devices = Devices(site.context, site.directory, placer, workers, offer)
        self.devices.pod_resources.claims = self.drivers.resources_of

    async def start(self) -> None:
        # Plugins speak over Unix sockets, which asyncio lacks on Windows.
        if sys.platform != "win32":
            await self.devices.start(self._plugins)
            self._plugins.start()
