"""A container's config.json, as the OCI runtime specification defines it."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from kubette.node.oci import privileges
from kubette.node.oci.helper.mounts import IDS_PER_POD
from kubette.node.oci.seccomp import seccomp_profile
from kubette.node.oci.users import User
from kubette.node.runtime import ContainerConfig, Mount, RuntimeFailure

if TYPE_CHECKING:
    from kubette.node.oci.sandbox import Sandbox

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
MASKED_PATHS = (
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
)
READ_ONLY_PATHS = ("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger")
_NAMESPACE_TYPES = {"net": "network"}
_PROPAGATION = {"None": "rprivate", "HostToContainer": "rslave", "Bidirectional": "rshared"}
_STDIN = "dev.kubette.stdin"


class ContainerStdio(NamedTuple):
    tty: bool
    stdin: bool
    closes_stdin: bool
    """With that of the first caller to attach. A terminal stays open."""

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> Self:
        tty, stdin = spec["process"].get("terminal", False), spec.get("annotations", {}).get(_STDIN)
        return cls(tty, bool(stdin), stdin == "once" and not tty)


def command_line(config: ContainerConfig, image: Mapping[str, Any]) -> list[str]:
    if config.command:
        return [*config.command, *config.args]
    entrypoint = image.get("Entrypoint", [])
    # An entrypoint of one empty word is how a Dockerfile clears the one that it inherits.
    words = [*([] if entrypoint == [""] else entrypoint), *(config.args or image.get("Cmd", []))]
    if not words:
        raise RuntimeFailure("no command specified: neither the container nor its image has one")
    return words


def environment(config: ContainerConfig, image: Mapping[str, Any], hostname: str, home: str) -> list[str]:
    from_image = dict(entry.split("=", 1) for entry in image.get("Env", []) if "=" in entry)
    terminal = {"TERM": "xterm"} if config.tty else {}
    variables = {"PATH": _DEFAULT_PATH, "HOSTNAME": hostname, "HOME": home, **terminal, **from_image, **config.env}
    return [f"{name}={value}" for name, value in variables.items()]


def process_spec(
    config: ContainerConfig, image: Mapping[str, Any], hostname: str, user: User, capabilities: list[str]
) -> dict[str, Any]:
    held = [f"CAP_{name}" for name in capabilities]
    process: dict[str, Any] = {
        "terminal": config.tty,
        "args": command_line(config, image),
        "env": environment(config, image, hostname, user.home),
        "cwd": posixpath.join("/", config.working_dir or image.get("WorkingDir", "")),
        "user": {"uid": user.uid, "gid": user.gid, "additionalGids": user.groups},
        "capabilities": {"bounding": held, "effective": held, "permitted": held},
        "noNewPrivileges": config.security.no_new_privileges,
    }
    refuse_nul([*process["args"], *process["env"], process["cwd"]])
    return process


def cdi_names(config: ContainerConfig) -> list[str]:
    """Older device plugins name theirs in annotations."""
    lists = (value for key, value in config.annotations.items() if key.startswith("cdi.k8s.io/"))
    return list(dict.fromkeys([*config.cdi_devices, *(name for names in lists for name in names.split(","))]))


def refuse_nul(texts: list[str]) -> None:
    """The OCI runtime would silently cut the text short there."""
    if any("\0" in text for text in texts):
        raise RuntimeFailure("a command, argument, variable or path contains a NUL byte")


def _mounts(config: ContainerConfig, sandbox: "Sandbox") -> list[dict[str, Any]]:
    hardened = ["nosuid", "noexec", "nodev"]
    kernel_access = "rw" if config.security.privileged else "ro"
    fresh = [
        ("/proc", "proc", hardened),
        ("/dev", "tmpfs", ["nosuid", "strictatime", "mode=755", "size=65536k"]),
        ("/dev/pts", "devpts", ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"]),
        ("/dev/mqueue", "mqueue", hardened),
        ("/sys", "sysfs", [*hardened, kernel_access]),
    ]
    if sandbox.node.abilities.has_cgroups:
        fresh.append(("/sys/fs/cgroup", "cgroup", [*hardened, "relatime", kernel_access]))
    mounts = [{"destination": path, "type": kind, "source": kind, "options": options} for path, kind, options in fresh]
    # The last mount on a path wins, and a directory is mounted before what lies inside it.
    by_path = {posixpath.normpath("/" + mount.container_path.lstrip("/")): mount for mount in config.mounts}
    mounts += [_bind(path, by_path[path]) for path in sorted(by_path)]
    # What a volume covers cannot be mounted on, and is not needed.
    covered = tuple(f"{path}/" for path in by_path)
    return [m for m in mounts if m["type"] == "bind" or not f"{m['destination']}/".startswith(covered)]


def _bind(destination: str, mount: Mount) -> dict[str, Any]:
    options = ["rbind", _PROPAGATION[mount.propagation], "ro" if mount.read_only else "rw"]
    source = str(Path(mount.host_path).absolute())
    return {"destination": destination, "type": "bind", "source": source, "options": options}


def placement(sandbox: "Sandbox", cgroup: str, pid_namespace: str, devices: list[dict[str, Any]]) -> dict[str, Any]:
    """The part of `linux` that puts a process in its pod. `devices` are the rules for opening them."""
    own = ["mount", "cgroup", *([] if sandbox.status.config.host_pid else ["pid"])]
    joined = {**sandbox.namespaces, **({"pid": pid_namespace} if pid_namespace else {})}
    shared = [{"type": _NAMESPACE_TYPES.get(kind, kind), "path": str(path)} for kind, path in joined.items()]
    linux: dict[str, Any] = {"namespaces": [*({"type": kind} for kind in own if kind not in joined), *shared]}
    if sandbox.first_id:
        linux["uidMappings"] = linux["gidMappings"] = [
            {"containerID": 0, "hostID": sandbox.first_id, "size": IDS_PER_POD}
        ]
    if sandbox.node.abilities.has_cgroups:
        linux["cgroupsPath"] = f"/{cgroup}"
    if not sandbox.node.abilities.rootless:  # A user namespace opens no device that its owner could not.
        linux["resources"] = {"devices": devices}
    return linux


def container_spec(
    config: ContainerConfig,
    image: Mapping[str, Any],
    sandbox: "Sandbox",
    user: User,
    *,
    root: Path,
    cgroup: str,
    pid_namespace: str,
) -> dict[str, Any]:
    """`pid_namespace` is the file of one to join."""
    security, abilities = config.security, sandbox.node.abilities
    capabilities = privileges.capabilities(security, abilities.capabilities)
    devices, rules = privileges.devices(config.devices, privileged=security.privileged)
    linux = placement(sandbox, cgroup, pid_namespace, rules) | {"devices": devices}
    # Mounts pass through the root only as far as it lets them.
    wanted = {mount.propagation for mount in config.mounts}
    if way := next((way for way in ("Bidirectional", "HostToContainer") if way in wanted), None):
        linux["rootfsPropagation"] = _PROPAGATION[way]
    if not security.privileged and not security.unmasked_proc:
        linux |= {"maskedPaths": MASKED_PATHS, "readonlyPaths": READ_ONLY_PATHS}
    if seccomp := seccomp_profile(security, capabilities):
        linux["seccomp"] = seccomp
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": security.read_only_root},
        "process": process_spec(config, image, sandbox.hostname, user, capabilities)
        | {"oomScoreAdj": max(config.resources.oom_score_adj, abilities.lowest_oom_score_adj)},
        "mounts": _mounts(config, sandbox),
        "linux": linux,
        "annotations": {_STDIN: "once" if config.stdin_once else "open"} if config.stdin else {},
    }
