"""The life of one container, kept in its bundle directory."""

import asyncio
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kubette.api.streams import Console
from kubette.node.images import Image
from kubette.node.oci import records
from kubette.node.oci.attach import attach
from kubette.node.oci.commands import run_command
from kubette.node.oci.engine import finishes
from kubette.node.oci.helper_client import HelperGone
from kubette.node.oci.node import Node
from kubette.node.oci.sandbox import Sandbox
from kubette.node.oci.spec import ContainerStdio, cdi_names, container_spec, refuse_nul
from kubette.node.oci.users import read_in_root, resolve_user
from kubette.node.runtime import (
    ContainerConfig,
    ContainerStatus,
    ContainerUser,
    ExecResult,
    Resources,
    RuntimeFailure,
)

_KILL_LIMIT = 30
_KILLED = 137
_START_FAILED = 128


def message_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror and not error.filename:
        return error.strerror
    return str(error)


class Container:
    def __init__(self, sandbox: Sandbox, bundle: Path, status: ContainerStatus, stop_signal: str) -> None:
        self.node, self._sandbox = sandbox.node, sandbox
        self.cgroup = f"{sandbox.cgroup}/{status.id}"
        self._resources = Resources()
        self.bundle = bundle
        self.log = bundle / "log"
        self.status = status
        self.exited = asyncio.Event()
        self._stop_signal = stop_signal
        self._starting = asyncio.Lock()
        if status.state == "exited":
            self.exited.set()

    def _update(self, **changes: Any) -> None:
        self.status = self.status._replace(**changes)
        records.save(self.bundle, status=self.status, stop_signal=self._stop_signal)

    async def create(self, config: ContainerConfig, image: Image, pid_namespace: str = "") -> None:
        self.resize(config.resources)
        for mount in config.mounts:
            refuse_nul([mount.host_path, mount.container_path])
            if not Path(mount.host_path).exists():
                raise RuntimeFailure(f"cannot mount {mount.host_path} at {mount.container_path}: it does not exist")
        place = self._sandbox.mounts_in(self.bundle)
        root = await place.root(image.layer_dirs)
        try:
            accounts = read_in_root(root, "/etc/passwd"), read_in_root(root, "/etc/group")
        finally:
            os.close(root)
        shared = self._sandbox.mounts(config.security.read_only_root)
        mounts = [await place.volume(mount) for mount in (*shared, *config.mounts)]
        await place.publish()
        user = resolve_user(image.config.get("User", ""), config.security, *accounts)
        self._sandbox.require_ids(user)
        spec = container_spec(
            config._replace(mounts=mounts),
            image.config,
            self._sandbox,
            user,
            root=place.reachable / "rootfs",
            cgroup=self.cgroup,
            pid_namespace=pid_namespace,
        )
        if names := cdi_names(config):
            from kubette.node.devices.cdi_edits import apply_edits
            from kubette.node.devices.cdi_specs import edits_for

            apply_edits(spec, await asyncio.to_thread(edits_for, names, self.node.cdi_directories))
        (self.bundle / "config.json").write_text(json.dumps(spec))
        self._update(user=ContainerUser(user.uid, user.gid, spec["process"]["user"]["additionalGids"]))

    def resize(self, resources: Resources) -> None:
        if self.status.state == "created":
            self.node.cgroups.require(resources)
        else:
            self._require_running()
            self.node.cgroups.limit(self.cgroup, resources)
        self._resources = resources

    def pid_namespace(self) -> str:
        """Its file, as the node sees it."""
        self._require_running()
        return f"/proc/{int((self.bundle / 'pid').read_text())}/ns/pid"

    async def start(self) -> None:
        async with self._starting:
            if self.status.state != "created":
                raise RuntimeFailure(f"container {self.status.id} was started before")
            started_at = self.node.clock.now()
            try:
                await self.node.engine.create(self.bundle, ContainerStdio.of(self._spec()))
                self.node.cgroups.limit(self.cgroup, self._resources, dies_whole=True)
                await self.node.engine.start(self.bundle)
            except (OSError, RuntimeFailure) as error:
                message = message_of(error)
                await self._release()
                self._end(exit_code=_START_FAILED, reason="StartError", message=message)
                raise RuntimeFailure(message) from error
            self.node.tasks.keep(self._watch, f"watching container {self.status.id}")
            self._update(state="running", started_at=started_at)

    async def take_over(self) -> None:
        """Carry on from where an earlier run left the container."""
        alive = self.status.id in self.node.helper.running_at_start
        if self.status.state == "running" and alive:
            self.node.tasks.keep(self._watch, f"watching container {self.status.id}")
        elif self.status.state != "exited":
            if alive:  # The crash came in the middle of `start`.
                await self._release()
            await self._finish()

    async def _watch(self) -> None:
        if self.exited.is_set():  # This crashed after it had reported the end.
            return
        with suppress(HelperGone):  # The container went with it.
            await self.node.engine.wait(self.bundle)
        await self._finish()

    async def _finish(self) -> None:
        ending: dict[str, Any]
        try:
            code = int((self.bundle / "exit").read_text())
        except (FileNotFoundError, ValueError):
            message = "The node stopped while the container was running"
            ending = {"exit_code": _KILLED, "reason": "ContainerStatusUnknown", "message": message}
        else:
            out_of_memory = self.node.cgroups.ran_out_of_memory(self.cgroup)
            ending = {
                "exit_code": code,
                "reason": "Completed" if not code else "OOMKilled" if out_of_memory else "Error",
            }
            # conmon notes the real time, which may be long past, and the cluster's clock may differ from it.
            if self.status.started_at is not None:
                with suppress(FileNotFoundError):
                    ran = (self.bundle / "exit").stat().st_mtime - (self.bundle / "config.json").stat().st_mtime
                    ending["finished_at"] = min(self.status.started_at + max(ran, 0), self.node.clock.now())
        try:
            await self._release()
        finally:
            self._end(**ending)

    async def _release(self) -> None:
        with suppress(HelperGone):
            await self.node.release(self.bundle)

    def _end(self, **ending: Any) -> None:
        try:
            self._update(**{"state": "exited", "finished_at": self.node.clock.now(), **ending})
            (self.bundle / "config.json").unlink(missing_ok=True)  # It holds the values of Secrets.
        finally:
            self.exited.set()
            self.node.exited(self.status)

    async def ask_to_stop(self, grace: float) -> bool:
        """Send the stop signal, and tell whether the container exited in time."""
        await self.node.engine.signal(self.bundle, self._stop_signal)
        return await finishes(self.exited.wait(), within=grace)

    async def stop(self, grace: float) -> None:
        async with self._starting:
            if self.status.state == "created":
                await self._release()
                self._end(exit_code=_KILLED, reason="Error", message="The container was stopped before it started")
        if self.exited.is_set() or (grace > 0 and await self.ask_to_stop(grace)):
            return
        await self.node.engine.signal(self.bundle, "KILL")
        if not await finishes(self.exited.wait(), within=_KILL_LIMIT):
            raise RuntimeFailure(f"container {self.status.id} still runs {_KILL_LIMIT} s after it was killed")

    def _spec(self) -> Any:
        return json.loads((self.bundle / "config.json").read_text())

    def _require_running(self) -> None:
        if self.status.state != "running":
            raise RuntimeFailure(f"container {self.status.id} is not running")

    def _running_spec(self) -> Any:
        self._require_running()
        return self._spec()

    def _process(self, command: Sequence[str]) -> dict[str, Any]:
        refuse_nul(list(command))
        return {**self._running_spec()["process"], "args": list(command), "terminal": False}

    async def execute(self, command: Sequence[str], timeout: float | None) -> ExecResult:
        return await self.node.engine.execute(self.bundle, self._process(command), timeout)

    async def run_command(self, command: Sequence[str], console: Console) -> int:
        process = self._process(command)
        if console.stdio.tty and not any(entry.startswith("TERM=") for entry in process["env"]):
            process["env"].append("TERM=xterm")
        return await run_command(self.node.engine, self.node.tasks, self.bundle, process, console)

    async def attach(self, console: Console) -> None:
        stdio = ContainerStdio.of(self._running_spec())
        await attach(self.bundle, console, tty=stdio.tty, closes_stdin=stdio.closes_stdin)


async def erase_container(node: Node, bundle: Path) -> None:
    """Remove a container, however far it was made."""
    records.forget(bundle)
    await node.release(bundle)
    await node.erase(bundle)
