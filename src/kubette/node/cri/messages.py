"""Between the agent's terms and CRI's, as far as all operating systems agree. There is no I/O here."""

from collections.abc import Sequence
from pathlib import Path

from kubette.node.cri.link import About
from kubette.node.runtime import (
    ContainerConfig,
    ContainerState,
    ContainerStatus,
    ContainerUser,
    ImageStatus,
    Mount,
    RuntimeFailure,
    SandboxConfig,
)
from kubette.rpc.messages import Message

OWNER_LABEL = "dev.kubette.node"
"""Others may use the runtime too. A node touches only what has this label, with its own value."""
UID_LABEL = "io.kubernetes.pod.uid"
TTY_LABEL = "dev.kubette.tty"
"""An attach has to say whether the container has a terminal, which no status tells."""
NANOS = 10**9

_PROPAGATION = {"None": "PRIVATE", "HostToContainer": "HOST_TO_CONTAINER", "Bidirectional": "BIDIRECTIONAL"}
_STATES: dict[str, ContainerState] = {"CONTAINER_CREATED": "created", "CONTAINER_EXITED": "exited"}


def _labels(pod: SandboxConfig, owner: str) -> dict[str, str]:
    """crictl and log collectors know a pod by upstream's."""
    named = {"io.kubernetes.pod.name": pod.name, "io.kubernetes.pod.namespace": pod.namespace}
    return {**named, UID_LABEL: pod.uid, OWNER_LABEL: owner}


def log_path(container: str, attempt: int) -> str:
    return f"{container}/{attempt}.log"


def sandbox_message(pod: SandboxConfig, owner: str, logs: Path) -> Message:
    if not pod.host_users:
        raise RuntimeFailure("cannot enforce hostUsers: false: a CRI node gives pods no user namespaces")
    return {
        "metadata": {"name": pod.name, "uid": pod.uid, "namespace": pod.namespace, "attempt": pod.attempt},
        "hostname": "" if pod.host_network else pod.hostname or pod.name,
        "log_directory": str(logs),
        "dns_config": pod.dns._asdict(),
        "port_mappings": [port._asdict() for port in pod.ports],
        "labels": {**pod.labels, **_labels(pod, owner)},
        "annotations": pod.annotations,
    }


def container_message(config: ContainerConfig, pod: SandboxConfig, owner: str, image: ImageStatus) -> Message:
    # The first runtimes with CDI read only an annotation.
    cdi = {"cdi.k8s.io/kubette": ",".join(config.cdi_devices)} if config.cdi_devices else {}
    return {
        "metadata": {"name": config.name, "attempt": config.attempt},
        "image": {"image": image.id, "user_specified_image": config.image},
        "command": config.command,
        "args": config.args,
        "working_dir": config.working_dir,
        "envs": [{"key": name, "value": value} for name, value in config.env.items()],
        "devices": [device._asdict() for device in config.devices],
        "labels": {**_labels(pod, owner), "io.kubernetes.container.name": config.name, TTY_LABEL: str(config.tty)},
        "CDI_devices": [{"name": name} for name in config.cdi_devices],
        "annotations": {**config.annotations, **cdi},
        "log_path": log_path(config.name, config.attempt),
        "stdin": config.stdin,
        "stdin_once": config.stdin_once,
        "tty": config.tty,
    }


def mount_messages(mounts: Sequence[Mount]) -> list[Message]:
    return [
        {
            "container_path": mount.container_path,
            "host_path": mount.host_path,
            "readonly": mount.read_only,
            "propagation": f"PROPAGATION_{_PROPAGATION[mount.propagation]}",
            "recursive_read_only": mount.recursive_read_only,
        }
        for mount in mounts
    ]


def require_features(config: ContainerConfig, pod: SandboxConfig, runtime: About) -> None:
    """A runtime passes over the fields that it does not know, and the container would not be what was asked for."""
    recursive = runtime.handlers.get(pod.runtime_handler, {}).get("recursiveReadOnlyMounts")
    cdi = bool(config.cdi_devices) or any(key.startswith("cdi.k8s.io/") for key in config.annotations)
    lacking = {
        "CDI devices": cdi and not runtime.has_cdi,
        "supplementalGroupsPolicy: Strict": config.security.strict_groups and not runtime.strict_groups,
        "recursiveReadOnly": any(mount.recursive_read_only for mount in config.mounts) and not recursive,
    }
    if setting := next((name for name, lacks in lacking.items() if lacks), None):
        raise RuntimeFailure(f"cannot enforce {setting}: {runtime.name} {runtime.version} lacks the feature")


def has_terminal(container: Message) -> bool | None:
    """None for one that was made without the label."""
    return {"True": True, "False": False}.get(container["labels"].get(TTY_LABEL))


def state_of(container: Message) -> ContainerState:
    """One whose state the runtime does not know may still run."""
    return _STATES.get(container["state"], "running")


def container_status(status: Message, sandbox_id: str) -> ContainerStatus:
    user = (status["user"] or {}).get("linux")
    return ContainerStatus(
        id=status["id"],
        sandbox_id=sandbox_id,
        name=status["metadata"]["name"],
        attempt=status["metadata"]["attempt"],
        image=(status["image"] or {}).get("image", ""),
        image_id=status["image_ref"],
        state=state_of(status),
        created_at=status["created_at"] / NANOS,
        started_at=status["started_at"] / NANOS or None,
        finished_at=status["finished_at"] / NANOS or None,
        exit_code=status["exit_code"],
        reason=status["reason"],
        message=status["message"],
        annotations=status["annotations"],
        user=ContainerUser(user["uid"], user["gid"], user["supplemental_groups"]) if user else None,
    )


def addresses_of(sandbox: Message) -> list[str]:
    network = sandbox["network"] or {"ip": "", "additional_ips": ()}
    return [ip for each in (network, *network["additional_ips"]) if (ip := each["ip"])]


def image_status(image: Message) -> ImageStatus:
    """An image that was imported has no digest of a registry, and could not be pulled again."""
    return ImageStatus(
        id=image["id"],
        repo_digests=image["repo_digests"],
        size=image["size"],
        user=str(image["uid"]["value"]) if image["uid"] else image["username"],
        names=image["repo_tags"],
        pinned=image["pinned"] or not image["repo_digests"],
    )


def figure(usage: Message | None, name: str) -> int:
    return int(usage[name]["value"]) if usage and usage[name] else 0
