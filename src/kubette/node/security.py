"""From a pod's security contexts, and its node's defaults, to how the runtime confines a container."""

from pathlib import Path
from typing import NamedTuple

from kubette.api.objects import Object, dig
from kubette.node.pod_status import described
from kubette.node.references import ConfigError
from kubette.node.runtime import ImageStatus, Mount, Security
from kubette.node.windows.pods import container_options


class NodeTraits(NamedTuple):
    memory_bytes: int = 0
    seccomp_default: bool = False
    directory: Path = Path()
    """Localhost profiles are in its `seccomp`."""
    recursive_read_only: bool = False


def security_context(pod: Object, container: Object) -> Object:
    """The container's settings over the pod's."""
    return {**(pod["spec"].get("securityContext") or {}), **(container.get("securityContext") or {})}


def require_non_root(pod: Object, container: Object, image: ImageStatus) -> None:
    context = security_context(pod, container)
    if not context.get("runAsNonRoot"):
        return
    where = f'(pod: "{described(pod)}", container: {container["name"]})'
    user = str(context.get("runAsUser", image.user.partition(":")[0] or 0))
    if not user.isdecimal():
        why = f"image has non-numeric user ({user}), cannot verify user is non-root"
        raise ConfigError(f"container has runAsNonRoot and {why} {where}")
    if int(user) == 0 and "runAsUser" in context:
        raise ConfigError(f"container's runAsUser breaks non-root policy {where}")
    if int(user) == 0:
        raise ConfigError(f"container has runAsNonRoot and image will run as root {where}")


def security_of(pod: Object, container: Object, node: NodeTraits) -> Security:
    context = security_context(pod, container)
    profile = context.get("seccompProfile") or {"type": "RuntimeDefault" if node.seccomp_default else "Unconfined"}
    file = profile.get("localhostProfile")
    owning_group = [context["fsGroup"]] if "fsGroup" in context else []
    return Security(
        user=context.get("runAsUser"),
        group=context.get("runAsGroup"),
        supplemental_groups=[*owning_group, *context.get("supplementalGroups", ())],
        add_capabilities=dig(context, "capabilities", "add", default=()),
        drop_capabilities=dig(context, "capabilities", "drop", default=()),
        read_only_root=bool(context.get("readOnlyRootFilesystem")),
        privileged=bool(context.get("privileged")),
        no_new_privileges=context.get("allowPrivilegeEscalation") is False,
        seccomp=profile["type"],
        seccomp_file=str(node.directory.absolute() / "seccomp" / file) if file else "",
        strict_groups=context.get("supplementalGroupsPolicy") == "Strict",
        unmasked_proc=context.get("procMount") == "Unmasked",
        windows=container_options(pod, container),
    )


def with_options(mount: Mount, container: Object, node: NodeTraits) -> Mount:
    """Add how far the mount is read-only, and which way mounts below it pass."""
    uses = container.get("volumeMounts") or ()
    use: Object = next((each for each in uses if each["mountPath"] == mount.container_path), {})
    mode = use.get("recursiveReadOnly")
    recursive = mode == "Enabled" or (mode == "IfPossible" and node.recursive_read_only)
    return mount._replace(propagation=use.get("mountPropagation", "None"), recursive_read_only=recursive)
