"""The features that a node declares in its status, and which of them a pod needs."""

from collections.abc import Iterable

from kubette.api.objects import Object, dig
from kubette.rules.containers import all_containers, lasting_containers
from kubette.rules.resources import requests_of

GUARANTEED_CPU_RESIZE = "GuaranteedQoSPodCPUResize"
RESTART_RULES = "ContainerRestartRules"
RECURSIVE_READ_ONLY = "RecursiveReadOnlyMounts"
STRICT_GROUPS = "SupplementalGroupsPolicy"
USER_NAMESPACES = "UserNamespacesSupport"


def needed_to_run(spec: Object) -> set[str]:
    containers = all_containers(spec)
    mounts = (mount for container in containers for mount in container.get("volumeMounts") or ())
    needs = {
        RESTART_RULES: any(container.get("restartPolicyRules") for container in containers),
        RECURSIVE_READ_ONLY: any(mount.get("recursiveReadOnly") == "Enabled" for mount in mounts),
        STRICT_GROUPS: dig(spec, "securityContext", "supplementalGroupsPolicy") == "Strict",
        USER_NAMESPACES: spec.get("hostUsers") is False,
    }
    return {feature for feature, needed in needs.items() if needed}


def needed_to_update(old: Object, new: Object) -> set[str]:
    def cpus(pod: Object) -> list[object]:
        return [requests_of(container).get("cpu") for container in lasting_containers(pod["spec"])]

    resizes = dig(old, "status", "qosClass") == "Guaranteed" and cpus(old) != cpus(new)
    added = needed_to_run(new["spec"]) - needed_to_run(old["spec"])
    return added | {GUARANTEED_CPU_RESIZE} if resizes else added


def declared_by(node: Object) -> frozenset[str]:
    return frozenset(dig(node, "status", "declaredFeatures", default=()))


def lacking(needed: Iterable[str], node: Object) -> str:
    """As a message lists them. Empty if the node has them all."""
    return ", ".join(sorted(set(needed) - declared_by(node)))
