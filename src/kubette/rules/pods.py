"""What a pod's status says about it."""

from kubette.api.conditions import condition_of, is_true
from kubette.api.objects import Object, dig, is_terminating
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant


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


def ready_since(pod: Object) -> Instant | None:
    """None while it is not ready. A pod is available once it has been ready for minReadySeconds."""
    ready = condition_of(pod, "Ready")
    if not ready or ready.get("status") != "True":
        return None
    return parse_time(since) if (since := ready.get("lastTransitionTime")) else 0.0
