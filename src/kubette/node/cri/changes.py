"""Makes and ends sandboxes and containers. Each method needs the turn of the pod that it changes."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from kubette.base.clock import Clock
from kubette.base.deputy import remove_tree
from kubette.node.cri import messages
from kubette.node.cri.inventory import Container, Inventory, Sandbox
from kubette.node.cri.link import About, Link, Unanswered
from kubette.node.cri.system import System
from kubette.node.logs import remove_log
from kubette.node.oci import records
from kubette.node.runtime import (
    ContainerConfig,
    ContainerStatus,
    ImageStatus,
    RuntimeFailure,
    SandboxConfig,
    SandboxStatus,
)
from kubette.rpc.messages import Message

_ASK_AGAIN_SECONDS = 0.5


class Changes:
    """What a failed call may have made is not in the inventory, and the watch removes it. Until then the runtime
    refuses another of the same name and attempt, so there are never two."""

    def __init__(self, link: Link, about: About, system: System, inventory: Inventory, clock: Clock) -> None:
        self._link, self._about, self._system, self._inventory, self._clock = link, about, system, inventory, clock

    def _sandbox_message(self, sandbox: Sandbox) -> Message:
        common = messages.sandbox_message(sandbox.config, self._inventory.owner, sandbox.logs)
        return common | self._system.sandbox_section(sandbox.config)

    def share_out(self) -> None:
        self._system.share_out([each.config for each in self._inventory.sandboxes.values() if each.status.ready])

    async def run_sandbox(self, config: SandboxConfig) -> SandboxStatus:
        sandbox = Sandbox(self._inventory.root, SandboxStatus("", config, ready=False, created_at=self._clock.now()))
        request = {"config": self._sandbox_message(sandbox), "runtime_handler": config.runtime_handler}
        sandbox.logs.mkdir(parents=True, exist_ok=True)
        try:
            named = await self._link.call("RunPodSandbox", request)
            status = (await self._link.call("PodSandboxStatus", named))["status"]
            self._system.limit_pod(config)
            sandbox.update(
                id=status["id"], ready=True, ips=[] if config.host_network else messages.addresses_of(status)
            )
        except (RuntimeFailure, OSError) as error:
            self.erase(sandbox.directory)
            if not isinstance(error, Unanswered):
                with suppress(RuntimeFailure):
                    await self._clear_away(config)
            raise
        self._inventory.sandboxes[sandbox.status.id] = sandbox
        self.share_out()
        return sandbox.status

    async def _clear_away(self, pod: SandboxConfig) -> None:
        for listed in (await self._inventory.listed())[0].values():
            if listed["metadata"]["uid"] == pod.uid:
                await self.remove_stray_sandbox(listed)
        await self._release_pod(pod)

    async def stop_sandbox(self, sandbox: Sandbox) -> None:
        if sandbox.stopped:
            return
        # Before any exit is told, so that the agent starts nothing more in it.
        sandbox.status = sandbox.status._replace(ready=False, ips=[])
        await self._link.end("StopPodSandbox", {"pod_sandbox_id": sandbox.status.id})
        for container in self._inventory.containers_of(sandbox.status.id):
            await self._inventory.refresh(container)
        sandbox.stopped = True
        await self._release_pod(sandbox.config)
        self.share_out()

    async def _release_pod(self, config: SandboxConfig) -> None:
        if not any(each.config.uid == config.uid and not each.stopped for each in self._inventory.sandboxes.values()):
            with suppress(OSError):  # A stray sandbox of the pod still holds it, and its removal tries again.
                await asyncio.to_thread(self._system.release_pod, config)

    async def remove_sandbox(self, sandbox: Sandbox) -> None:
        await self.stop_sandbox(sandbox)
        await self._link.end("RemovePodSandbox", {"pod_sandbox_id": sandbox.status.id})
        for container in self._inventory.containers_of(sandbox.status.id):
            del self._inventory.containers[container.status.id]
        if self._inventory.sandboxes.pop(sandbox.status.id, None):
            self.erase(sandbox.directory)

    async def remove_stray_sandbox(self, listed: Message) -> None:
        if listed["id"] not in self._inventory.sandboxes:
            for call in ("StopPodSandbox", "RemovePodSandbox"):
                await self._link.end(call, {"pod_sandbox_id": listed["id"]})
            await self._release_pod(SandboxConfig(**listed["metadata"]))

    def erase(self, directory: Path) -> None:
        """Remove the files of a sandbox."""
        records.forget(directory)
        for mounts in directory.glob("mounts/*"):
            self._system.release_mounts(mounts)
        remove_tree(directory, ignore_errors=True)

    def _erase_mounts(self, directory: Path) -> None:
        if directory.exists():
            self._system.release_mounts(directory)
            remove_tree(directory)

    async def create_container(self, sandbox: Sandbox, config: ContainerConfig, image: ImageStatus) -> str:
        pod, sandbox_id = sandbox.config, sandbox.status.id
        messages.require_features(config, pod, self._about)
        self._erase_mounts(directory := sandbox.mounts_of(config.name, config.attempt))
        directory.mkdir(parents=True)
        (sandbox.logs / config.name).mkdir(exist_ok=True)
        try:
            message = messages.container_message(config, pod, self._inventory.owner, image)
            message |= self._system.container_section(config, pod, image)
            message["mounts"] = messages.mount_messages(self._system.mounts(config, sandbox.status, directory))
            request = {
                "pod_sandbox_id": sandbox_id,
                "config": message,
                "sandbox_config": self._sandbox_message(sandbox),
            }
            made = str((await self._link.call("CreateContainer", request))["container_id"])
        except (RuntimeFailure, OSError):
            self._erase_mounts(directory)
            raise
        status = ContainerStatus(
            made, sandbox_id, config.name, config.attempt, config.image, image.id, "created", self._clock.now()
        )
        self._inventory.containers[made] = Container(
            sandbox, status._replace(annotations=config.annotations), config.tty
        )
        return made

    async def start_container(self, container: Container) -> None:
        """It ends only when the outcome is known, since the agent would replace a container that seems unstarted.

        Asking again is safe: a runtime starts a container at most once.
        """
        failure: RuntimeFailure | None = None
        in_doubt_until = 0.0
        while True:
            try:
                await self._link.call("StartContainer", {"container_id": container.status.id})
                failure = None
            except Unanswered as error:
                failure, in_doubt_until = error, time.monotonic() + self._link.timeout
            except RuntimeFailure as error:  # It may only mean that an earlier call is still at work.
                failure = error
            await self._learn_state(container)
            if container.status.state != "created" or time.monotonic() >= in_doubt_until:
                break
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
        if failure and container.status.state == "created":
            self._inventory.declare_ended(container, 128, "StartError", str(failure))
        if failure and not container.status.started_at:
            raise RuntimeFailure(container.status.message or str(failure))

    async def _learn_state(self, container: Container) -> None:
        while True:
            with suppress(RuntimeFailure):
                return await self._inventory.refresh(container)
            await asyncio.sleep(_ASK_AGAIN_SECONDS)

    async def remove_container(self, container: Container) -> None:
        await self._link.end("RemoveContainer", {"container_id": container.status.id})
        container.exited.set()
        if self._inventory.containers.pop(container.status.id, None):
            self._erase_mounts(container.sandbox.mounts_of(container.status.name, container.status.attempt))
            remove_log(container.log)

    async def remove_stray_container(self, listed: Message) -> None:
        if listed["id"] not in self._inventory.containers:
            await self._link.end("RemoveContainer", {"container_id": listed["id"]})
