"""Gives containers their namespace's default resources, and keeps pods and claims within its LimitRanges."""

from collections.abc import Iterator

from kubette.admission.plugin import Plugin, Server, refusal
from kubette.api.ids import LIMIT_RANGES, PERSISTENT_VOLUME_CLAIMS, PODS
from kubette.api.objects import Object, dig, is_terminating, put
from kubette.control.reconciler import Context
from kubette.registry.resource import Write
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import Amounts, amounts_of, limits_of, pod_limits, pod_requests, requests_of

_ANNOTATION = "kubernetes.io/limit-ranger"


class LimitRanger(Plugin):
    name = "LimitRanger"
    resources = (PODS, PERSISTENT_VOLUME_CLAIMS)

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._limit_ranges = self.informers[LIMIT_RANGES]

    async def mutate(self, write: Write) -> None:
        for items in self._ranges(write) if write.resource.id == PODS else ():
            if changes := list(_fill_defaults(write.obj["spec"], items)):
                note = f"LimitRanger plugin set: {'; '.join(changes)}"
                write.obj["metadata"].setdefault("annotations", {})[_ANNOTATION] = note

    async def validate(self, write: Write) -> None:
        check = _pod_faults if write.resource.id == PODS else _claim_faults
        for items in self._ranges(write):
            if faults := list(dict.fromkeys(fault for item in items for fault in check(write.obj, item))):
                raise refusal(write, faults[0] if len(faults) == 1 else f"[{', '.join(faults)}]")

    def _ranges(self, write: Write) -> list[list[Object]]:
        """The items of each LimitRange that applies to this write."""
        resizing = "resize" if write.resource.id == PODS else ""
        if (write.operation, write.request.subresource) not in (("CREATE", ""), ("UPDATE", resizing)):
            return []
        if write.old and is_terminating(write.old):
            return []
        ranges = self._limit_ranges.in_namespace(write.request.namespace)
        return [dig(each, "spec", "limits", default=[]) for each in ranges]


def _fill_defaults(spec: Object, items: list[Object]) -> Iterator[str]:
    """Yields what it sets, in words."""
    defaults: dict[str, Object] = {"request": {}, "limit": {}}
    for item in items:
        if item["type"] == "Container":
            defaults["request"] |= item.get("defaultRequest", {})
            defaults["limit"] |= item.get("default", {})
    for kind, title in (("containers", "container"), ("initContainers", "init container")):
        for container in spec.get(kind) or ():
            for side, amounts in defaults.items():
                stated = container["resources"].get(f"{side}s", {})
                put(container["resources"], f"{side}s", amounts | stated)
                if unstated := sorted(amounts.keys() - stated.keys()):
                    yield f"{', '.join(unstated)} {side} for {title} {container['name']}"


def _pod_faults(pod: Object, item: Object) -> Iterator[str]:
    if item["type"] == "Container":
        for container in lasting_containers(pod["spec"]):
            yield from _faults(item, requests_of(container), limits_of(container))
    elif item["type"] == "Pod":
        without_overhead = {"spec": pod["spec"] | {"overhead": None}}
        yield from _faults(item, pod_requests(without_overhead), pod_limits(without_overhead))


def _claim_faults(claim: Object, item: Object) -> Iterator[str]:
    if item["type"] == "PersistentVolumeClaim":
        requests = requests_of(claim["spec"])
        yield from _outside(item, "min", {"request": requests})
        yield from _outside(item, "max", {"request": requests})


def _faults(item: Object, requests: Amounts, limits: Amounts) -> Iterator[str]:
    yield from _outside(item, "min", {"request": requests, "limit": limits})
    yield from _outside(item, "max", {"limit": limits, "request": requests})
    for name, most in amounts_of(item.get("maxLimitRequestRatio")).items():
        rule = f"{name} max limit to request ratio per {item['type']} is {most}"
        request, limit = requests.get(name), limits.get(name)
        if not request or not limit:
            side = "limit" if request else "request"
            yield f"{rule}, but no {side} is specified or {side} is 0"
        elif limit.millis * 1000 > most.millis * request.millis:
            yield f"{rule}, but provided ratio is {limit.millis / request.millis:f}"


def _outside(item: Object, bound: str, sides: dict[str, Amounts]) -> Iterator[str]:
    """Where amounts are past the item's `min` or `max`. The first of the sides has to state each one."""
    for name, edge in amounts_of(item.get(bound)).items():
        rule = f"{bound}imum {name} usage per {item['type']} is {edge}"
        stated = {side: amounts[name] for side, amounts in sides.items() if name in amounts}
        past = [side for side, amount in stated.items() if (amount < edge if bound == "min" else amount > edge)]
        if (needed := next(iter(sides))) not in stated:
            yield f"{rule}.  No {needed} is specified"
        elif past:
            yield f"{rule}, but {past[0]} is {stated[past[0]]}"
