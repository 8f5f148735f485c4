"""What a pod's status says about it."""

from kubette.api.conditions import is_true
from kubette.api.objects import Object, dig, is_terminating


def node_name_of(pod: Object) -> str:
    name: str = dig(pod, "spec", "nodeName", default="")
    return name


def by_node(pod: Object) -> tuple[str]:
    """For `Cache.index`: finds pods by the name of their node."""
    return (node_name_of(pod),)


def is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_active(pod: Object) -> bool:
    return not is_finished(pod) and not is_terminating(pod)


def is_ready(pod: Object) -> bool:
    return is_true(pod, "Ready")
