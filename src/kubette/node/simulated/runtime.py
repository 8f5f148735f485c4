"""The `simulated` Runtime."""

import asyncio
import hashlib
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from functools import lru_cache
from ipaddress import IPv4Address, ip_network
from typing import NamedTuple

from kubette import __version__
from kubette.api.objects import Key, Object, uid_of
from kubette.api.streams import Console
from kubette.base.clock import Clock
from kubette.base.sockets import connected
from kubette.base.tasks import until_first
from kubette.node.images import Credentials, InvalidReference, parse_reference
from kubette.node.lifecycle import Role, containers_of
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.topology import format_cpu_list, parse_cpu_list
from kubette.node.runtime import (
    ContainerConfig,
    ContainerStats,
    ContainerStatus,
    DiskStats,
    ExecResult,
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
from kubette.node.simulated.container import KILLED, SimulatedContainer
from kubette.node.simulated.machine import SimulatedMachine
from kubette.node.simulated.scripts import Behaviour, Scripts

_GIB = 2**30
_USUAL_MACHINE = SimulatedMachine()
_INODES, _MOST_PROCESSES = 6_553_600, 32_768
_NODE_ADDRESSES, _SPARE_POD_ADDRESSES = IPv4Address("198.18.0.1"), IPv4Address("100.64.0.0")
# Not root, so that runAsNonRoot passes as it would with the image that the pod's author had in mind.
_IMAGE_USER = "65532"
_SERVER_2022 = "10.0.20348.0"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@lru_cache(maxsize=1024)
def _image(text: str) -> tuple[str, ImageStatus]:
    """Its full name too."""
    try:
        reference = parse_reference(text)
    except InvalidReference as error:
        raise InvalidImageName(str(error)) from None
    digest = reference.digest or f"sha256:{_digest(str(reference))}"
    return str(reference), ImageStatus(digest, (f"{reference.name}@{digest}",), user=_IMAGE_USER)


class SavedRuntime(NamedTuple):
    sandboxes: list[SandboxStatus]
    containers: list[tuple[ContainerConfig, ContainerStatus, Behaviour, int]]
    taken: dict[str, int]
    images: set[str]
    checkpoints: dict[str, bytes | None]


class SimulatedRuntime:
    name = "simulated"

    files = None

    def __init__(
        self,
        number: int,
        clock: Clock,
        scripts: Scripts,
        find_pod: Callable[[Key], Object | None],
        machine: SimulatedMachine = _USUAL_MACHINE,
    ) -> None:
        """`number` sets the node's addresses apart. Scripts choose by what `find_pod` tells of a pod."""
        self._clock, self._scripts, self._find_pod = clock, scripts, find_pod
        self._topology = machine.topology()
        self._machine = Machine(
            len(self._topology.cpus),
            machine.memory,
            100 * _GIB,
            machine.os,
            kernel_version=_SERVER_2022 if machine.os == "windows" else "",
            os_image="Simulated",
            address=str(_NODE_ADDRESSES + number),
            huge_pages=machine.huge_pages,
            topology=self._topology,
        )
        self.checkpoints: dict[str, Checkpoint] = {}
        self._callbacks: list[Callable[[ContainerStatus], None]] = []
        self._sandboxes: dict[str, SandboxStatus] = {}
        self._members: dict[str, list[SimulatedContainer]] = {}
        self._containers: dict[str, SimulatedContainer] = {}
        self._images: set[str] = set()
        # Until the Node has a range, and for good in a cluster with more nodes than ranges.
        self._networks = [ip_network((int(_SPARE_POD_ADDRESSES) + number * 256, 24))]
        self._taken: dict[str, int] = {}
        self._last_taken = 1
        self._started_at = clock.now()
        self._used = ContainerStats(self._started_at, 0, 0)

    def container(self, container_id: str) -> SimulatedContainer:
        if container_id not in self._containers:
            raise NotFound(f"there is no container {container_id}")
        return self._containers[container_id]

    def close(self) -> None:
        for container in self._containers.values():
            container.halt()

    async def version(self) -> str:
        return __version__

    async def machine(self) -> Machine:
        return self._machine

    async def machine_stats(self) -> MachineStats:
        """All that it uses, its containers use."""
        now, last, size = self._clock.now(), self._used, self._machine.storage_bytes
        running = [each.stats() for each in self._containers.values() if each.status.state == "running"]
        rate, memory = sum(s.cpu_nanocores or 0 for s in running), sum(s.memory_working_set_bytes for s in running)
        self._used = ContainerStats(now, last.cpu_nanoseconds + int((now - last.at) * rate), memory, rate, len(running))
        logs = sum([await self.container_disk_usage(each) for each in self._containers])
        disk = DiskStats(size, size - logs, logs, _INODES, _INODES - len(self._containers))
        return MachineStats(self._started_at, self._used, disk, _MOST_PROCESSES)

    def on_exit(self, callback: Callable[[ContainerStatus], None]) -> None:
        self._callbacks.append(callback)

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        self._networks = [ip_network(cidr, strict=False) for cidr in cidrs] or self._networks

    async def run_sandbox(self, config: SandboxConfig) -> SandboxStatus:
        sandbox_id = _digest(config.uid, config.attempt)
        ips = [] if config.host_network else self._take_addresses(sandbox_id)
        self._sandboxes[sandbox_id] = SandboxStatus(sandbox_id, config, True, self._clock.now(), ips)
        self._members[sandbox_id] = []
        return self._sandboxes[sandbox_id]

    def _take_addresses(self, sandbox_id: str) -> list[str]:
        """In rotation, so that an address rests before it is used again."""
        usable, taken = min(network.num_addresses for network in self._networks) - 3, set(self._taken.values())
        if len(taken) >= usable:
            raise RuntimeFailure(f"no IP addresses available in range {self._networks[0]}")
        offset = self._last_taken
        while (offset := (offset - 1) % usable + 2) in taken:
            pass
        self._taken[sandbox_id] = self._last_taken = offset
        return [str(network[offset]) for network in self._networks]

    async def stop_sandbox(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            for container in self._members[sandbox_id]:
                container.exit(KILLED)
            self._taken.pop(sandbox_id, None)
            self._sandboxes[sandbox_id] = sandbox._replace(ready=False, ips=())

    async def remove_sandbox(self, sandbox_id: str) -> None:
        await self.stop_sandbox(sandbox_id)
        self._sandboxes.pop(sandbox_id, None)
        for container in self._members.pop(sandbox_id, ()):
            del self._containers[container.status.id]

    async def update_sandbox_resources(self, sandbox_id: str, resources: Resources) -> None:
        if (sandbox := self._sandboxes.get(sandbox_id)) is None:
            raise NotFound(f"there is no sandbox {sandbox_id}")
        self._sandboxes[sandbox_id] = sandbox._replace(config=sandbox.config._replace(resources=resources))

    async def list_sandboxes(self) -> list[SandboxStatus]:
        return list(self._sandboxes.values())

    async def create_container(self, sandbox_id: str, config: ContainerConfig) -> str:
        if (sandbox := self._sandboxes.get(sandbox_id)) is None:
            raise NotFound(f"there is no sandbox {sandbox_id}")
        status = ContainerStatus(
            id=_digest(sandbox_id, config.name, config.attempt),
            sandbox_id=sandbox_id,
            name=config.name,
            attempt=config.attempt,
            image=config.image,
            image_id=_image(config.image)[1].repo_digests[0],
            state="created",
            created_at=self._clock.now(),
            annotations=config.annotations,
        )
        try:
            subject = self._subject(sandbox.config, config)
            attempt = self._scripts.count_attempt(*subject, config.attempt)
            behaviour = self._scripts.behaviour(*subject, attempt)
        except ValueError as error:
            raise RuntimeFailure(str(error)) from None
        self._add(config, status, behaviour, attempt)
        return status.id

    def _add(self, config: ContainerConfig, status: ContainerStatus, behaviour: Behaviour, attempt: int) -> None:
        container = SimulatedContainer(self._clock, config, status, attempt, behaviour, self._script, self._exited)
        self._containers[status.id] = container
        self._members[status.sandbox_id].append(container)

    def _subject(self, sandbox: SandboxConfig, config: ContainerConfig) -> tuple[Object, Object, Role]:
        """What scripts choose by."""
        key = Key(sandbox.namespace, sandbox.name)
        if (pod := self._find_pod(key)) is None or uid_of(pod) != sandbox.uid:
            raise ValueError(f"pod {key} is gone")
        role = next(role for spec, role in containers_of(pod) if spec["name"] == config.name)
        return pod, {"name": config.name, "image": config.image}, role

    def _script(self, container: SimulatedContainer) -> Behaviour:
        if (sandbox := self._sandboxes.get(container.status.sandbox_id)) is None:
            raise ValueError("its sandbox is gone")
        return self._scripts.behaviour(*self._subject(sandbox.config, container.config), container.attempt)

    def save(self) -> SavedRuntime:
        containers = [(c.config, c.status, c.at_start, c.attempt) for c in self._containers.values()]
        kept = {name: checkpoint.content for name, checkpoint in self.checkpoints.items()}
        return SavedRuntime(list(self._sandboxes.values()), containers, dict(self._taken), set(self._images), kept)

    def load(self, saved: SavedRuntime) -> None:
        """Before an agent takes it over."""
        self._taken, self._images = dict(saved.taken), set(saved.images)
        self.checkpoints = {name: Checkpoint(None, content) for name, content in saved.checkpoints.items()}
        self._last_taken = max(saved.taken.values(), default=1)
        for sandbox in saved.sandboxes:
            self._sandboxes[sandbox.id], self._members[sandbox.id] = sandbox, []
        for config, status, at_start, attempt in saved.containers:
            self._add(config, status, at_start, attempt)
            self._containers[status.id].go_on(at_start)

    def _exited(self, status: ContainerStatus) -> None:
        for callback in self._callbacks:
            callback(status)

    async def start_container(self, container_id: str) -> None:
        await self.container(container_id).start()

    async def update_container_resources(self, container_id: str, resources: Resources) -> None:
        container = self.container(container_id)
        had = container.config.resources
        cpus, mems = resources.cpuset_cpus or had.cpuset_cpus, resources.cpuset_mems or had.cpuset_mems
        container.config = container.config._replace(resources=resources._replace(cpuset_cpus=cpus, cpuset_mems=mems))

    def cpus_of(self, container_id: str) -> frozenset[int]:
        pinned = parse_cpu_list(self.container(container_id).config.resources.cpuset_cpus)
        return pinned or frozenset(cpu.id for cpu in self._topology.cpus)

    def _reply(self, container_id: str, command: Sequence[str]) -> ExecResult | None:
        """A script's, or else the truth about where the container may run."""
        container = self.container(container_id)
        if reply := container.reply(list(command)):
            return reply
        match command:
            case ["grep", "Cpus_allowed_list" as field, "/proc/self/status" | "/proc/1/status"]:
                listed = format_cpu_list(self.cpus_of(container_id))
            case ["grep", "Mems_allowed_list" as field, "/proc/self/status" | "/proc/1/status"]:
                listed = container.config.resources.cpuset_mems or format_cpu_list(self._topology.memory)
            case _:
                return None
        return ExecResult(0, f"{field}:\t{listed}\n".encode())

    async def stop_container(self, container_id: str, grace: float) -> None:
        if container := self._containers.get(container_id):
            await container.stop(grace)

    async def remove_container(self, container_id: str) -> None:
        if container := self._containers.pop(container_id, None):
            container.exit(KILLED)
            self._members[container.status.sandbox_id].remove(container)

    async def container_status(self, container_id: str) -> ContainerStatus:
        return self.container(container_id).status

    async def list_containers(self, sandbox_id: str | None = None) -> list[ContainerStatus]:
        containers = self._containers.values() if sandbox_id is None else self._members.get(sandbox_id, ())
        return [container.status for container in containers]

    async def image_status(self, reference: str) -> ImageStatus | None:
        name, image = _image(reference)
        return image if name in self._images else None

    async def pull_image(self, reference: str, credentials: Sequence[Credentials] = ()) -> ImageStatus:
        name, image = _image(reference)
        self._images.add(name)
        return image

    async def list_images(self) -> list[ImageStatus]:
        """A simulated image is only a name."""
        return []

    async def remove_image(self, image_id: str) -> None:
        self._images = {name for name in self._images if _image(name)[1].id != image_id}

    async def read_logs(self, container_id: str, options: LogOptions) -> AsyncIterator[bytes]:
        async for chunk in self.container(container_id).logs(options):
            yield chunk

    async def exec_sync(self, container_id: str, command: Sequence[str], timeout: float | None = None) -> ExecResult:
        container = self.container(container_id)
        if container.status.state != "running":
            raise RuntimeFailure(f"container {container_id} is not running")
        return container.reply(list(command)) or ExecResult(0)

    async def exec(self, container_id: str, command: Sequence[str], console: Console) -> int:
        if (reply := self._reply(container_id, command)) is None:
            raise RuntimeFailure(f'the container is simulated, and no script has a reply to "{" ".join(command)}"')
        await console.write("stdout", reply.stdout)
        await console.write("stdout" if console.stdio.tty else "stderr", reply.stderr)
        return reply.exit_code

    async def attach(self, container_id: str, console: Console) -> None:
        container = self.container(container_id)

        async def follow_log() -> None:
            async with aclosing(container.logs(LogOptions(follow=True))) as chunks:
                async for chunk in chunks:
                    await console.write("stdout", chunk)

        async def until_detached() -> None:
            while await console.read():
                pass
            if not console.stdio.stdin or (container.config.stdin_once and not container.config.tty):
                await asyncio.Event().wait()

        await until_first(follow_log(), until_detached())

    async def port_forward(self, sandbox_id: str, port: int) -> socket.socket:
        try:
            return await self._connect_to_stand_in(sandbox_id)
        except OSError as error:
            raise RuntimeFailure(error.strerror or str(error)) from None

    async def connect(self, address: str, port: int) -> socket.socket:
        return await self._connect_to_stand_in(next((s.id for s in self._sandboxes.values() if address in s.ips), ""))

    async def _connect_to_stand_in(self, sandbox_id: str) -> socket.socket:
        for container in self._members.get(sandbox_id, ()):
            if container.status.state == "running" and (port := container.behaviour.port):
                return await connected(socket.socket(), "127.0.0.1", port)
        raise ConnectionRefusedError("nothing listens in the simulated pod: no script names a port for it")

    async def container_stats(self, container_id: str) -> ContainerStats:
        return self.container(container_id).stats()

    async def container_disk_usage(self, container_id: str) -> int:
        return len(self.container(container_id).behaviour.logs.encode())
