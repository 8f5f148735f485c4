"""Turns each of an autoscaler's metrics into a number of replicas, and into its entry in the status."""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.objects import Object, name_of
from kubette.api.quantity import Quantity, parse_quantity
from kubette.base.clock import Instant
from kubette.controllers.autoscaling import replicas
from kubette.controllers.autoscaling.metric_apis import MetricApis
from kubette.controllers.autoscaling.replicas import Goal, MetricError, Readings, Tolerance
from kubette.rules.autoscaling import SOURCES
from kubette.rules.pods import is_ready

_MOST_PERCENT = 2**31 - 1


class Proposal(NamedTuple):
    replicas: int
    basis: str
    """The metric, as conditions and Events name it."""
    current: Object


class Proposer(NamedTuple):
    apis: MetricApis
    scale: Object
    pods: Sequence[Object]
    tolerance: Tolerance
    now: Instant

    async def propose(self, metric: Object) -> Proposal:
        """Raises MetricError."""
        source = metric[SOURCES[metric["type"]]]
        if metric["type"] == "Object":
            basis = f"{source['describedObject']['kind']} metric {source['metric']['name']}"
            return self._from_total(
                await self.apis.of_object(source["metric"], source["describedObject"]), source, basis
            )
        if metric["type"] == "External":
            basis = f"external metric {source['metric']['name']}"
            return self._from_total(await self.apis.external(source["metric"]), source, basis)
        if not self.pods:
            raise MetricError("no pods returned by selector while calculating replica count")
        if metric["type"] == "Pods":
            samples = await self.apis.of_pods(source["metric"], self.scale["status"]["selector"])
            readings = Readings.of(self.pods, samples, self.now, is_cpu=False)
            return self._from_average(readings, source, f"pods metric {source['metric']['name']}")
        return await self._from_resource(source)

    @property
    def _current(self) -> int:
        return int(self.scale["spec"].get("replicas", 0))

    async def _from_resource(self, source: Object) -> Proposal:
        name, container = source["name"], source.get("container", "")
        samples = await self.apis.resource(name, container, self.scale["status"]["selector"])
        readings = Readings.of(self.pods, samples, self.now, is_cpu=name == "cpu")
        basis = f"{name} container resource" if container else f"{name} resource"
        if "averageValue" in source["target"]:
            return self._from_average(readings, source, basis)
        requests = {name_of(pod): replicas.requested(pod, name, container) for pod in self.pods}
        goal = Goal(source["target"]["averageUtilization"], requests)
        used = min(goal.level(readings.values), _MOST_PERCENT)
        return Proposal(
            replicas.for_pods(readings, goal, self._current, self.tolerance),
            f"{basis} utilization (percentage of request)",
            {"averageUtilization": used, "averageValue": _amount(readings.average)},
        )

    def _from_average(self, readings: Readings, source: Object, basis: str) -> Proposal:
        wanted = replicas.for_pods(readings, Goal(_target(source, "averageValue")), self._current, self.tolerance)
        return Proposal(wanted, basis, {"averageValue": _amount(readings.average)})

    def _from_total(self, value: int, source: Object, basis: str) -> Proposal:
        target = source["target"]
        if "averageValue" in target and (target["type"] == "AverageValue" or "value" not in target):
            running = self.scale["status"].get("replicas", 0)
            wanted = replicas.for_share(value, _target(source, "averageValue"), running, self.tolerance)
            return Proposal(wanted, basis, {"averageValue": _amount(-(-value // max(running, 1)))})
        if self._current and not self.pods:
            raise MetricError("no pods returned by selector while calculating replica count")
        ready = sum(pod["status"].get("phase") == "Running" and is_ready(pod) for pod in self.pods)
        wanted = replicas.for_total(value, _target(source, "value"), self._current, ready, self.tolerance)
        return Proposal(wanted, basis, {"value": _amount(value)})


def metric_status(metric: Object, proposal: Proposal) -> Object:
    name = SOURCES[metric["type"]]
    identity = {field: value for field, value in metric[name].items() if field != "target"}
    return {"type": metric["type"], name: identity | {"current": proposal.current}}


def _target(source: Object, name: str) -> int:
    return parse_quantity(source["target"][name]).millis


def _amount(millis: int) -> str:
    return str(Quantity.of_millis(millis))
