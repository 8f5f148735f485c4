"""Which pods have to go when a node runs short, and what they are told."""

from collections.abc import Callable, Sequence

from kubette.api.quantity import Quantity
from kubette.node.admission import is_critical, priority_of
from kubette.node.health.meter import PodSample
from kubette.node.health.thresholds import Observation, Threshold, level
from kubette.rules.resources import pod_requests, requests_of

_USE: dict[str, Callable[[PodSample], int]] = {
    "memory": lambda pod: pod.memory_bytes,
    "ephemeral-storage": lambda pod: pod.disk_bytes,
    "pids": lambda pod: pod.processes,
    "inodes": lambda _: 0,
}


def next_victim(resource: str, pods: Sequence[PodSample]) -> PodSample | None:
    """Pods that use more than they asked for go first, then those of low priority, then the greediest."""

    def rank(each: PodSample) -> tuple[bool, int, int]:
        excess = _USE[resource](each) - pod_requests(each.worker.pod).get(resource, Quantity()).units
        return resource != "pids" and excess <= 0, priority_of(each.worker.pod), -excess

    return min((each for each in pods if not is_critical(each.worker.pod)), key=rank, default=None)


def eviction_message(threshold: Threshold, observed: Observation, pod: PodSample) -> str:
    resource = threshold.resource
    in_bytes = resource in ("memory", "ephemeral-storage")
    least = level(threshold.least, observed.capacity) if threshold.least.endswith("%") else threshold.least
    available = Quantity.of(observed.available, "binary" if in_bytes else "decimal")
    message = f"The node was low on resource: {resource}. Threshold quantity: {least}, available: {available}. "
    specs = {slot.name: slot.spec for slot in pod.worker.facts.slots}
    for each in pod.containers if in_bytes else ():
        used = each.stats.memory_working_set_bytes if resource == "memory" else each.disk_bytes
        if used > (request := requests_of(specs[each.run.name]).get(resource, Quantity())).units:
            message += f"Container {each.run.name} was using {Quantity.of(used, 'binary')}, request is {request}, "
            message += f"has larger consumption of {resource}. "
    return message
