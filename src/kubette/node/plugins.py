"""Finds the plugins whose sockets appear in plugins_registry, and hands each to the handler of its type."""

import asyncio
import logging
import os
import stat
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, aclosing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kubette.base.tasks import BackOff, Tasks, until_first
from kubette.node.kubelet_dir import KubeletDir
from kubette.rpc.errors import RpcError

if TYPE_CHECKING:
    from kubette.rpc.channel import Channel

log = logging.getLogger(__name__)

HANDSHAKE_SECONDS = 10
_POLL_SECONDS = 1


class PluginRefused(Exception):
    """The plugin is told the message."""


class Plugin(NamedTuple):
    type: str
    """CSIPlugin, DRAPlugin or DevicePlugin."""
    name: str
    endpoint: Path
    """Its service's socket, as this process finds it."""
    versions: Sequence[str]


class PluginHandler(Protocol):
    """While a plugin is being replaced, two of one name may be registered: their endpoints or identities differ."""

    async def register(self, plugin: Plugin) -> None:
        """Raises PluginRefused or RpcError, and is then tried again later."""

    async def deregister(self, plugin: Plugin) -> None:
        """Its socket has gone. Not called when kubette stops."""


def channel_to(table: str, endpoint: Path) -> "Channel":
    from kubette.rpc.channel import Channel, unix
    from kubette.rpc.messages import api

    return Channel(api(table), unix(endpoint))


class PluginWatcher:
    def __init__(self, directory: KubeletDir, tasks: Tasks) -> None:
        self._directory, self._tasks = directory, tasks
        self.handlers: dict[str, PluginHandler] = {}
        """By type. Fill it before `start`."""
        self._attended: dict[_Socket, tuple[asyncio.Event, asyncio.Task[None]]] = {}

    def start(self) -> None:
        self._tasks.keep(self._follow, "watching for plugins")

    async def _follow(self) -> None:
        async with aclosing(_listings(self._directory.registry)) as listings:
            async for found in listings:
                # The old one leaves first, since its successor may have the same name and endpoint.
                for socket in self._attended.keys() - found:
                    gone, attendant = self._attended.pop(socket)
                    gone.set()
                    await asyncio.wait([attendant])
                for socket in found - self._attended.keys():
                    gone = asyncio.Event()
                    attendant = self._tasks.spawn(self._attend(socket.path, gone), f"plugin {socket.path.name}")
                    self._attended[socket] = gone, attendant

    async def _attend(self, path: Path, gone: asyncio.Event) -> None:
        registered: list[Plugin] = []

        async def keep_trying() -> None:
            back_off = BackOff()
            while True:
                try:
                    await self._handshake(path, registered)
                    await gone.wait()
                    return
                except (PluginRefused, RpcError) as error:
                    level = logging.WARNING if isinstance(error, PluginRefused) else logging.INFO
                    log.log(level, "the plugin at %s is not registered: %s", path, error)
                except Exception:
                    log.exception("the plugin at %s is not registered", path)
                await leave()
                # Plugins are other programs, which know nothing of the cluster's clock.
                await asyncio.sleep(back_off.after_crash(asyncio.get_running_loop().time()))

        async def leave() -> None:
            if registered:
                await self.handlers[registered[0].type].deregister(registered[0])
                registered.clear()

        await until_first(keep_trying(), gone.wait())
        await leave()

    async def _handshake(self, path: Path, registered: list[Plugin]) -> None:
        with channel_to("plugin_registration", path) as channel:
            info = await channel.call("GetInfo", {}, HANDSHAKE_SECONDS)
            endpoint = self._directory.here(info["endpoint"]) if info["endpoint"] else path
            plugin = Plugin(info["type"], info["name"], endpoint, info["supported_versions"])
            try:
                if plugin.type not in self.handlers:
                    raise PluginRefused(f"no handler registered for plugin type: {plugin.type}")
                await self.handlers[plugin.type].register(plugin)
            except (PluginRefused, RpcError) as error:
                with suppress(RpcError):
                    await channel.call("NotifyRegistrationStatus", {"error": str(error)}, HANDSHAKE_SECONDS)
                raise
            registered.append(plugin)
            await channel.call("NotifyRegistrationStatus", {"plugin_registered": True}, HANDSHAKE_SECONDS)


class _Socket(NamedTuple):
    """One that is made anew under the same name is another."""

    path: Path
    inode: int
    made: int


async def _listings(registry: Path) -> AsyncGenerator[set[_Socket], None]:
    """The sockets below a directory: at once, and whenever they may have changed."""
    watch = _directory_watcher()
    while True:
        with ExitStack() as watches:
            changed, found, watched = asyncio.Event(), set(), True
            pending = [registry]
            while pending:
                directory = pending.pop()
                try:
                    watches.enter_context(watch(directory, changed))
                except OSError:
                    watched = False
                for path, facts in _entries(directory):
                    if stat.S_ISDIR(facts.st_mode):
                        pending.append(path)
                    elif stat.S_ISSOCK(facts.st_mode):
                        found.add(_Socket(path, facts.st_ino, facts.st_mtime_ns))
            yield found
            await (changed.wait() if watched else asyncio.sleep(_POLL_SECONDS))


def _entries(directory: Path) -> list[tuple[Path, os.stat_result]]:
    entries = []
    with suppress(OSError):
        for path in directory.iterdir():
            with suppress(OSError):
                entries += [] if path.name.startswith(".") else [(path, path.lstat())]
    return entries


def _directory_watcher() -> Callable[[Path, asyncio.Event], AbstractContextManager[object]]:
    if sys.platform == "linux":
        from kubette.node.oci.inotify import FileWatcher

        return FileWatcher().watching_entries

    def refuse(directory: Path, changed: asyncio.Event) -> AbstractContextManager[object]:
        raise OSError("only Linux tells of changes")

    return refuse
