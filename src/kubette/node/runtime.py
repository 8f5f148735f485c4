"""What the node agent asks of a container runtime, in the shape of CRI."""

import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeAlias

from kubette.api.dialer import LogOptions as LogOptions
from kubette.api.streams import Console
from kubette.base.clock import Instant
from kubette.node.images import Credentials
from kubette.node.placement.topology import Topology


class RuntimeFailure(Exception):
    """The runtime could not do what it was asked. The message is fit for a pod's status and events."""


class NotFound(RuntimeFailure):
    """There is no such sandbox or container."""


class ImagePullFailure(RuntimeFailure):
    pass


class InvalidImageName(ImagePullFailure):
    pass


class InvalidMount(RuntimeFailure):
    """The fault is the pod's, such as a subPath that leaves its volume."""


class ExecTimeout(RuntimeFailure):
    pass


class DnsConfig(NamedTuple):
    servers: Sequence[str] = ()
    searches: Sequence[str] = ()
    options: Sequence[str] = ()


class HostAlias(NamedTuple):
    ip: str
    hostnames: Sequence[str]


class PortMapping(NamedTuple):
    protocol: str
    container_port: int
    host_port: int
    host_ip: str = ""


class Resources(NamedTuple):
    """Zero means none."""

    cpu_request_millis: int = 0
    cpu_limit_millis: int = 0
    memory_limit_bytes: int = 0
    cpuset_cpus: str = ""
    """A list such as `0-2,5`. Empty leaves it as it is, which at first is all that the node has."""
    cpuset_mems: str = ""
    hugepage_limits: Mapping[int, int] = {}
    """Bytes, by the size of a page in bytes."""
    oom_score_adj: int = 0
    """Set as a container starts, and no lower than the node may."""


class WindowsOptions(NamedTuple):
    """They mean nothing on Linux."""

    user_name: str = ""
    """The image's user, if empty."""
    credential_spec: str = ""
    host_process: bool = False


class SandboxConfig(NamedTuple):
    name: str
    namespace: str
    uid: str
    attempt: int = 0
    hostname: str = ""
    """The pod's name, if empty."""
    domain: str = ""
    """What follows the hostname in the pod's full name, for a pod with a subdomain."""
    dns: DnsConfig = DnsConfig()
    host_aliases: Sequence[HostAlias] = ()
    host_network: bool = False
    host_pid: bool = False
    host_ipc: bool = False
    share_process_namespace: bool = False
    sysctls: Mapping[str, str] = {}
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    qos_class: str = "BestEffort"
    resources: Resources = Resources()
    """Of the pod as a whole, overhead included."""
    pids_limit: int = 0
    host_users: bool = True
    """If false, the runtime gives the pod a user namespace with ids of its own."""
    runtime_handler: str = ""
    privileged: bool = False
    """Whether any of its containers is."""
    ports: Sequence[PortMapping] = ()
    """Its hostPorts, for a runtime that makes the pod's network."""
    windows: WindowsOptions = WindowsOptions()


class SandboxStatus(NamedTuple):
    id: str
    config: SandboxConfig
    ready: bool
    created_at: Instant
    ips: Sequence[str] = ()
    """Empty for a pod on the host's network, and once the sandbox is stopped."""


class Mount(NamedTuple):
    host_path: str
    container_path: str
    read_only: bool = False
    pinned: bool = False
    """`host_path` has no link on the way, and lies where a container could put one. None may be followed."""
    inside: str = ""
    """The subPath of a pinned mount whose volume only the runtime can see into: one of `NodeFiles.mount_memory`."""
    propagation: str = "None"
    """Or HostToContainer, or Bidirectional."""
    recursive_read_only: bool = False


class Security(NamedTuple):
    user: int | None = None
    """The image's user, if None."""
    group: int | None = None
    supplemental_groups: Sequence[int] = ()
    add_capabilities: Sequence[str] = ()
    """Named as in a pod: `NET_ADMIN`, `ALL`."""
    drop_capabilities: Sequence[str] = ()
    read_only_root: bool = False
    privileged: bool = False
    no_new_privileges: bool = False
    seccomp: str = "Unconfined"
    """The type of the seccomp profile."""
    seccomp_file: str = ""
    """Where a Localhost profile is on the node."""
    strict_groups: bool = False
    """The groups that the image gives its user are left out."""
    unmasked_proc: bool = False
    windows: WindowsOptions = WindowsOptions()


class Device(NamedTuple):
    host_path: str
    """A device, or a directory of them."""
    container_path: str
    permissions: str = "rwm"


class ContainerConfig(NamedTuple):
    name: str
    image: str
    attempt: int = 0
    command: Sequence[str] = ()
    """Replaces the image's entrypoint, and its default arguments too."""
    args: Sequence[str] = ()
    env: Mapping[str, str] = {}
    working_dir: str = ""
    mounts: Sequence[Mount] = ()
    security: Security = Security()
    resources: Resources = Resources()
    annotations: Mapping[str, str] = {}
    """Kept for the agent, which reads them back after a restart."""
    stdin: bool = False
    stdin_once: bool = False
    """Its stdin ends with that of the first caller to attach."""
    tty: bool = False
    devices: Sequence[Device] = ()
    pid_target: str = ""
    """The id of a running container of the same sandbox, whose process namespace this one joins."""
    cdi_devices: Sequence[str] = ()
    """Such as `vendor.com/gpu=0`: the runtime looks them up in the machine's CDI spec files."""


ContainerState: TypeAlias = Literal["created", "running", "exited"]


class ContainerUser(NamedTuple):
    uid: int
    gid: int
    groups: Sequence[int]


class ContainerStatus(NamedTuple):
    id: str
    """A pod's status shows it as `<Runtime.name>://<id>`."""
    sandbox_id: str
    name: str
    attempt: int
    image: str
    image_id: str
    state: ContainerState
    created_at: Instant
    started_at: Instant | None = None
    finished_at: Instant | None = None
    exit_code: int = 0
    reason: str = ""
    """Once exited: Completed, Error, OOMKilled, StartError or ContainerStatusUnknown."""
    message: str = ""
    annotations: Mapping[str, str] = {}
    user: ContainerUser | None = None
    """Whom its first process starts as, if the runtime knows."""


class ImageStatus(NamedTuple):
    id: str
    repo_digests: Sequence[str] = ()
    size: int = 0
    user: str = ""
    """As the image states it: `name`, `uid` or `uid:gid`. Empty means root."""
    names: Sequence[str] = ()
    pinned: bool = False
    """It cannot be pulled again, so it is never collected."""
    in_use: bool = False
    """Only `list_images` tells."""


class ExecResult(NamedTuple):
    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""


class ContainerStats(NamedTuple):
    at: Instant
    cpu_nanoseconds: int
    """Used since the container started."""
    memory_working_set_bytes: int
    cpu_nanocores: int | None = None
    """The present rate, if the runtime knows it."""
    processes: int = 0
    """Threads count too."""


class DiskStats(NamedTuple):
    capacity_bytes: int
    available_bytes: int
    used_bytes: int
    inodes: int
    free_inodes: int


class MachineStats(NamedTuple):
    started_at: Instant
    used: ContainerStats
    """By all that runs on the machine, in a pod or not."""
    disk: DiskStats
    """Where its images and containers are."""
    most_processes: int
    trouble: str = ""
    """Why the runtime cannot run pods now. The Node is not ready meanwhile."""


class Machine(NamedTuple):
    cpus: int
    memory_bytes: int
    storage_bytes: int
    operating_system: str = "linux"
    architecture: str = "amd64"
    kernel_version: str = ""
    os_image: str = ""
    address: str = ""
    """The node's internal address, where the runtime decides it."""
    other_addresses: Sequence[str] = ()
    """That of the second IP family."""
    enforces_limits: bool = True
    """Of CPU and memory. Where it is false, containers run without them."""
    huge_pages: Mapping[int, int] = {}
    """The bytes in the machine's pool, by the size of a page."""
    handlers: Mapping[str, Mapping[str, bool]] = {}
    """The features of each runtime handler, as a Node's status names them. The default's name is empty."""
    topology: Topology | None = None
    """Where it is None, the agent reads that of the machine on which it runs."""


class LogLimits(NamedTuple):
    file_bytes: int
    files: int
    interval: float


class NodeFiles(Protocol):
    """What a kubelet does on the machine itself, and so has no call in CRI."""

    async def mount_memory(self, directory: Path, size: int, group: int | None) -> None:
        """Put a tmpfs there, or resize it. It goes with the directory. Raises RuntimeFailure."""

    async def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None:
        """Put a hugetlbfs there, in the same way."""

    async def open_directory(self, directory: Path) -> int:
        """A descriptor of it as containers get it, with what pods have mounted there."""

    async def rotate_logs(self, limits: LogLimits) -> None:
        """Keep the log of every container within the limits, until cancelled."""


class Runtime(Protocol):
    """Every method may raise RuntimeFailure. Stopping or removing what is already gone is no error."""

    @property
    def name(self) -> str: ...

    @property
    def files(self) -> NodeFiles | None:
        """None where containers have no files."""

    async def version(self) -> str: ...

    async def machine(self) -> Machine: ...

    async def machine_stats(self) -> MachineStats: ...

    def on_exit(self, callback: Callable[[ContainerStatus], None]) -> None:
        """Call back, on the event loop, each time a container has exited."""

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        """Give the node's `spec.podCIDRs`. Until then, only sandboxes on the host's network can run."""

    async def run_sandbox(self, config: SandboxConfig) -> SandboxStatus:
        """A failure leaves nothing behind."""

    async def stop_sandbox(self, sandbox_id: str) -> None:
        """Kill the containers that still run, and release the addresses. Statuses and logs stay."""

    async def remove_sandbox(self, sandbox_id: str) -> None:
        """Stop the sandbox, and remove it with its containers."""

    async def update_sandbox_resources(self, sandbox_id: str, resources: Resources) -> None:
        """Raise a pod's limits before those of its containers, and lower them after."""

    async def list_sandboxes(self) -> list[SandboxStatus]:
        """All of them, those from before a crash of kubette included."""

    async def create_container(self, sandbox_id: str, config: ContainerConfig) -> str:
        """Return the new container's id. The image must be present. A failure leaves nothing behind."""

    async def start_container(self, container_id: str) -> None:
        """A failure also leaves the container exited, with code 128, reason StartError and the message."""

    async def update_container_resources(self, container_id: str, resources: Resources) -> None:
        """Replace those of a container that has not exited."""

    async def stop_container(self, container_id: str, grace: float) -> None:
        """Send the stop signal, kill after `grace` seconds, and return once the container has exited."""

    async def remove_container(self, container_id: str) -> None:
        """Kill the container if it runs, and remove it with its log."""

    async def container_status(self, container_id: str) -> ContainerStatus: ...

    async def list_containers(self, sandbox_id: str | None = None) -> list[ContainerStatus]: ...

    async def image_status(self, reference: str) -> ImageStatus | None:
        """None if the image is not on this node."""

    async def pull_image(self, reference: str, credentials: Sequence[Credentials] = ()) -> ImageStatus:
        """Try each of the credentials in turn. Raises ImagePullFailure."""

    async def list_images(self) -> list[ImageStatus]:
        """Those that take room on the node."""

    async def remove_image(self, image_id: str) -> None:
        """An image that is in use is refused."""

    def read_logs(self, container_id: str, options: LogOptions) -> AsyncIterator[bytes]:
        """Both output streams, as `kubectl logs` prints them."""

    async def exec_sync(self, container_id: str, command: Sequence[str], timeout: float | None = None) -> ExecResult:
        """Run a probe or a hook to its end. Raises ExecTimeout."""

    async def exec(self, container_id: str, command: Sequence[str], console: Console) -> int:
        """Return the exit code. If cancelled, the command runs on with its stdin closed or its terminal hung up."""

    async def attach(self, container_id: str, console: Console) -> None:
        """Join the container's first process until it exits, or the caller detaches by ending stdin."""

    async def port_forward(self, sandbox_id: str, port: int) -> socket.socket:
        """A TCP connection to the pod's own loopback."""

    async def connect(self, address: str, port: int) -> socket.socket:
        """A TCP connection made from the node, as probes need. Raises OSError as `connect` does."""

    async def container_stats(self, container_id: str) -> ContainerStats: ...

    async def container_disk_usage(self, container_id: str) -> int:
        """The bytes in its log and in the files that it wrote outside its volumes."""
