"""Whether a pod has written more than its limits allow."""

from collections.abc import Mapping

from kubette.api.objects import Object
from kubette.api.quantity import parse_quantity
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import limits_of, pod_limits

_STORAGE = "ephemeral-storage"


def empty_dirs(pod: Object) -> dict[str, Object]:
    return {each["name"]: each["emptyDir"] for each in pod["spec"].get("volumes") or () if "emptyDir" in each}


def has_storage_limits(pod: Object) -> bool:
    return _STORAGE in pod_limits(pod) or any("sizeLimit" in source for source in empty_dirs(pod).values())


def storage_complaint(pod: Object, scratch: Mapping[str, int], written: Mapping[str, int]) -> str | None:
    """Given the bytes in each emptyDir, and those in each container's own files and log."""
    total = sum(written.values())
    for name, source in empty_dirs(pod).items():
        used, size = scratch.get(name, 0), parse_quantity(source.get("sizeLimit", "0"))
        if size and used > size.units:
            return f'Usage of EmptyDir volume "{name}" exceeds the limit "{size}". '
        total += 0 if source.get("medium") else used
    if (limit := pod_limits(pod).get(_STORAGE)) and total > limit.units:
        return f"Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
    for container in lasting_containers(pod["spec"]):
        if (limit := limits_of(container).get(_STORAGE)) and written.get(container["name"], 0) > limit.units:
            return f'Container {container["name"]} exceeded its local ephemeral storage limit "{limit}". '
    return None
