"""From requests and limits to what the cgroups of a pod and its containers are given."""

from kubette.api.objects import Object, dig
from kubette.api.quantity import Quantity, parse_quantity
from kubette.node.runtime import Resources
from kubette.rules.containers import is_sidecar, lasting_containers
from kubette.rules.qos import qos_class
from kubette.rules.resources import (
    Amounts,
    is_huge_pages,
    is_pod_level,
    limits_of,
    pod_limits,
    pod_requests,
    requests_of,
)

_NONE = Quantity()
_PROTECTED, _FIRST_TO_GO = -997, 1000


def huge_page_size(resource: str) -> int:
    return parse_quantity(resource.removeprefix("hugepages-")).units


def _resources(requests: Amounts, limits: Amounts) -> Resources:
    return Resources(
        cpu_request_millis=requests.get("cpu", _NONE).millis,
        cpu_limit_millis=limits.get("cpu", _NONE).millis,
        memory_limit_bytes=limits.get("memory", _NONE).units,
        hugepage_limits={huge_page_size(name): amount.units for name, amount in limits.items() if is_huge_pages(name)},
    )


def pod_resources(pod: Object) -> Resources:
    """Overhead included. A pod has a limit if it states one, or if each of its containers does."""
    spec, limits = pod["spec"], pod_limits(pod)
    for name in ("cpu", "memory"):
        if not limits_of(spec).get(name) and not all(limits_of(each).get(name) for each in lasting_containers(spec)):
            limits.pop(name, None)
    return _resources(pod_requests(pod), limits)


def container_resources(pod: Object, container: Object, node_memory: int = 0) -> Resources:
    """Where it has no limit of its own, a container has the pod's. `node_memory` matters only as it starts."""
    shared = {name: amount for name, amount in limits_of(pod["spec"]).items() if is_pod_level(name)}
    limits = shared | {name: amount for name, amount in limits_of(container).items() if amount}
    resources = _resources(limits | requests_of(container), limits)
    return resources._replace(oom_score_adj=_oom_score_adj(pod, container, node_memory))


def _oom_score_adj(pod: Object, container: Object, node_memory: int) -> int:
    """The more of the node's memory a container has asked for, the later the kernel picks it."""
    spec, qos = pod["spec"], qos_class(pod)
    if qos == "Guaranteed" or dig(spec, "priorityClassName") == "system-node-critical":
        return _PROTECTED
    if qos == "BestEffort" or not node_memory:
        return _FIRST_TO_GO

    def asked(holder: Object) -> int:
        return requests_of(holder).get("memory", _NONE).units

    memory, members = asked(container), list(lasting_containers(spec))
    if is_sidecar(container):  # It must not go before the containers that it serves.
        memory = max(memory, min(map(asked, spec["containers"])))
    memory += max(0, asked(spec) - sum(map(asked, members))) // len(members)
    return min(max(_FIRST_TO_GO - _FIRST_TO_GO * memory // node_memory, _FIRST_TO_GO + _PROTECTED), _FIRST_TO_GO - 1)
