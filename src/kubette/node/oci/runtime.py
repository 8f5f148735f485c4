"""The `oci` Runtime."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from kubette.api.streams import Console
from kubette.base.clock import Clock
from kubette.base.deputy import Deputy, remove_tree
from kubette.base.netns import PodNetwork, connected_socket
from kubette.base.tasks import Tasks, Turns
from kubette.node.health.linux import machine_stats
from kubette.node.images import Credentials, Image, ImageError, ImageStore, InvalidReference
from kubette.node.logs import log_bytes, read_log
from kubette.node.oci import records
from kubette.node.oci.abilities import Abilities, linux_machine
from kubette.node.oci.cgroups import NodeCgroups
from kubette.node.oci.container import Container, erase_container, message_of
from kubette.node.oci.engine import Engine, handlers
from kubette.node.oci.helper_client import Helper
from kubette.node.oci.inotify import FileWatcher
from kubette.node.oci.node import Node
from kubette.node.oci.node_files import OciFiles
from kubette.node.oci.processes import ProcessCounter
from kubette.node.oci.sandbox import Sandbox, erase_sandbox, unused_ids
from kubette.node.runtime import (
    ContainerConfig,
    ContainerStats,
    ContainerStatus,
    ContainerUser,
    ExecResult,
    ImagePullFailure,
    ImageStatus,
    InvalidImageName,
    LogOptions,
    Machine,
    MachineStats,
    NotFound,
    Resources,
    RuntimeFailure,
    SandboxConfig,
    SandboxStatus,
)
from kubette.node.volumes.files import bytes_used

_T = TypeVar("_T")

SHUTDOWN_GRACE = 3.0
"""How long a container that handles its stop signal gets when the whole node stops."""


@contextmanager
def _reported(image_failure: type[RuntimeFailure] = RuntimeFailure) -> Iterator[None]:
    try:
        yield
    except InvalidReference as error:
        raise InvalidImageName(str(error)) from error
    except ImageError as error:
        raise image_failure(str(error)) from error
    except OSError as error:
        raise RuntimeFailure(message_of(error)) from error


def _image_status(image: Image) -> ImageStatus:
    return ImageStatus(
        image.id, image.repo_digests, image.size, image.config.get("User", ""), image.names, not image.pulled
    )


class OciRuntime:
    def __init__(
        self,
        helper: Helper,
        engine: Engine,
        abilities: Abilities,
        network: PodNetwork,
        images: ImageStore,
        clock: Clock,
        cdi: Sequence[Path] = (),
    ) -> None:
        self._deputy, cgroups = Deputy(), NodeCgroups(helper.cgroups)
        self._node = Node(helper, engine, cgroups, abilities, clock, Tasks(), self._exited, self._deputy, cdi)
        self._helper = helper
        self._network = network
        self._images = images
        self._sandboxes: dict[str, Sandbox] = {}
        self._containers: dict[str, Container] = {}
        self._callbacks: list[Callable[[ContainerStatus], None]] = []
        self._changes: set[asyncio.Task[Any]] = set()
        self._turns = Turns()
        self._new_ids: set[int] = set()
        self._watcher = FileWatcher()
        self.files = OciFiles(helper, self._containers.values)
        self._processes = ProcessCounter(helper)

    @classmethod
    @asynccontextmanager
    async def running(
        cls,
        helper: Helper,
        network: PodNetwork,
        images: ImageStore,
        clock: Clock,
        *,
        program: str | None = None,
        cdi: Sequence[Path] = (),
    ) -> AsyncIterator[Self]:
        """Take over what an earlier run left on the node. `program` is crun if that is installed, else runc."""
        runtime = cls(helper, Engine(helper, program), await Abilities.of(helper), network, images, clock, cdi)
        async with runtime._node.tasks:
            runtime._node.tasks.on_close(runtime._deputy.close)
            await runtime._take_over()
            try:
                yield runtime
            finally:
                await runtime._wind_down()

    async def _take_over(self) -> None:
        helper = self._helper
        if not helper.adopted:
            remove_tree(self._node.engine.state, ignore_errors=True)  # Its process ids now mean other processes.
        for directory in helper.directory.glob("sandboxes/*"):
            if record := records.load(directory):
                self._sandboxes[directory.name] = Sandbox.restore(self._node, self._network, directory, record)
            else:
                await erase_sandbox(self._node, directory)
        for bundle in helper.directory.glob("containers/*"):
            if (record := records.load(bundle)) and record["status"]["sandbox_id"] in self._sandboxes:
                status = ContainerStatus(**record["status"])
                status = status._replace(user=ContainerUser(**user) if (user := record["status"].get("user")) else None)
                sandbox = self._sandboxes[status.sandbox_id]
                self._containers[status.id] = Container(sandbox, bundle, status, record["stop_signal"])
                await self._containers[status.id].take_over()
                if image := self._images.find(status.image_id):
                    await self._images.hold(image, self._sandboxes[status.sandbox_id].directory)
            else:
                await erase_container(self._node, bundle)

    async def _wind_down(self) -> None:
        """Let containers save their work. The helper's end then kills the rest."""

        async def ask(container: Container) -> None:
            if container.status.state == "running" and await self._node.engine.heeds_signals(container.bundle):
                await container.ask_to_stop(SHUTDOWN_GRACE)

        self._callbacks.clear()
        if self._changes:
            await asyncio.wait(self._changes, timeout=SHUTDOWN_GRACE)
        for change in self._changes:
            change.cancel()
        await asyncio.gather(*self._changes, *map(ask, self._containers.values()), return_exceptions=True)

    async def _change(self, sandbox_id: str, job: Coroutine[Any, Any, _T]) -> _T:
        """A sandbox changes by one job at a time, and a job that has begun is finished even if its caller gives up."""

        async def in_turn() -> _T:
            try:
                async with self._turns[sandbox_id]:
                    with _reported():
                        return await job
            finally:
                job.close()

        task = asyncio.create_task(in_turn())
        self._changes.add(task)
        task.add_done_callback(self._changes.discard)
        return await asyncio.shield(task)

    def _exited(self, status: ContainerStatus) -> None:
        for callback in self._callbacks:
            callback(status)

    def _container(self, container_id: str) -> Container:
        if container_id not in self._containers:
            raise NotFound(f"there is no container {container_id}")
        return self._containers[container_id]

    def _running_sandbox(self, sandbox_id: str) -> Sandbox:
        if not (sandbox := self._sandboxes.get(sandbox_id)) or not sandbox.status.ready:
            raise NotFound(f"there is no running sandbox {sandbox_id}")
        return sandbox

    def _containers_of(self, sandbox_id: str | None) -> list[Container]:
        return [each for each in self._containers.values() if sandbox_id in (None, each.status.sandbox_id)]

    @property
    def name(self) -> str:
        return "oci"

    async def version(self) -> str:
        with _reported():
            return await self._node.engine.version()

    async def machine(self) -> Machine:
        return linux_machine(self._helper.directory)._replace(
            address=self._network.node_address,
            other_addresses=self._network.node_addresses[1:],
            handlers=dict.fromkeys(["", *handlers()], self._node.abilities.features),
            enforces_limits=bool(self._helper.cgroups),
        )

    async def machine_stats(self) -> MachineStats:
        with _reported():
            return machine_stats(self._helper.directory, self._node.clock.now())

    def on_exit(self, callback: Callable[[ContainerStatus], None]) -> None:
        self._callbacks.append(callback)

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        with _reported():
            await self._network.set_pod_cidrs(cidrs)

    async def run_sandbox(self, config: SandboxConfig) -> SandboxStatus:
        status = SandboxStatus(os.urandom(32).hex(), config, ready=False, created_at=self._node.clock.now())
        first_id = (
            0 if config.host_users else unused_ids({*self._new_ids, *(s.first_id for s in self._sandboxes.values())})
        )
        sandbox = Sandbox(self._node, self._network, self._helper.directory / "sandboxes" / status.id, status, first_id)
        self._new_ids.add(first_id)

        async def run() -> SandboxStatus:
            try:
                await sandbox.set_up()
            except Exception:
                await sandbox.stop()
                await erase_sandbox(self._node, sandbox.directory)
                raise
            finally:
                self._new_ids.discard(first_id)
            self._sandboxes[status.id] = sandbox
            self._weigh_classes()
            return sandbox.status

        return await self._change(status.id, run())

    async def stop_sandbox(self, sandbox_id: str) -> None:
        await self._change(sandbox_id, self._stop_sandbox(sandbox_id))

    async def _stop_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            await asyncio.gather(*(container.stop(0) for container in self._containers_of(sandbox_id)))
            await sandbox.stop()
            self._weigh_classes()

    def _weigh_classes(self) -> None:
        pods = (each.status.config for each in self._sandboxes.values() if each.status.ready)
        self._node.cgroups.weigh_classes(
            sum(p.resources.cpu_request_millis for p in pods if p.qos_class == "Burstable")
        )

    async def update_sandbox_resources(self, sandbox_id: str, resources: Resources) -> None:
        with _reported():
            self._running_sandbox(sandbox_id).resize(resources)
        self._weigh_classes()

    async def remove_sandbox(self, sandbox_id: str) -> None:
        async def remove() -> None:
            await self._stop_sandbox(sandbox_id)
            for container in self._containers_of(sandbox_id):
                await self._remove_container(container)
            if sandbox := self._sandboxes.get(sandbox_id):
                await erase_sandbox(self._node, sandbox.directory)
                del self._sandboxes[sandbox_id]

        await self._change(sandbox_id, remove())

    async def list_sandboxes(self) -> list[SandboxStatus]:
        return sorted((sandbox.status for sandbox in self._sandboxes.values()), key=lambda status: status.created_at)

    async def create_container(self, sandbox_id: str, config: ContainerConfig) -> str:
        with _reported():
            if (image := self._images.find(config.image)) is None:
                raise RuntimeFailure(f'the image "{config.image}" is not on this node')
            if sandbox := self._sandboxes.get(sandbox_id):
                await self._images.hold(image, sandbox.directory)
            await self._images.unpack(image)
        return await self._change(sandbox_id, self._create_container(sandbox_id, config, image))

    async def _create_container(self, sandbox_id: str, config: ContainerConfig, image: Image) -> str:
        if (sandbox := self._sandboxes.get(sandbox_id)) is None:
            raise NotFound(f"there is no sandbox {sandbox_id}")
        if not sandbox.status.ready:
            raise RuntimeFailure(f"sandbox {sandbox_id} is stopped")
        status = ContainerStatus(
            id=os.urandom(32).hex(),
            sandbox_id=sandbox_id,
            name=config.name,
            attempt=config.attempt,
            image=config.image,
            image_id=image.repo_digests[0] if image.repo_digests else image.id,
            state="created",
            created_at=self._node.clock.now(),
            annotations=config.annotations,
        )
        bundle = self._helper.directory / "containers" / status.id
        pid_namespace = self._container(config.pid_target).pid_namespace() if config.pid_target else ""
        container = Container(sandbox, bundle, status, image.config.get("StopSignal") or "SIGTERM")
        try:
            await container.create(config, image, pid_namespace)
        except Exception:
            await erase_container(self._node, bundle)
            raise
        self._containers[status.id] = container
        return status.id

    async def start_container(self, container_id: str) -> None:
        container = self._container(container_id)
        await self._change(container.status.sandbox_id, container.start())

    async def update_container_resources(self, container_id: str, resources: Resources) -> None:
        async def resize() -> None:
            container.resize(resources)

        container = self._container(container_id)
        await self._change(container.status.sandbox_id, resize())

    async def stop_container(self, container_id: str, grace: float) -> None:
        if container := self._containers.get(container_id):
            with _reported():
                await container.stop(grace)

    async def remove_container(self, container_id: str) -> None:
        if container := self._containers.get(container_id):
            await self._change(container.status.sandbox_id, self._remove_container(container))

    async def _remove_container(self, container: Container) -> None:
        await container.stop(0)
        await erase_container(container.node, container.bundle)
        self._containers.pop(container.status.id, None)

    async def container_status(self, container_id: str) -> ContainerStatus:
        return self._container(container_id).status

    async def list_containers(self, sandbox_id: str | None = None) -> list[ContainerStatus]:
        return sorted((each.status for each in self._containers_of(sandbox_id)), key=lambda status: status.created_at)

    async def image_status(self, reference: str) -> ImageStatus | None:
        with _reported():
            image = self._images.find(reference)
        return _image_status(image) if image else None

    async def pull_image(self, reference: str, credentials: Sequence[Credentials] = ()) -> ImageStatus:
        with _reported(ImagePullFailure):
            return _image_status(await self._images.pull(reference, credentials))

    async def list_images(self) -> list[ImageStatus]:
        with _reported():
            in_use = await asyncio.to_thread(self._images.in_use)
            return [_image_status(image)._replace(in_use=image.id in in_use) for image in self._images.list()]

    async def remove_image(self, image_id: str) -> None:
        with _reported():
            if image := self._images.find(image_id):
                await self._images.remove(image)

    async def read_logs(self, container_id: str, options: LogOptions) -> AsyncIterator[bytes]:
        container = self._container(container_id)
        if container.log.exists():
            with _reported():
                async with aclosing(read_log(container.log, options, self._watcher, container.exited)) as chunks:
                    async for chunk in chunks:
                        yield chunk

    async def exec_sync(self, container_id: str, command: Sequence[str], timeout: float | None = None) -> ExecResult:
        with _reported():
            return await self._container(container_id).execute(command, timeout)

    async def exec(self, container_id: str, command: Sequence[str], console: Console) -> int:
        with _reported():
            return await self._container(container_id).run_command(command, console)

    async def attach(self, container_id: str, console: Console) -> None:
        with _reported():
            await self._container(container_id).attach(console)

    async def port_forward(self, sandbox_id: str, port: int) -> socket.socket:
        return await self._running_sandbox(sandbox_id).connect_to_loopback(port)

    async def connect(self, address: str, port: int) -> socket.socket:
        return await connected_socket(self._helper.network, address, port)

    async def container_stats(self, container_id: str) -> ContainerStats:
        if not self._helper.cgroups:
            with _reported():
                usage = await self._processes.usage(self._container(container_id).bundle)
            return ContainerStats(self._node.clock.now(), *usage)
        cgroups, known = self._node.cgroups, self._container(container_id).cgroup
        used = cgroups.cpu_nanoseconds(known), cgroups.working_set_bytes(known)
        return ContainerStats(self._node.clock.now(), *used, processes=cgroups.processes(known))

    async def container_disk_usage(self, container_id: str) -> int:
        container = self._container(container_id)
        with _reported():
            written = await asyncio.to_thread(self._deputy.call, bytes_used, container.bundle / "upper")
            return log_bytes(container.log) + written
