"""The names of compute resources, and how much of each a pod asks for."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from kubette.api.conditions import condition_of
from kubette.api.names import qualified_name
from kubette.api.objects import Object, dig
from kubette.api.quantity import Quantity, parse_quantity
from kubette.rules.containers import is_sidecar

Amounts: TypeAlias = dict[str, Quantity]


def is_huge_pages(name: str) -> bool:
    return name.startswith("hugepages-")


def is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def is_extended(name: str) -> bool:
    """Whether a vendor defines it, as `example.com/gpu`. A quota must be able to name it too."""
    return not is_native(name) and not name.startswith("requests.") and not qualified_name(f"requests.{name}")


def is_container_resource(name: str) -> bool:
    """Whether it is one of those without a prefix that a container may ask for."""
    return name in ("cpu", "memory", "ephemeral-storage") or is_huge_pages(name)


def is_pod_level(name: str) -> bool:
    """Whether a pod may ask for it as a whole, in `spec.resources`."""
    return name in ("cpu", "memory") or is_huge_pages(name)


def may_overcommit(name: str) -> bool:
    return is_native(name) and not is_huge_pages(name)


def amounts_of(resource_list: Mapping[str, str] | None) -> Amounts:
    return {name: parse_quantity(text) for name, text in (resource_list or {}).items()}


def resource_list(amounts: Amounts) -> dict[str, str]:
    """The wire shape of these amounts."""
    return {name: str(amount) for name, amount in amounts.items()}


def _on_top(base: Amounts, more: Amounts) -> Amounts:
    """The sums for the names in `more` alone."""
    return {name: base[name] + amount if name in base else amount for name, amount in more.items()}


def added(first: Amounts, second: Amounts) -> Amounts:
    return first | _on_top(first, second)


def greatest(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: amount for name, amount in second.items() if name not in first or amount > first[name]}


def peak(spec: Object, need: Callable[[Object], Amounts]) -> Amounts:
    """The most that the containers need at one time, as init containers run in turn and sidecars stay."""
    running: Amounts = {}
    starting: Amounts = {}
    for container in spec.get("initContainers", ()):
        together = _on_top(running, need(container))
        starting |= {name: max(starting.get(name, amount), amount) for name, amount in together.items()}
        if is_sidecar(container):
            running |= together
    for container in spec.get("containers") or ():
        running |= _on_top(running, need(container))
    return greatest(running, starting)


def requests_of(holder: Object) -> Amounts:
    """Of a container, a container's status, or a pod's spec."""
    return amounts_of(dig(holder, "resources", "requests"))


def limits_of(holder: Object) -> Amounts:
    return amounts_of(dig(holder, "resources", "limits"))


def pod_requests(pod: Object, *, with_status: bool = False, unstated: Amounts | None = None) -> Amounts:
    """What a pod takes from its node, overhead included.

    `with_status` also counts what a container still holds while it is resized.
    `unstated` is what a container counts for where it requests nothing.
    """
    spec, need = pod["spec"], _need(pod, requests_of, with_status)
    total = peak(spec, (lambda container: unstated | need(container)) if unstated else need)
    total |= {name: amount for name, amount in requests_of(spec).items() if is_pod_level(name)}
    return added(total, amounts_of(spec.get("overhead")))


def pod_limits(pod: Object, *, with_status: bool = False) -> Amounts:
    spec = pod["spec"]
    total = peak(spec, _need(pod, limits_of, with_status))
    total |= {name: amount for name, amount in limits_of(spec).items() if is_pod_level(name)}
    # Overhead does not put a limit on what has none.
    return added(total, {name: extra for name, extra in amounts_of(spec.get("overhead")).items() if total.get(name)})


def _need(pod: Object, read: Callable[[Object], Amounts], with_status: bool) -> Callable[[Object], Amounts]:
    if not with_status:
        return read
    statuses = {
        status["name"]: status
        for name in ("containerStatuses", "initContainerStatuses")
        for status in dig(pod, "status", name, default=())
        if "resources" in status
    }
    infeasible = (condition_of(pod, "PodResizePending") or {}).get("reason") == "Infeasible"

    def need(container: Object) -> Amounts:
        if not (status := statuses.get(container["name"])):
            return read(container)
        held = greatest(read(status), amounts_of(status.get("allocatedResources")) if read is requests_of else {})
        return held if infeasible else greatest(read(container), held)

    return need
