"""The resources that a pod's containers were granted, which during a resize are not those of its spec."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

from kubette.api.objects import Object, dig
from kubette.api.quantity import Quantity
from kubette.node.admission import Claim, claim_of
from kubette.node.lifecycle import Waiting, container_statuses
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import amounts_of

Allocation: TypeAlias = Mapping[str, Object]
"""The `resources` of each container, by name."""


def wanted_by(pod: Object) -> Allocation:
    return {container["name"]: container.get("resources") or {} for container in lasting_containers(pod["spec"])}


def reported_by(pod: Object) -> Allocation:
    """What an earlier run of the agent granted. A container that it never started gets what it wants."""
    reported = {entry["name"]: entry.get("resources") for entry in container_statuses(pod.get("status") or {})}
    return {name: wanted if (had := reported.get(name)) is None else had for name, wanted in wanted_by(pod).items()}


def as_allocated(pod: Object, allocation: Allocation) -> Object:
    if allocation == wanted_by(pod):
        return pod
    lists = {
        field: [container | {"resources": allocation[container["name"]]} for container in pod["spec"][field]]
        for field in ("initContainers", "containers")
        if field in pod["spec"]
    }
    return pod | {"spec": pod["spec"] | lists}


def resize_refusal(pod: Object, node: Object, held: Claim | None, others: Collection[Claim]) -> Waiting | None:
    """Infeasible if the node could never give what the pod now asks for, and Deferred while others hold it."""
    allocatable, amounts = amounts_of(dig(node, "status", "allocatable")), claim_of(pod).amounts
    memory, cpu = (allocatable.get(resource, Quantity()) for resource in ("memory", "cpu"))
    growing = [
        (resource, wanted, capacity)
        for resource, capacity in (("memory", memory.units), ("cpu", cpu.millis))
        if (wanted := amounts.get(resource, 0)) > (held.amounts.get(resource, 0) if held else 0)
    ]
    for resource, wanted, capacity in growing:
        if wanted > capacity:
            figures = f"requested: {wanted}, capacity: {capacity}"
            return Waiting("Infeasible", f"Node didn't have enough capacity: {resource}, {figures}")
    for resource, wanted, capacity in growing:
        if (used := sum(other.amounts.get(resource, 0) for other in others)) + wanted > capacity:
            figures = f"requested: {wanted}, used: {used}, capacity: {capacity}"
            return Waiting("Deferred", f"Node didn't have enough resource: {resource}, {figures}")
    return None
