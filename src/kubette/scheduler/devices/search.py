"""Finds devices on one node for all of a pod's claims together, by backtracking."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kubette.api.objects import Key, Object, dig, key_of, name_of, put
from kubette.control.cache import Cache
from kubette.rules.taints import untolerated
from kubette.scheduler.devices.inventory import Device, DeviceId, Pool
from kubette.scheduler.framework import SchedulingError, Unschedulable

_MOST_DEVICES = 32
_BARRING = ("NoSchedule", "NoExecute")


class GaveUp(Exception):
    """The search has taken back as many choices as it may."""


class Way(NamedTuple):
    """One way to satisfy a request: the request itself, or one of its alternatives."""

    claim: Key
    name: str
    """`request` or `request/alternative`."""
    wish: Object
    device_class: Object
    constraints: list[tuple[int, Object]]
    """Those of the claim that apply to it, each with its place in the claim."""

    @property
    def is_admin(self) -> bool:
        return bool(self.wish.get("adminAccess"))

    @property
    def wants_all(self) -> bool:
        return bool(self.wish["allocationMode"] == "All")

    def error(self, why: str) -> SchedulingError:
        return SchedulingError(f"claim {self.claim}, request {self.name}: {why}")


def _concerns(entry: Object, way_name: str) -> bool:
    """For a constraint or a configuration."""
    return not (names := entry.get("requests")) or way_name in names or way_name.partition("/")[0] in names


def requests_of(claim: Object, classes: Cache) -> list[list[Way]]:
    """For each request its ways, the preferred first."""
    constraints = list(enumerate(dig(claim, "spec", "devices", "constraints", default=())))

    def way(name: str, wish: Object) -> Way:
        if (device_class := classes.get(Key("", wish["deviceClassName"]))) is None:
            raise Unschedulable(f"request {name}: device class {wish['deviceClassName']} does not exist")
        found = Way(key_of(claim), name, wish, device_class, [each for each in constraints if _concerns(each[1], name)])
        if dig(wish, "capacity", "requests"):
            raise found.error("has capacity requests, which kubette does not support")
        return found

    requests = [
        [way(request["name"], request["exactly"])]
        if "exactly" in request
        else [way(f"{request['name']}/{each['name']}", each) for each in request["firstAvailable"]]
        for request in dig(claim, "spec", "devices", "requests", default=())
    ]
    if (least := sum(map(_least, requests))) > _MOST_DEVICES:
        why = f"number of requested devices {least} exceeds the claim limit of {_MOST_DEVICES}"
        raise SchedulingError(f"claim {key_of(claim)}: {why}")
    return requests


def _least(ways: Sequence[Way]) -> int:
    return min(int(way.wish.get("count", 1)) for way in ways)


def _selects(way: Way, device: Device) -> bool:
    class_name = name_of(way.device_class)
    for owner, holder in ((f"class {class_name}", way.device_class["spec"]), (f"claim {way.claim}", way.wish)):
        for index, selector in enumerate(holder.get("selectors", ())):
            if isinstance(verdict := device.verdict(selector["cel"]["expression"]), str):
                raise SchedulingError(f"{owner}: selector #{index}: CEL runtime error: {verdict}")
            if not verdict:
                return False
    return True


def _tolerates(way: Way, device: Device) -> bool:
    taints = [taint for taint in device.entry.get("taints", ()) if taint["effect"] in _BARRING]
    return not taints or not untolerated(taints, way.wish.get("tolerations", ()))


class Search:
    """The first solution in the order of requests, alternatives, pools and devices."""

    def __init__(self, pools: Sequence[Pool], in_use: Callable[[DeviceId], bool], patience: int) -> None:
        self._pools, self._in_use = pools, in_use
        self.patience = patience
        """How many more choices it may take back."""
        self.chosen: dict[Key, list[tuple[Way, Device]]] = {}
        self._takers: dict[DeviceId, list[Key]] = {}
        self._values: dict[tuple[Key, int], list[Object | None]] = {}
        self._candidates: dict[tuple[Key, str], list[Device]] = {}

    def solve(self, requests: Sequence[Sequence[Way]]) -> bool:
        """Raises GaveUp and SchedulingError."""
        if not self._may_suffice(requests):
            return False
        stack: list[Iterator[bool]] = []
        while len(stack) < len(requests):
            stack.append(self._satisfy(requests[len(stack)]))
            while not next(stack[-1], False):
                stack.pop()
                if not stack:
                    return False
        return True

    def _may_suffice(self, requests: Sequence[Sequence[Way]]) -> bool:
        """Counting settles at once most of the cases that would take longest to search."""
        plain = [ways[0] for ways in requests if len(ways) == 1 and not ways[0].is_admin]
        if any(len(self._candidates_for(way)) < _least([way]) for way in plain):
            return False
        offered = {device.id for way in plain for device in self._candidates_for(way)}
        return len(offered) >= sum(_least([way]) for way in plain)

    def _candidates_for(self, way: Way) -> list[Device]:
        if (known := self._candidates.get((way.claim, way.name))) is None:
            known = self._candidates[way.claim, way.name] = list(self._matching(way))
        return known

    def _matching(self, way: Way) -> Iterator[Device]:
        for pool in self._pools:
            if way.wants_all and (pool.duplicate or not pool.is_complete):
                state = "invalid" if pool.duplicate else "being updated"
                raise way.error(f"asks for all devices, but resource pool {pool.name} is currently {state}")
            for device in pool.devices:
                if (way.wants_all or self._is_open(way, device)) and _selects(way, device):
                    if pool.duplicate:
                        raise SchedulingError(f"pool {pool.name} is invalid: duplicate device name {pool.duplicate}")
                    yield device

    def _is_open(self, way: Way, device: Device) -> bool:
        return (way.is_admin or not self._in_use(device.id)) and _tolerates(way, device)

    def _satisfy(self, ways: Sequence[Way]) -> Iterator[bool]:
        """Yields with each choice of devices in force, and takes it back when asked for the next."""
        for way in ways:
            devices = self._candidates_for(way)
            count = len(devices) if way.wants_all else way.wish["count"]
            fits = 0 < count <= _MOST_DEVICES - len(self.chosen.get(way.claim, ()))
            if fits and (not way.wants_all or all(self._is_open(way, device) for device in devices)):
                yield from self._pick(way, devices, count)

    def _pick(self, way: Way, devices: Sequence[Device], count: int) -> Iterator[bool]:
        if not count:
            yield True
            return
        usable = [device for device in devices if self._fits(way, device)]
        for index in range(len(usable) - count + 1):
            self._take(way, usable[index])
            yield from self._pick(way, usable[index + 1 :], count - 1)
            self._take_back(way, usable[index])

    def _fits(self, way: Way, device: Device) -> bool:
        """With what has been chosen so far."""
        if (takers := self._takers.get(device.id)) and (not way.is_admin or way.claim in takers):
            return False
        for index, constraint in way.constraints:
            value, others = _constrained(device, constraint), self._values.get((way.claim, index))
            if value is None or (others and (value in others) != ("matchAttribute" in constraint)):
                return False
        return True

    def _take(self, way: Way, device: Device) -> None:
        self.chosen.setdefault(way.claim, []).append((way, device))
        self._takers.setdefault(device.id, []).append(way.claim)
        for index, constraint in way.constraints:
            self._values.setdefault((way.claim, index), []).append(_constrained(device, constraint))

    def _take_back(self, way: Way, device: Device) -> None:
        self.patience -= 1
        if self.patience < 0:
            raise GaveUp
        self.chosen[way.claim].pop()
        self._takers[device.id].pop()
        for index, _ in way.constraints:
            self._values[way.claim, index].pop()


def _constrained(device: Device, constraint: Object) -> Object | None:
    return device.attribute(constraint.get("matchAttribute") or constraint["distinctAttribute"])


def allocation_for(claim: Object, chosen: Sequence[tuple[Way, Device]]) -> Object:
    """What goes in the claim's status."""
    ways = {way.name: way for way, _ in chosen}
    classes = {name_of(way.device_class): way.device_class for way in ways.values()}
    from_classes = [
        {"source": "FromClass", "requests": [name for name in ways if ways[name].device_class == each], **config}
        for each in classes.values()
        for config in each["spec"].get("config", ())
    ]
    from_claim = [
        {"source": "FromClaim", **config}
        for config in dig(claim, "spec", "devices", "config", default=())
        if not config.get("requests") or any(_concerns(config, name) for name in ways)
    ]
    allocation: Object = {"devices": {}}
    put(allocation["devices"], "results", [_result(way, device) for way, device in chosen])
    put(allocation["devices"], "config", from_classes + from_claim)
    if term := _common_term([device.place for _, device in chosen]):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return allocation


def _result(way: Way, device: Device) -> Object:
    result: Object = {"request": way.name, **dict(zip(("driver", "pool", "device"), device.id, strict=True))}
    put(result, "adminAccess", way.is_admin)
    put(result, "tolerations", way.wish.get("tolerations"))
    return result


def _common_term(places: Sequence[Object]) -> Object:
    """The nodes that reach all the devices. The selector of a slice has exactly one term."""
    term: Object = {}
    for place in places:
        if name := place.get("nodeName"):
            return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        for field, requirements in dig(place, "nodeSelector", "nodeSelectorTerms", default=[{}])[0].items():
            term[field] = (known := term.get(field, [])) + [each for each in requirements if each not in known]
    return term
