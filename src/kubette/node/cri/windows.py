"""A CRI node on Windows: the `windows` sections of configs. The runtime puts each container in a job object."""

from collections.abc import Sequence
from pathlib import Path

from kubette.base.clock import Instant
from kubette.base.win32_access import READ, restrict
from kubette.node.hosts_file import hosts_file
from kubette.node.placement.topology import parse_cpu_list
from kubette.node.runtime import (
    ContainerConfig,
    ImageStatus,
    Machine,
    MachineStats,
    Mount,
    Resources,
    RuntimeFailure,
    SandboxConfig,
    SandboxStatus,
    WindowsOptions,
)
from kubette.node.windows.machine import machine, machine_stats
from kubette.node.windows.pods import windows_path
from kubette.node.windows.processors import cpu_maximum, group_affinities
from kubette.rpc.messages import Message

_HOSTS = r"C:\Windows\System32\drivers\etc\hosts"


def _security(options: WindowsOptions, image_user: str = "") -> Message:
    return {
        "run_as_username": options.user_name or image_user,
        "credential_spec": options.credential_spec,
        "host_process": options.host_process,
    }


class Windows:
    watcher = None

    def __init__(self, cpus: int) -> None:
        """`cpus` are those of the whole machine, of which a CPU limit is a share."""
        self._cpus = cpus

    def machine(self, directory: Path) -> Machine:
        return machine(directory)

    def machine_stats(self, directory: Path, now: Instant) -> MachineStats:
        return machine_stats(directory, now)

    def _resources(self, resources: Resources) -> Message:
        """A job has a weight or a cap, and never both. So a request counts only for scheduling."""
        affinities = group_affinities(parse_cpu_list(resources.cpuset_cpus))
        return {
            "cpu_maximum": cpu_maximum(resources.cpu_limit_millis, self._cpus),
            "memory_limit_in_bytes": resources.memory_limit_bytes,
            "affinity_cpus": [{"cpu_mask": mask, "cpu_group": group} for mask, group in affinities],
        }

    def resources_section(self, resources: Resources) -> Message:
        return {"windows": self._resources(resources)}

    def sandbox_section(self, config: SandboxConfig) -> Message:
        return {"windows": {"security_context": _security(config.windows)}}

    def container_section(self, config: ContainerConfig, sandbox: SandboxConfig, image: ImageStatus) -> Message:
        security = _security(config.security.windows, "" if image.user.isdecimal() else image.user)
        return {"windows": {"resources": self._resources(config.resources), "security_context": security}}

    def mounts(self, config: ContainerConfig, sandbox: SandboxStatus, directory: Path) -> list[Mount]:
        given = [Mount(mount.host_path, windows_path(mount.container_path), mount.read_only) for mount in config.mounts]
        pod, hosts = sandbox.config, directory / "hosts"
        if not sandbox.ips or any(mount.container_path.lower() == _HOSTS.lower() for mount in given):
            return given
        restrict(directory, containers_may=READ)
        hosts.write_text(hosts_file(pod, pod.hostname or pod.name, sandbox.ips))
        return [*given, Mount(str(hosts), _HOSTS)]

    def release_mounts(self, directory: Path) -> None:
        """The runtime makes all mounts, and undoes them."""

    def mount_memory(self, directory: Path, size: int, group: int | None) -> None:
        raise RuntimeFailure("Windows has no file system in memory")

    def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None:
        raise RuntimeFailure("Windows has no file system of huge pages")

    def limit_pod(self, config: SandboxConfig) -> None:
        """A pod has no job of its own. Its containers have its limits where they have none."""

    def release_pod(self, config: SandboxConfig) -> None:
        """Nothing was made for it."""

    def share_out(self, pods: Sequence[SandboxConfig]) -> None:
        """QoS classes have no weights here."""

    def processes(self, sandbox: SandboxConfig, container_id: str) -> int:
        return 0
