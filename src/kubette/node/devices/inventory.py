"""The device plugins that have registered, and the devices that each offers."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from kubette.api.names import qualified_name
from kubette.base.clock import Clock, Timer
from kubette.base.tasks import Tasks
from kubette.node.devices.choice import Offered, Pool
from kubette.node.devices.listening import listen
from kubette.node.plugins import HANDSHAKE_SECONDS, Plugin, PluginRefused, channel_to
from kubette.rpc.errors import RpcError
from kubette.rules.resources import is_extended

if TYPE_CHECKING:
    from kubette.rpc.channel import Channel
    from kubette.rpc.messages import Message

log = logging.getLogger(__name__)

GRACE_SECONDS = 300
"""How long the devices of a plugin that has gone still count towards the node's capacity."""

_VERSION = "v1beta1"
_DIAL_PAUSE = 0.1


class Link(NamedTuple):
    plugin: Plugin
    channel: "Channel"
    watching: asyncio.Task[None]


class Inventory:
    def __init__(self, directory: Path, clock: Clock, tasks: Tasks, changed: Callable[[], None]) -> None:
        self._directory, self._clock, self._tasks, self._changed = directory, clock, tasks, changed
        self.pools: dict[str, Pool] = {}
        """By resource. That of a plugin that has gone has no healthy device."""
        self.links: dict[str, Link] = {}
        self.lapsed: set[str] = set()
        """The resources whose plugins have stayed away."""
        self._options: dict[str, Message] = {}
        self._expiries: dict[str, Timer] = {}
        tasks.on_close(self._close)

    def expect(self, resources: Iterable[str]) -> None:
        """Those that had a plugin in an earlier run."""
        for resource in resources:
            self.pools[resource] = {}
            self._await_return(resource)

    def asks_for(self, resource: str, option: str) -> bool:
        """As its last plugin said."""
        return bool(self._options.get(resource, {}).get(option))

    async def open(self) -> None:
        # A plugin registers again when it sees its own socket go, or a new kubelet.sock.
        for path in self._directory.iterdir():
            if path.is_socket():
                path.unlink(missing_ok=True)
        await listen(self._directory / "kubelet.sock", "device_plugin", {"Register": self._on_register}, self._tasks)

    async def _on_register(self, request: "Message") -> "Message":
        try:
            endpoint = PurePosixPath(request["endpoint"].lstrip("/"))
            if ".." in endpoint.parts or not endpoint.parts or "\0" in request["endpoint"]:
                raise PluginRefused(f"the endpoint {request['endpoint']!r} is not a socket beside kubelet.sock")
            name, versions = request["resource_name"], [request["version"]]
            await self.register(Plugin("DevicePlugin", name, self._directory / endpoint, versions))
        except PluginRefused as refusal:
            log.warning("a device plugin is not registered: %s", refusal)
            raise RpcError("UNKNOWN", str(refusal)) from None
        return {}

    async def register(self, plugin: Plugin) -> None:
        """It takes the place of any other plugin of its resource."""
        if _VERSION not in plugin.versions:
            asked = ", ".join(plugin.versions)
            raise PluginRefused(f'requested API version "{asked}" is not supported by kubelet, only "{_VERSION}" is')
        if not is_extended(plugin.name) or qualified_name(plugin.name):
            raise PluginRefused(f'the ResourceName "{plugin.name}" is invalid')
        channel = channel_to("device_plugin", plugin.endpoint)
        try:
            self._options[plugin.name] = await _options_of(channel)
        except BaseException:
            channel.close()
            raise
        self._drop(plugin.name)
        watching = self._tasks.spawn(self._watch(plugin, channel), f"watching {plugin.name}")
        self.links[plugin.name] = Link(plugin, channel, watching)

    async def deregister(self, plugin: Plugin) -> None:
        self._lose(plugin)

    async def _watch(self, plugin: Plugin, channel: "Channel") -> None:
        try:
            async with channel.open("ListAndWatch") as stream:
                await stream.send_message({}, end=True)
                async for listing in stream:
                    self.pools[plugin.name] = {device["ID"]: _offered(device) for device in listing["devices"]}
                    self.lapsed.discard(plugin.name)
                    if expiry := self._expiries.pop(plugin.name, None):
                        expiry.cancel()
                    self._changed()
        except RpcError as error:
            log.info("the plugin of %s has gone: %s", plugin.name, error)
        self._lose(plugin)

    def _drop(self, resource: str) -> None:
        if link := self.links.pop(resource, None):
            link.watching.cancel()
            link.channel.close()

    def _lose(self, plugin: Plugin) -> None:
        resource = plugin.name
        if resource in self.links and self.links[resource].plugin is plugin:
            self._drop(resource)
            if resource in self.pools:
                self.pools[resource] = {name: was._replace(healthy=False) for name, was in self.pools[resource].items()}
                self._await_return(resource)
                self._changed()

    def _await_return(self, resource: str) -> None:
        def lapse() -> None:
            del self._expiries[resource]
            self.pools[resource] = {}
            self.lapsed.add(resource)
            self._changed()

        if resource not in self._expiries:
            self._expiries[resource] = self._clock.call_at(self._clock.now() + GRACE_SECONDS, lapse)

    def _close(self) -> None:
        for resource in list(self.links):
            self._drop(resource)
        for expiry in self._expiries.values():
            expiry.cancel()


async def _options_of(channel: "Channel") -> "Message":
    """Some plugins register a moment before they listen. They are other programs, so this is in real time."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + HANDSHAKE_SECONDS
    while True:
        try:
            return await channel.call("GetDevicePluginOptions", {}, HANDSHAKE_SECONDS)
        except RpcError as error:
            if error.code != "UNAVAILABLE" or loop.time() > deadline:
                raise PluginRefused(f"failed to get device plugin options: {error}") from None
        await asyncio.sleep(_DIAL_PAUSE)


def _offered(device: "Message") -> Offered:
    nodes = device["topology"]["nodes"] if device["topology"] else ()
    return Offered(device["health"] == "Healthy", frozenset(node["ID"] for node in nodes))
