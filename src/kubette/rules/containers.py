"""The containers of a pod's spec."""

from kubette.api.objects import Object

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")


def all_containers(spec: Object) -> list[Object]:
    return [container for name in CONTAINER_LISTS for container in spec.get(name) or ()]


def lasting_containers(spec: Object) -> list[Object]:
    """Those that the pod was made with: all but the ephemeral ones."""
    return [*spec.get("initContainers", ()), *(spec.get("containers") or ())]


def main_and_sidecars(spec: Object) -> list[Object]:
    """Those that run side by side once the pod has started, in the order of their start."""
    return [*filter(is_sidecar, spec.get("initContainers") or ()), *spec["containers"]]


def is_sidecar(init_container: Object) -> bool:
    """Whether it goes on running beside the main containers."""
    return init_container.get("restartPolicy") == "Always"
