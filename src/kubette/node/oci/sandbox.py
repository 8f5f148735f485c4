"""What the containers of a pod share: namespaces, shared memory, and the files that name hosts."""

import asyncio
import os
import re
import secrets
import socket
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from kubette.base.netns import PodNetwork, connected_socket
from kubette.node.hosts_file import hosts_file, resolver_file
from kubette.node.oci import records
from kubette.node.oci.bundle_mounts import BundleMounts
from kubette.node.oci.cgroups import pod_cgroup
from kubette.node.oci.engine import handled_by
from kubette.node.oci.helper.mounts import IDS_PER_POD
from kubette.node.oci.helper_client import HelperGone, Namespace
from kubette.node.oci.node import Node
from kubette.node.oci.pause import pause_bundle, start_pause
from kubette.node.oci.users import User
from kubette.node.runtime import Mount, Resources, RuntimeFailure, SandboxConfig, SandboxStatus
from kubette.node.sysctls import namespace_of, path_of

_POD_IDS = 2**30
_MAX_HOSTNAME = 63


def sysctl_paths(config: SandboxConfig, own_namespaces: Sequence[str]) -> dict[str, str]:
    """A pod's sysctls by their paths below /proc/sys. Any that would reach beyond the pod is refused."""
    paths = {}
    for name, value in config.sysctls.items():
        if not re.fullmatch(r"[\w-]+([./][\w-]+)+", name, re.ASCII):
            raise RuntimeFailure(f'"{name}" is not the name of a sysctl')
        if namespace_of(name) not in own_namespaces:
            raise RuntimeFailure(f"cannot set the sysctl {name}: it is not in a namespace of the pod's own")
        paths[path_of(name)] = value
    return paths


def unused_ids(taken: Collection[int]) -> int:
    """The first of a pod's ids. They lie far above those of users, and chance keeps a machine's nodes apart."""
    while (first := _POD_IDS + secrets.randbelow(_POD_IDS // IDS_PER_POD) * IDS_PER_POD) in taken:
        pass
    return first


class Sandbox:
    def __init__(self, node: Node, network: PodNetwork, directory: Path, status: SandboxStatus, first_id: int) -> None:
        """`first_id` is that of the pod's root on the node."""
        self.node, self.first_id = node, first_id
        self._helper = helper = node.helper
        self._network = network
        self.directory = directory
        self.status = status
        config = status.config
        self.cgroup = pod_cgroup(config.qos_class, status.id)
        kinds = [*([] if config.host_network else ["net", "uts"]), *([] if config.host_ipc else ["ipc"])]
        kinds += ["user"] * bool(first_id)
        self.namespaces = {kind: directory / kind for kind in kinds}
        self.hostname = helper.hostname if config.host_network else config.hostname or config.name
        self.hostname = self.hostname[:_MAX_HOSTNAME].rstrip("-.")
        self._shared_memory = (helper.directory if config.host_ipc else directory) / "shm"

    @classmethod
    def restore(cls, node: Node, network: PodNetwork, directory: Path, record: dict[str, Any]) -> Self:
        sandbox = cls(node, network, directory, records.sandbox_status(record["status"]), record.get("first_id", 0))
        config = sandbox.status.config
        with suppress(RuntimeFailure):  # The program may have been removed since.
            sandbox._choose_engine()
        if node.helper.adopted:
            network.adopt(sandbox.status.ips)
            if config.share_process_namespace and sandbox.status.ready:
                sandbox._join_pause()
        else:
            sandbox._update(ready=False, ips=[])
        return sandbox

    def _update(self, **changes: Any) -> None:
        self.status = self.status._replace(**changes)
        records.save(self.directory, status=self.status, first_id=self.first_id)

    def _choose_engine(self) -> None:
        if handler := self.status.config.runtime_handler:
            self.node = self.node._replace(engine=handled_by(self._helper, handler))

    def _join_pause(self) -> None:
        async def watch() -> None:
            with suppress(HelperGone):
                await self.node.engine.wait(pause_bundle(self.directory))
                if self.status.ready:  # Every container went with it, and none can join.
                    self._update(ready=False)

        self.namespaces["pid"] = self.directory / "pid"
        self.node.tasks.keep(watch, f"watching sandbox {self.status.id}")

    def require_ids(self, user: User) -> None:
        self.node.abilities.require_ids(user.uid, user.groups)
        if self.first_id and (highest := max(user.uid, *user.groups)) >= IDS_PER_POD:
            raise RuntimeFailure(f"cannot use the id {highest}: with hostUsers: false, ids end at {IDS_PER_POD - 1}")

    def mounts_in(self, bundle: Path) -> BundleMounts:
        return BundleMounts(self._helper, bundle, self.namespaces.get("user"))

    def resize(self, resources: Resources) -> None:
        self.node.cgroups.limit(self.cgroup, resources)
        self._update(config=self.status.config._replace(resources=resources))

    def mounts(self, read_only: bool) -> list[Mount]:
        names = ("hosts", "hostname", "resolv.conf")
        files = [Mount(str(self.directory / name), f"/etc/{name}", read_only) for name in names]
        return [*files, Mount(str(self._shared_memory), "/dev/shm")]

    async def set_up(self) -> None:
        config = self.status.config
        self._choose_engine()
        sysctls = sysctl_paths(config, list(self.namespaces))
        self.directory.mkdir(parents=True)
        self.node.cgroups.create_pod(self.cgroup, config.resources, config.pids_limit)
        names = {"namespaces": self.namespaces, "hostname": self.hostname}
        if self.first_id:
            self.node.abilities.require_root("hostUsers: false")
            await self._helper.call("make_user_namespace", first_id=self.first_id, **names)
        else:
            await self._helper.call("make_namespaces", **names)
        if not config.host_ipc:
            self._shared_memory.mkdir()
            await self._helper.call("mount_shared_memory", target=self._shared_memory)
        if not config.host_network:
            namespace = Namespace(self._helper, self.namespaces["net"])
            # As under containerd, any user may ping and listen on a low port.
            groups = f"0 {min(self.node.abilities.groups[-1][-1], 2**31 - 1)}"
            defaults = {"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ping_group_range": groups}
            await namespace.set_sysctls(defaults)
            self.status = self.status._replace(ips=await self._network.attach(namespace))
        if sysctls:
            visited = {kind: path for kind, path in self.namespaces.items() if kind != "user"}
            await self._helper.call("set_sysctls", namespaces=visited, values=sysctls, owner=self.first_id)
        for name, content in {
            "hosts": hosts_file(config, self.hostname, self.status.ips or [self._network.node_address]),
            "hostname": f"{self.hostname}\n",
            "resolv.conf": resolver_file(config.dns),
        }.items():
            (self.directory / name).write_text(content)
            (self.directory / name).chmod(0o644)
        if config.share_process_namespace:
            await self._helper.call("bind", source=await start_pause(self), target=self.directory / "pid")
            self._join_pause()
        self._update(ready=True)

    async def connect_to_loopback(self, port: int) -> socket.socket:
        namespace = Namespace(self._helper, self.namespaces.get("net"))
        try:
            return await connected_socket(namespace, "127.0.0.1", port)
        except OSError as error:
            with suppress(OSError):
                return await connected_socket(namespace, "::1", port)
            cause = os.strerror(error.errno).lower() if error.errno else error
            raise RuntimeFailure(f"failed to connect to localhost:{port} inside the pod: {cause}") from None

    async def stop(self) -> None:
        addresses = self.status.ips
        try:
            if self.status.ready or (addresses and records.load(self.directory)):
                self._update(ready=False, ips=[])
        finally:  # On a full disk too, since a second attempt no longer knows them.
            await self._network.detach(addresses)
        await _release(self.node, self.directory)


async def _release(node: Node, directory: Path) -> None:
    if (pause := pause_bundle(directory)).exists():
        await node.release(pause)
    await asyncio.to_thread(node.cgroups.remove_pod, directory.name)
    await node.helper.call(
        "unmount", targets=[directory / name for name in ("net", "uts", "ipc", "pid", "user", "shm")]
    )


async def erase_sandbox(node: Node, directory: Path) -> None:
    """Remove a sandbox that has no containers, however far it was set up."""
    records.forget(directory)
    await _release(node, directory)
    await node.erase(directory)
