"""The `cri` Runtime."""

import asyncio
import logging
import math
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from kubette.api.streams import Console
from kubette.base.clock import Clock
from kubette.base.netns import connected_socket
from kubette.base.tasks import Tasks, Turns
from kubette.node.cri import streaming
from kubette.node.cri.changes import Changes
from kubette.node.cri.images import CriImages
from kubette.node.cri.inventory import Container, Inventory, Sandbox
from kubette.node.cri.link import About, Link, TimedOut
from kubette.node.cri.messages import NANOS, figure
from kubette.node.cri.node_files import CriFiles, reported
from kubette.node.cri.system import System
from kubette.node.cri.watch import Watch
from kubette.node.images.access import Access
from kubette.node.logs import log_bytes, read_log
from kubette.node.runtime import (
    ContainerConfig,
    ContainerStats,
    ContainerStatus,
    ExecResult,
    ExecTimeout,
    LogOptions,
    Machine,
    MachineStats,
    Resources,
    RuntimeFailure,
    SandboxConfig,
    SandboxStatus,
)
from kubette.rpc.messages import Message

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_SHUTDOWN_GRACE, _SHUTDOWN_SECONDS = 3, 60


class CriNode(NamedTuple):
    directory: Path
    """For the files of its pods. The runtime must see it at the same path."""
    owner: str
    """Marks what is this node's in the runtime."""
    addresses: Sequence[str]
    access: Access = Access()


class CriRuntime(CriImages):
    def __init__(self, link: Link, about: About, system: System, node: CriNode, clock: Clock) -> None:
        super().__init__(link, node.access, about.config.get("sandboxImage", ""))
        self._about, self._system, self._node, self._clock = about, system, node, clock
        self._tasks, self._turns = Tasks(), Turns()
        self._under_way: set[asyncio.Task[Any]] = set()
        self._inventory = Inventory(link, node.directory / "pods", node.owner, clock)
        self._changes = Changes(link, about, system, self._inventory, clock)
        self._watch = Watch(link, self._inventory, self._changes, self._turns, self._tasks)
        self.files = CriFiles(link, system, self._inventory)

    @classmethod
    @asynccontextmanager
    async def running(
        cls, link: Link, about: About, system: System, node: CriNode, clock: Clock
    ) -> AsyncIterator[Self]:
        """Take over what an earlier run left. On leaving, every container of the node ends."""
        runtime = cls(link, about, system, node, clock)
        for directory in await runtime._inventory.take_over():
            runtime._changes.erase(directory)
        try:
            async with runtime._tasks:
                await runtime._watch.look()
                runtime._tasks.keep(runtime._watch.run, "watching the container runtime")
                yield runtime
        finally:
            await runtime._wind_down()

    async def _wind_down(self) -> None:
        async def stop(sandbox: Sandbox) -> None:
            running = [each for each in inventory.containers_of(sandbox.status.id) if each.status.state == "running"]
            await asyncio.gather(*(self.stop_container(each.status.id, _SHUTDOWN_GRACE) for each in running))
            await self._changes.stop_sandbox(sandbox)
            for mounts in sandbox.directory.glob("mounts/*"):
                self._system.release_mounts(mounts)

        inventory = self._inventory
        inventory.exit_callbacks.clear()
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=_SHUTDOWN_GRACE)
        for change in self._under_way:
            change.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)
        try:
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                listed, _ = await inventory.listed()
                jobs = [
                    *map(stop, inventory.sandboxes.values()),
                    *map(self._changes.remove_stray_sandbox, listed.values()),
                ]
                for outcome in await asyncio.gather(*jobs, return_exceptions=True):
                    if outcome:
                        raise outcome
        except (RuntimeFailure, OSError) as error:
            log.warning("containers may still run, until `kubette down` can stop them: %s", str(error) or "timed out")

    @property
    def is_idle(self) -> bool:
        """Whether every sandbox is known to have stopped."""
        return all(sandbox.stopped for sandbox in self._inventory.sandboxes.values())

    async def _change(self, pod: SandboxConfig, job: Callable[[], Awaitable[_T]]) -> _T:
        """A pod changes by one job at a time, and a job that has begun is finished even if its caller gives up."""

        async def in_turn() -> _T:
            async with self._turns[pod.uid]:
                with reported():
                    return await job()

        def finished(task: asyncio.Task[_T]) -> None:
            self._under_way.discard(task)
            if not task.cancelled() and task.exception():
                self._watch.hurry()

        self._under_way.add(task := asyncio.create_task(in_turn()))
        task.add_done_callback(finished)
        return await asyncio.shield(task)

    @property
    def name(self) -> str:
        return self._about.name

    async def version(self) -> str:
        return self._about.version

    async def machine(self) -> Machine:
        address, *others = self._node.addresses
        with reported():
            machine = self._system.machine(self._node.directory)
        return machine._replace(address=address, other_addresses=others, handlers=self._about.handlers)

    async def machine_stats(self) -> MachineStats:
        with reported():
            stats = self._system.machine_stats(self._node.directory, self._clock.now())
        return stats._replace(trouble=self._watch.trouble)

    def on_exit(self, callback: Callable[[ContainerStatus], None]) -> None:
        self._inventory.exit_callbacks.append(callback)

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        network = {"network_config": {"pod_cidr": ",".join(cidrs)}}
        await self._link.call("UpdateRuntimeConfig", {"runtime_config": network})
        self._watch.hurry()

    async def run_sandbox(self, config: SandboxConfig) -> SandboxStatus:
        return await self._change(config, lambda: self._changes.run_sandbox(config))

    async def stop_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._inventory.sandboxes.get(sandbox_id):
            await self._change(sandbox.config, lambda: self._changes.stop_sandbox(sandbox))

    async def remove_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._inventory.sandboxes.get(sandbox_id):
            await self._change(sandbox.config, lambda: self._changes.remove_sandbox(sandbox))

    async def update_sandbox_resources(self, sandbox_id: str, resources: Resources) -> None:
        sandbox = self._inventory.running_sandbox(sandbox_id)
        with reported():
            self._system.limit_pod(config := sandbox.config._replace(resources=resources))
            sandbox.update(config=config)
            self._changes.share_out()

    async def list_sandboxes(self) -> list[SandboxStatus]:
        return sorted((each.status for each in self._inventory.sandboxes.values()), key=lambda each: each.created_at)

    async def create_container(self, sandbox_id: str, config: ContainerConfig) -> str:
        if (image := await self.image_status(config.image)) is None:
            raise RuntimeFailure(f'the image "{config.image}" is not on this node')
        running = self._inventory.running_sandbox
        return await self._change(
            running(sandbox_id).config, lambda: self._changes.create_container(running(sandbox_id), config, image)
        )

    async def start_container(self, container_id: str) -> None:
        container = self._inventory.container(container_id)
        await self._change(container.sandbox.config, lambda: self._changes.start_container(container))
        self._watch.hurry()

    async def update_container_resources(self, container_id: str, resources: Resources) -> None:
        request = {"container_id": container_id, **self._system.resources_section(resources)}
        await self._link.call("UpdateContainerResources", request)

    async def stop_container(self, container_id: str, grace: float) -> None:
        if container := self._inventory.containers.get(container_id):
            await self._link.end("StopContainer", {"container_id": container_id, "timeout": math.ceil(grace)}, grace)
            await self._inventory.refresh(container)

    async def remove_container(self, container_id: str) -> None:
        if container := self._inventory.containers.get(container_id):
            await self._change(container.sandbox.config, lambda: self._changes.remove_container(container))

    async def container_status(self, container_id: str) -> ContainerStatus:
        return self._inventory.container(container_id).status

    async def list_containers(self, sandbox_id: str | None = None) -> list[ContainerStatus]:
        statuses = (each.status for each in self._inventory.containers_of(sandbox_id))
        return sorted(statuses, key=lambda status: status.created_at)

    async def read_logs(self, container_id: str, options: LogOptions) -> AsyncIterator[bytes]:
        container = self._inventory.container(container_id)
        await container.log_is_steady.wait()
        if container.log.exists():
            chunks = read_log(container.log, options, self._system.watcher, container.exited, container.log_is_steady)
            with reported():
                async with aclosing(chunks):
                    async for chunk in chunks:
                        yield chunk

    async def exec_sync(self, container_id: str, command: Sequence[str], timeout: float | None = None) -> ExecResult:
        request = {"container_id": container_id, "cmd": command, "timeout": math.ceil(timeout or 0)}
        try:
            return ExecResult(**await self._link.call("ExecSync", request, timeout or None))
        except TimedOut as error:
            if timeout and not self._watch.trouble:
                raise ExecTimeout(str(error)) from None
            raise

    async def exec(self, container_id: str, command: Sequence[str], console: Console) -> int:
        wanted = streaming.wanted_streams(console, tty=console.stdio.tty)
        reply = await self._link.call("Exec", {"container_id": container_id, "cmd": command, **wanted})
        return await streaming.converse(reply["url"], wanted, console)

    async def attach(self, container_id: str, console: Console) -> None:
        tty = self._inventory.container(container_id).tty
        wanted = streaming.wanted_streams(console, tty=console.stdio.tty if tty is None else tty)
        reply = await self._link.call("Attach", {"container_id": container_id, **wanted})
        await streaming.converse(reply["url"], wanted, console)

    async def port_forward(self, sandbox_id: str, port: int) -> socket.socket:
        reply = await self._link.call("PortForward", {"pod_sandbox_id": sandbox_id, "port": [port]})
        near, far = socket.socketpair()
        for end in (near, far):
            end.setblocking(False)
        self._tasks.spawn(streaming.forward(reply["url"], port, near), f"forwarding port {port}")
        return far

    async def connect(self, address: str, port: int) -> socket.socket:
        return await connected_socket(None, address, port)

    async def _stats(self, container: Container) -> Message:
        stats = (await self._link.call("ContainerStats", {"container_id": container.status.id}))["stats"]
        return stats or dict.fromkeys(("cpu", "memory", "writable_layer"))

    async def container_stats(self, container_id: str) -> ContainerStats:
        stats = await self._stats(container := self._inventory.container(container_id))
        if not stats["cpu"]:
            raise RuntimeFailure(f"container {container_id} does not run")
        return ContainerStats(
            at=stats["cpu"]["timestamp"] / NANOS,
            cpu_nanoseconds=figure(stats["cpu"], "usage_core_nano_seconds"),
            memory_working_set_bytes=figure(stats["memory"], "working_set_bytes"),
            processes=self._system.processes(container.sandbox.config, container_id),
        )

    async def container_disk_usage(self, container_id: str) -> int:
        container, used = self._inventory.container(container_id), 0
        # The life of a pod must go on while the runtime is away, and what is known is still a lower bound.
        with suppress(RuntimeFailure, OSError):
            await container.log_is_steady.wait()
            used += log_bytes(container.log)
            used += figure((await self._stats(container))["writable_layer"], "used_bytes")
        return used
