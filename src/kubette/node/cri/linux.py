"""A CRI node on Linux: the `linux` sections of configs, pods' cgroups, and the mounts that a kubelet makes."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

from kubette.base.clock import Instant
from kubette.node.health.linux import machine_stats
from kubette.node.hosts_file import hosts_file
from kubette.node.oci import cgroups
from kubette.node.oci.abilities import linux_machine
from kubette.node.oci.helper import mounts, operations
from kubette.node.oci.helper.cgroups import ROOT, UNIFIED, mounted_hierarchies, remove
from kubette.node.oci.inotify import FileWatcher
from kubette.node.oci.spec import MASKED_PATHS, READ_ONLY_PATHS
from kubette.node.runtime import (
    ContainerConfig,
    ImageStatus,
    InvalidMount,
    Machine,
    MachineStats,
    Mount,
    Resources,
    SandboxConfig,
    SandboxStatus,
)
from kubette.node.sysctls import path_of
from kubette.rpc.messages import Message

_HOSTS = "/etc/hosts"


def _cgroup_roots() -> dict[str, Path]:
    points = {name: point for name, (point, _) in mounted_hierarchies().items()}
    return (
        {UNIFIED: ROOT} if points.get(UNIFIED) == ROOT else {name: points[name] for name in points if name != UNIFIED}
    )


def _namespaces(pod: SandboxConfig, pid_target: str = "") -> Message:
    pid = "TARGET" if pid_target else "POD" if pod.share_process_namespace else "CONTAINER"
    return {
        "network": "NODE" if pod.host_network else "POD",
        "ipc": "NODE" if pod.host_ipc else "POD",
        "pid": "NODE" if pod.host_pid else pid,
        "target_id": pid_target,
    }


def _user(chosen: int | None, image: ImageStatus) -> Message:
    """A runtime refuses a group without a user, so the image's is spelt out."""
    name = (image.user or "0") if chosen is None else str(chosen)
    return {"run_as_user": {"value": int(name)}} if name.isdecimal() else {"run_as_username": name}


class Linux:
    def __init__(self, address: str, *, systemd: bool) -> None:
        """`address` is the node's. `systemd` says that the runtime has it make cgroups, which are then slices."""
        self._address, self._systemd = address, systemd
        self._cgroups = cgroups.NodeCgroups(_cgroup_roots())
        self.watcher = FileWatcher()

    def machine(self, directory: Path) -> Machine:
        return linux_machine(directory)

    def machine_stats(self, directory: Path, now: Instant) -> MachineStats:
        return machine_stats(directory, now)

    def _cgroup(self, pod: SandboxConfig) -> str:
        path = cgroups.pod_cgroup(pod.qos_class, pod.uid)
        if not self._systemd:
            return path
        names = path.replace("-", "_").split("/")
        return "/".join(f"{'-'.join(names[: depth + 1])}.slice" for depth in range(len(names)))

    def _resources(self, resources: Resources) -> Message:
        pages = self._cgroups.page_limits(resources)
        return {
            "cpu_period": cgroups.CPU_PERIOD,
            "cpu_quota": cgroups.cpu_quota(resources.cpu_limit_millis),
            "cpu_shares": cgroups.cpu_shares(resources.cpu_request_millis),
            "memory_limit_in_bytes": resources.memory_limit_bytes,
            "memory_swap_limit_in_bytes": resources.memory_limit_bytes if self._cgroups.counts_swap else 0,
            "oom_score_adj": resources.oom_score_adj,
            "cpuset_cpus": resources.cpuset_cpus,
            "cpuset_mems": resources.cpuset_mems,
            "hugepage_limits": [{"page_size": size, "limit": limit} for size, limit in pages.items()],
        }

    def resources_section(self, resources: Resources) -> Message:
        # To an update, zero means that the quota stays.
        message = self._resources(resources)
        return {"linux": message | {"cpu_quota": message["cpu_quota"] or -1}}

    def sandbox_section(self, config: SandboxConfig) -> Message:
        security = {
            "namespace_options": _namespaces(config),
            "privileged": config.privileged,
            "seccomp": {"profile_type": "RuntimeDefault"},
        }
        swap = str.maketrans("./", "/.")
        return {
            "linux": {
                "cgroup_parent": f"/{self._cgroup(config)}",
                "security_context": security,
                "sysctls": {path_of(name).translate(swap): value for name, value in config.sysctls.items()},
                "resources": self._resources(config.resources),
            }
        }

    def container_section(self, config: ContainerConfig, sandbox: SandboxConfig, image: ImageStatus) -> Message:
        asked = config.security
        security = {
            **_user(asked.user, image),
            "run_as_group": None if asked.group is None else {"value": asked.group},
            "supplemental_groups": asked.supplemental_groups,
            "supplemental_groups_policy": "Strict" if asked.strict_groups else "Merge",
            "capabilities": {"add_capabilities": asked.add_capabilities, "drop_capabilities": asked.drop_capabilities},
            "privileged": asked.privileged,
            "readonly_rootfs": asked.read_only_root,
            "no_new_privs": asked.no_new_privileges,
            "namespace_options": _namespaces(sandbox, config.pid_target),
            "masked_paths": () if asked.unmasked_proc else MASKED_PATHS,
            "readonly_paths": () if asked.unmasked_proc else READ_ONLY_PATHS,
            "seccomp": {"profile_type": asked.seccomp, "localhost_ref": asked.seccomp_file},
        }
        return {"linux": {"resources": self._resources(config.resources), "security_context": security}}

    def mounts(self, config: ContainerConfig, sandbox: SandboxStatus, directory: Path) -> list[Mount]:
        given = [self._pinned(mount, directory / f"pin-{number}") for number, mount in enumerate(config.mounts)]
        if any(mount.container_path == _HOSTS for mount in given):
            return given
        pod, hosts = sandbox.config, directory / "hosts"
        hostname = os.uname().nodename if pod.host_network else pod.hostname or pod.name
        hosts.write_text(hosts_file(pod, hostname, sandbox.ips or [self._address]))
        hosts.chmod(0o644)
        return [*given, Mount(str(hosts), _HOSTS, config.security.read_only_root)]

    def _pinned(self, mount: Mount, pin: Path) -> Mount:
        """The runtime follows links, and a container could put one in the way. So it is given a mount of our own."""
        source = Path(mount.host_path).absolute()
        if mount.pinned:
            try:
                operations.pin(str(source), str(pin), mount.inside)
            except OSError as error:
                raise InvalidMount(error.strerror or str(error)) from error
        target = posixpath.normpath("/" + mount.container_path.lstrip("/"))
        return mount._replace(host_path=str(pin if mount.pinned else source), container_path=target, pinned=False)

    def release_mounts(self, directory: Path) -> None:
        for pin in directory.glob("pin-*"):
            mounts.unmount([str(pin)])
            # Neither removes anything that is still a mount, and so a volume's files are safe.
            (pin.rmdir if pin.is_dir() else pin.unlink)()

    def mount_memory(self, directory: Path, size: int, group: int | None) -> None:
        operations.mount_memory(str(directory), size, group)

    def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None:
        operations.mount_huge_pages(str(directory), page_size, group)

    def limit_pod(self, config: SandboxConfig) -> None:
        self._cgroups.create_pod(self._cgroup(config), config.resources, config.pids_limit)

    def release_pod(self, config: SandboxConfig) -> None:
        self._cgroups.remove_pod(config.uid)
        # On a hybrid machine runc makes it in the v2 tree as well.
        for qos_class in ("Guaranteed", "Burstable", "BestEffort"):
            remove(ROOT / "unified" / cgroups.pod_cgroup(qos_class, config.uid))

    def share_out(self, pods: Sequence[SandboxConfig]) -> None:
        self._cgroups.weigh_classes(sum(p.resources.cpu_request_millis for p in pods if p.qos_class == "Burstable"))

    def processes(self, sandbox: SandboxConfig, container_id: str) -> int:
        leaf = f"cri-containerd-{container_id}.scope" if self._systemd else container_id
        return self._cgroups.processes(f"{self._cgroup(sandbox)}/{leaf}")
