"""What the containers of a pod are to have for themselves."""

from collections.abc import Callable

from kubette.api.objects import Object
from kubette.api.quantity import Quantity
from kubette.node.resources import huge_page_size
from kubette.rules.containers import is_sidecar
from kubette.rules.qos import qos_class
from kubette.rules.resources import Amounts, is_huge_pages, peak, requests_of


def pages_name(size: int) -> str:
    return f"hugepages-{Quantity.of(size, 'binary')}"


def is_eligible(pod: Object) -> bool:
    """As upstream, a pod that states resources for itself as a whole gets nothing of its own."""
    return not any((pod["spec"].get("resources") or {}).values()) and qos_class(pod) == "Guaranteed"


def passing_containers(pod: Object) -> set[str]:
    """The init containers that end before the next container starts, which can then have what they had."""
    return {each["name"] for each in pod["spec"].get("initContainers", ()) if not is_sidecar(each)}


def cpus_needed(pod: Object, container: Object | None) -> int:
    def whole(each: Object) -> Amounts:
        amount = requests_of(each).get("cpu", Quantity())
        return {} if amount.millis % 1000 else {"cpu": amount}

    return _needed(pod, container, whole).get("cpu", 0)


def memory_needed(pod: Object, container: Object | None) -> dict[str, int]:
    """The bytes of memory, and of each size of huge page."""

    def sizes(each: Object) -> Amounts:
        return {
            name if name == "memory" else pages_name(huge_page_size(name)): amount
            for name, amount in requests_of(each).items()
            if name == "memory" or is_huge_pages(name)
        }

    return _needed(pod, container, sizes)


def _needed(pod: Object, container: Object | None, need: Callable[[Object], Amounts]) -> dict[str, int]:
    if not is_eligible(pod):
        return {}
    amounts = need(container) if container else peak(pod["spec"], need)
    return {name: amount.units for name, amount in amounts.items() if amount}
