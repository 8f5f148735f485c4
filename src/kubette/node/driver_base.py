"""What the managers of CSI and DRA drivers have in common."""

import asyncio
from abc import ABC, abstractmethod
from typing import ClassVar

from kubette.api.objects import Object, name_of, namespace_of, uid_of
from kubette.base.tasks import Turns
from kubette.node.drivers import DriverSite
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.plugins import Plugin


class DriverManager(ABC):
    """Writes down what it asks of a driver before it asks, so that no crash leaves anything that is never undone."""

    state_file: ClassVar[str]
    release_failure: ClassVar[str]
    """The reason of the Event."""
    delays_end: ClassVar[bool]
    """Whether a pod shows its final phase only once it is released."""

    def __init__(self, site: DriverSite) -> None:
        self.site, self.client = site, site.context.client
        self._checkpoint = Checkpoint(site.directory.path / self.state_file)
        self.pods: dict[str, Object] = (self._checkpoint.read() or {}).get("pods", {})
        """By uid: its `namespace`, its `name`, and the records of what it `uses`."""
        self.plugins: list[Plugin] = []
        self.turns = Turns()
        """A driver gets one call at a time about each volume or claim."""

    @abstractmethod
    async def register(self, plugin: Plugin) -> None: ...

    @abstractmethod
    async def deregister(self, plugin: Plugin) -> None: ...

    @abstractmethod
    async def _undo(self, uid: str, name: str, record: Object) -> None:
        """Ends with `forget`."""

    async def release(self, uid: str) -> None:
        """One driver that fails holds up no other. Raises ConfigError, ApiError and OSError."""
        undoings = (self._undo(uid, name, record) for name, record in list(self.pods[uid]["uses"].items()))
        for outcome in await asyncio.gather(*undoings, return_exceptions=True):
            if outcome:
                raise outcome

    def plugin(self, driver: str) -> Plugin | None:
        """During an update, the newer of two."""
        return next((plugin for plugin in reversed(self.plugins) if plugin.name == driver), None)

    def records_of(self, uid: str) -> dict[str, Object]:
        return dict(self.pods[uid]["uses"]) if uid in self.pods else {}

    def records(self) -> list[Object]:
        return [record for entry in self.pods.values() for record in entry["uses"].values()]

    def note(self, pod: Object, name: str, record: Object) -> None:
        entry = self.pods.setdefault(uid_of(pod), {"namespace": namespace_of(pod), "name": name_of(pod), "uses": {}})
        entry["uses"][name] = record
        self._checkpoint.write({"pods": self.pods})

    def forget(self, uid: str, name: str) -> None:
        del self.pods[uid]["uses"][name]
        if not self.pods[uid]["uses"]:
            del self.pods[uid]
        # Undoing it once more after a restart does no harm.
        self._checkpoint.try_write({"pods": self.pods})
