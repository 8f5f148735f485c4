"""Plugins that weigh a pod's requests against what a node has left."""

import itertools
import math
from collections.abc import Callable

from kubette.api.checks import between, each, fields, one_of, required
from kubette.api.fields import Field
from kubette.api.objects import Object, dig
from kubette.scheduler.framework import MAX_SCORE, POD_LEFT, Candidate, LocalPlugin, NodeFilter, Rating, Rejection
from kubette.scheduler.nodes import NodeInfo

_DEFAULT_RESOURCES: list[Object] = [{"name": "cpu"}, {"name": "memory"}]
_WEIGHTED_RESOURCES = each(fields(name=required(), weight=between(1, 100)))
_SHAPE = each(fields(utilization=between(0, 100), score=between(0, 10)))


def _weights(resources: list[Object] | None, pod: Candidate) -> dict[str, int]:
    """An extended resource counts only for a pod that asks for it."""
    return {
        each["name"]: each.get("weight", 1)
        for each in resources or _DEFAULT_RESOURCES
        if "/" not in each["name"] or each["name"] in pod.needs.requests
    }


def _along(shape: list[Object]) -> Callable[[int, int], int]:
    points = sorted((point.get("utilization", 0), point.get("score", 0) * MAX_SCORE // 10) for point in shape)

    def rate(used: int, capacity: int) -> int:
        percent = max(used * 100 // capacity, points[0][0])
        for (left, low), (right, high) in itertools.pairwise(points):
            if percent < right:
                return int(low + (high - low) * (percent - left) / (right - left))
        return int(points[-1][1])

    return rate


def _has_its_shape(strategy: Field) -> None:
    if strategy["type"].value == "RequestedToCapacityRatio" and not strategy["requestedToCapacityRatio"].is_set:
        strategy["requestedToCapacityRatio"].missing("this type of strategy needs a shape")


class NodeResourcesFit(LocalPlugin):
    name = "NodeResourcesFit"
    retry_on = (POD_LEFT,)
    arguments = {
        "ignoredResources": [str],
        "ignoredResourceGroups": [str],
        "scoringStrategy": {
            "type": str,
            "resources": [{"name": str, "weight": int}],
            "requestedToCapacityRatio": {"shape": [{"utilization": int, "score": int}]},
        },
    }
    valid_arguments = fields(
        scoringStrategy=fields(
            _has_its_shape,
            type=one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
            resources=_WEIGHTED_RESOURCES,
            requestedToCapacityRatio=fields(shape=required(_SHAPE)),
        )
    )

    def signature(self, pod: Candidate) -> object:
        return pod.needs.requests, pod.needs.nominal

    def filter(self, pod: Candidate) -> NodeFilter:
        wanted = [(name, amount) for name, amount in pod.needs.requests.items() if not self._ignores(name)]

        def test(node: NodeInfo) -> Rejection | None:
            has, taken = node.allocatable, node.requested
            reasons = [f"Insufficient {name}" for name, amount in wanted if amount > has.get(name, 0) - taken[name]]
            if len(node.pods) >= has.get("pods", 0):
                reasons.append("Too many pods")
            if not reasons:
                return None
            return Rejection(tuple(reasons), final=any(amount > has.get(name, 0) for name, amount in wanted))

        return test

    def _ignores(self, name: str) -> bool:
        group, slash, _ = name.partition("/")
        names, groups = self.args.get("ignoredResources", ()), self.args.get("ignoredResourceGroups", ())
        return bool(slash) and (name in names or group in groups)

    def rating(self, pod: Candidate) -> Rating:
        strategy, weights = self._strategy(), _weights(dig(self.args, "scoringStrategy", "resources"), pod)
        wanted = [(name, weight, pod.needs.nominal.get(name, 0)) for name, weight in weights.items()]

        def rate(node: NodeInfo) -> int:
            total = weight_sum = 0
            for name, weight, amount in wanted:
                if capacity := node.allocatable.get(name):
                    used = node.nominal[name] + amount
                    total += weight * strategy(used if used < capacity else capacity, capacity)
                    weight_sum += weight
            return total // (weight_sum or 1)

        return rate

    def _strategy(self) -> Callable[[int, int], int]:
        match dig(self.args, "scoringStrategy", "type"):
            case "MostAllocated":
                return lambda used, capacity: used * MAX_SCORE // capacity
            case "RequestedToCapacityRatio":
                return _along(dig(self.args, "scoringStrategy", "requestedToCapacityRatio", "shape"))
        return lambda used, capacity: (capacity - used) * MAX_SCORE // capacity


class NodeResourcesBalancedAllocation(LocalPlugin):
    """Prefers nodes on which the pod leaves all resources about equally used."""

    name = "NodeResourcesBalancedAllocation"
    arguments = {"resources": [{"name": str, "weight": int}]}
    valid_arguments = fields(resources=_WEIGHTED_RESOURCES)

    def signature(self, pod: Candidate) -> object:
        return pod.needs.requests

    def rating(self, pod: Candidate) -> Rating | None:
        wanted = [(name, pod.needs.requests.get(name, 0)) for name in _weights(self.args.get("resources"), pod)]
        if not any(amount for _, amount in wanted):
            return None

        def rate(node: NodeInfo) -> int:
            has, taken = node.allocatable, node.requested
            shares = [min((taken[name] + amount) / has[name], 1) for name, amount in wanted if has.get(name)]
            return int((1 - _deviation(shares)) * MAX_SCORE)

        return rate


def _deviation(shares: list[float]) -> float:
    if len(shares) <= 2:
        return abs(shares[0] - shares[-1]) / 2 if shares else 0
    mean = sum(shares) / len(shares)
    return math.sqrt(sum((share - mean) ** 2 for share in shares) / len(shares))
