"""What a node has in its runtime, kept here so that the agent can read it while the runtime is away."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from kubette.base.clock import Clock
from kubette.node.cri import messages
from kubette.node.cri.link import Link, Unanswered
from kubette.node.oci import records
from kubette.node.runtime import ContainerStatus, NotFound, RuntimeFailure, SandboxConfig, SandboxStatus
from kubette.rpc.messages import Message

_PROGRESS = ("created", "running", "exited")


class Sandbox:
    def __init__(self, root: Path, status: SandboxStatus) -> None:
        self.status = status
        self.directory = root / f"{status.config.uid}.{status.config.attempt}"
        self.logs = self.directory / "logs"
        self.stopped = False
        """Whether the runtime has released its addresses. One that has died still holds them."""

    @property
    def config(self) -> SandboxConfig:
        return self.status.config

    def update(self, **changes: object) -> None:
        self.status = self.status._replace(**changes)  # type: ignore[arg-type]
        records.save(self.directory, status=self.status)

    def mounts_of(self, container: str, attempt: int) -> Path:
        return self.directory / "mounts" / f"{container}.{attempt}"


class Container:
    def __init__(self, sandbox: Sandbox, status: ContainerStatus, tty: bool | None) -> None:
        self.sandbox, self.status, self.tty = sandbox, status, tty
        self.log = sandbox.logs / messages.log_path(status.name, status.attempt)
        self.exited, self.log_is_steady = asyncio.Event(), asyncio.Event()
        self.log_is_steady.set()
        if status.state == "exited":
            self.exited.set()


class Inventory:
    def __init__(self, link: Link, root: Path, owner: str, clock: Clock) -> None:
        self._link, self._clock = link, clock
        self.root, self.owner = root, owner
        self.sandboxes: dict[str, Sandbox] = {}
        self.containers: dict[str, Container] = {}
        self.exit_callbacks: list[Callable[[ContainerStatus], None]] = []

    def container(self, container_id: str) -> Container:
        if container_id not in self.containers:
            raise NotFound(f"there is no container {container_id}")
        return self.containers[container_id]

    def running_sandbox(self, sandbox_id: str) -> Sandbox:
        if not (sandbox := self.sandboxes.get(sandbox_id)) or not sandbox.status.ready:
            raise NotFound(f"there is no running sandbox {sandbox_id}")
        return sandbox

    def containers_of(self, sandbox_id: str | None) -> list[Container]:
        return [each for each in self.containers.values() if sandbox_id in (None, each.status.sandbox_id)]

    async def listed(self) -> tuple[dict[str, Message], dict[str, Message]]:
        """The node's sandboxes and containers as the runtime has them now, by their ids."""
        ours = {"filter": {"label_selector": {messages.OWNER_LABEL: self.owner}}}
        containers = (await self._link.call("ListContainers", ours))["containers"]
        sandboxes = (await self._link.call("ListPodSandbox", ours))["items"]
        return {each["id"]: each for each in sandboxes}, {each["id"]: each for each in containers}

    async def take_over(self) -> list[Path]:
        """Learn what an earlier run left. Returns the directories that belong to nothing."""
        sandboxes, containers = await self.listed()
        spare = []
        for directory in self.root.glob("*"):
            if record := records.load(directory):
                status = records.sandbox_status(record["status"])
                if not (status.id in sandboxes and sandboxes[status.id]["state"] == "SANDBOX_READY"):
                    status = status._replace(ready=False, ips=[])
                self.sandboxes[status.id] = Sandbox(self.root, status)
            else:
                spare.append(directory)
        for listed in containers.values():
            if sandbox := self.sandboxes.get(listed["pod_sandbox_id"]):
                found = await self._ask(listed["id"], sandbox)
                self.containers[listed["id"]] = Container(sandbox, found, messages.has_terminal(listed))
        return spare

    async def _ask(self, container_id: str, sandbox: Sandbox) -> ContainerStatus:
        reply = await self._link.call("ContainerStatus", {"container_id": container_id})
        return messages.container_status(reply["status"], sandbox.status.id)

    async def refresh(self, container: Container) -> None:
        if container.status.state != "exited":
            try:
                self._advance(container, await self._ask(container.status.id, container.sandbox))
            except RuntimeFailure as error:
                if isinstance(error, Unanswered) or not (isinstance(error, NotFound) or await self._is_lost(container)):
                    raise
                self.declare_ended(container, 137, "ContainerStatusUnknown", "The runtime has lost the container")

    async def _is_lost(self, container: Container) -> bool:
        """CRI promises an error for a container that is not there, but no particular code."""
        return container.status.id not in (await self.listed())[1]

    def declare_ended(self, container: Container, code: int, reason: str, message: str) -> None:
        """For an end of which the runtime has no record."""
        ended = container.status._replace(state="exited", exit_code=code, reason=reason, message=message)
        self._advance(container, ended._replace(finished_at=self._clock.now()))

    def _advance(self, container: Container, status: ContainerStatus) -> None:
        """Replies can overtake each other, and a container only ever moves on."""
        if _PROGRESS.index(status.state) > _PROGRESS.index(container.status.state):
            container.status = status
            if status.state == "exited":
                container.exited.set()
                for callback in self.exit_callbacks:
                    callback(status)
