"""Whether a node takes a pod that was bound to it, perhaps without a scheduler."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, annotations_of, dig, labels_of, name_of
from kubette.api.quantity import Quantity, parse_quantity
from kubette.node.lifecycle import Waiting
from kubette.node.sysctls import is_allowed
from kubette.rules.affinity import may_run_on
from kubette.rules.ports import HostPort, clash, host_ports
from kubette.rules.qos import qos_class
from kubette.rules.resources import pod_requests
from kubette.rules.taints import taints_of, untolerated

_CRITICAL_PRIORITY = 2_000_000_000


class Claim(NamedTuple):
    """What a pod takes of its node."""

    amounts: dict[str, int]
    ports: tuple[HostPort, ...]


def priority_of(pod: Object) -> int:
    return int(pod["spec"].get("priority") or 0)


def is_critical(pod: Object) -> bool:
    """A static pod, or one of a system priority class. It is never evicted."""
    is_static = annotations_of(pod).get("kubernetes.io/config.source", "api") != "api"
    return is_static or priority_of(pod) >= _CRITICAL_PRIORITY


def _number(resource: str, amount: Quantity) -> int:
    return amount.millis if resource == "cpu" else amount.units


def claim_of(pod: Object) -> Claim:
    amounts = {resource: _number(resource, amount) for resource, amount in pod_requests(pod).items() if amount}
    return Claim({"pods": 1} | amounts, host_ports(pod["spec"]))


def refusal(
    pod: Object, claim: Claim, node: Object, others: Collection[Claim], unsafe_sysctls: Sequence[str] = ()
) -> Waiting | None:
    spec, labels = pod["spec"], labels_of(node)
    for sysctl in dig(spec, "securityContext", "sysctls", default=()):
        if not is_allowed(sysctl["name"], unsafe_sysctls):
            return Waiting("SysctlForbidden", f'forbidden sysctl: "{sysctl["name"]}" not allowlisted')
    # The Node's label may have been changed by hand.
    system = dig(node, "status", "nodeInfo", "operatingSystem") or labels.get("kubernetes.io/os")
    if labels_of(pod).get("kubernetes.io/os", system) != system:
        message = "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label"
        return Waiting("PodOSSelectorNodeLabelDoesNotMatch", message)
    if dig(spec, "os", "name", default=system) != system:
        return Waiting("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
    if lacking := shortfall(claim, node, others):
        return lacking
    if not may_run_on(spec, name_of(node), labels):
        return _unmet("NodeAffinity", "node(s) didn't match Pod's node affinity/selector")
    if any(clash(port, taken) for port in claim.ports for other in others for taken in other.ports):
        return _unmet("NodePorts", "node(s) didn't have free ports for the requested pod ports")
    if untolerated(taints_of(node, "NoExecute"), spec.get("tolerations") or ()):
        return _unmet("TaintToleration", "node(s) had taints that the pod didn't tolerate")
    return None


def shortfall(claim: Claim, node: Object, others: Collection[Claim]) -> Waiting | None:
    allocatable = dig(node, "status", "allocatable", default={})
    for resource, wanted in claim.amounts.items():
        capacity = _number(resource, parse_quantity(allocatable.get(resource, "0")))
        if (used := sum(other.amounts.get(resource, 0) for other in others)) + wanted > capacity:
            figures = f"requested: {wanted}, used: {used}, capacity: {capacity}"
            return Waiting(f"OutOf{resource}", f"Node didn't have enough resource: {resource}, {figures}")
    return None


def refusal_under_pressure(pod: Object, pressures: Sequence[str]) -> Waiting | None:
    """A shortage of memory alone bars only the pods that ask for nothing and do not tolerate it."""
    if list(pressures) == ["MemoryPressure"]:
        taint = {"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}
        if qos_class(pod) != "BestEffort" or not untolerated([taint], pod["spec"].get("tolerations") or ()):
            return None
    return Waiting("Evicted", f"The node had condition: [{' '.join(pressures)}]. ") if pressures else None


def _unmet(predicate: str, why: str) -> Waiting:
    return Waiting(predicate, f"Predicate {predicate} failed: {why}")
