"""Defaults and validation of a HorizontalPodAutoscaler, in the terms of v2."""

from kubette.api.checks import Rule, all_of, always, at_least, between, each, fields, must, named, one_of, required
from kubette.api.fields import Field
from kubette.api.names import dns_label, path_segment
from kubette.api.objects import Object, clone
from kubette.kinds.apps.workload import counts
from kubette.kinds.shared.compute import container_resource_name, non_negative_quantity, positive_quantity
from kubette.rules.autoscaling import SOURCES, cpu_metric

_DOUBLING = {"type": "Percent", "value": 100, "periodSeconds": 15}
_BEHAVIOR: Object = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _DOUBLING],
    },
    "scaleDown": {"selectPolicy": "Max", "policies": [_DOUBLING]},
}


def default_autoscaler(autoscaler: Object) -> None:
    spec = autoscaler["spec"]
    spec.setdefault("minReplicas", 1)
    spec.setdefault("metrics", [cpu_metric(80)])
    if "behavior" in spec:
        spec["behavior"] = {way: rules | spec["behavior"].get(way, {}) for way, rules in clone(_BEHAVIOR).items()}


_SEGMENT = required(named(path_segment))
_TARGET_TYPES = ("Utilization", "Value", "AverageValue")
_TARGET = fields(
    type=(required(), always(must(_TARGET_TYPES.__contains__, "must be either Utilization, Value, or AverageValue"))),
    value=positive_quantity,
    averageValue=positive_quantity,
    averageUtilization=at_least(1),
)
_REFERENCE = fields(
    kind=_SEGMENT, name=_SEGMENT, apiVersion=must(lambda text: text.count("/") < 2, "unexpected GroupVersion string")
)
_METRIC_NAME = fields(name=_SEGMENT)


def _target(usual: str, other: str = "", *, exclusive: bool = False) -> Rule:
    """A target that sets the `usual` amount, or else the `other`."""

    def amounts(target: Field) -> None:
        if not (target[usual].is_set or target[other].is_set):
            target[usual].missing(f"must set {usual}{other and f' or {other}'}")
        if exclusive and target[usual].is_set and target[other].is_set:
            target[other].forbidden(f"may not set both {usual} and {other}")

    return all_of(_TARGET, amounts)


_RESOURCE_TARGET = _target("averageUtilization", "averageValue", exclusive=True)
# Where a metric has several sources, only the first of these is looked into.
_SOURCE_RULES = {
    "object": fields(describedObject=_REFERENCE, metric=_METRIC_NAME, target=_target("averageValue", "value")),
    "external": fields(metric=_METRIC_NAME, target=_target("averageValue", "value", exclusive=True)),
    "pods": fields(metric=_METRIC_NAME, target=_target("averageValue")),
    "resource": fields(name=required(), target=_RESOURCE_TARGET),
    "containerResource": fields(
        name=required(container_resource_name), container=required(named(dns_label)), target=_RESOURCE_TARGET
    ),
}


def _metric(metric: Field) -> None:
    required()(metric["type"])
    one_of(*sorted(SOURCES))(metric["type"])
    present, expected = [name for name in _SOURCE_RULES if metric[name].is_set], SOURCES.get(metric["type"].value)
    if present:
        _SOURCE_RULES[present[0]](metric[present[0]])
    if expected and expected not in present:
        metric[expected].missing("must populate information for the given metric source")
    for name in present:
        if name != expected and len(present) > 1:
            metric[name].forbidden("must populate the given metric source only")


def _bounds(spec: Field) -> None:
    least, most = spec["minReplicas"], spec["maxReplicas"]
    at_least(0 if "HPAScaleToZero" in spec.findings.gates or least.old == 0 else 1)(least)
    at_least(1)(most)
    if most.value < least.value:
        most.invalid("must be greater than or equal to `minReplicas`")
    if least.value == 0 and not any(metric["type"].value in ("Object", "External") for metric in spec["metrics"]):
        spec["metrics"].forbidden("must specify at least one Object or External metric to scale to zero replicas")


def _names_a_group(target: Field) -> None:
    version, kind = target["apiVersion"], target["kind"]
    kept = target.updating and not (version.changed or kind.changed)
    if not (kept or kind.value == "ReplicationController" or (version.value or "").rpartition("/")[0]):
        version.invalid("apiVersion must specify API group")


_POLICY = fields(type=one_of("Percent", "Pods"), value=at_least(1), periodSeconds=between(1, 1800))
_SCALING_RULES = fields(
    stabilizationWindowSeconds=between(0, 3600),
    selectPolicy=one_of("Disabled", "Max", "Min"),
    policies=required(each(_POLICY), detail="must specify at least one Policy"),
    tolerance=non_negative_quantity,
)

valid_autoscaler = fields(
    spec=fields(
        _bounds,
        scaleTargetRef=(_REFERENCE, _names_a_group),
        metrics=each(_metric),
        behavior=fields(scaleUp=_SCALING_RULES, scaleDown=_SCALING_RULES),
    )
)
valid_autoscaler_status = fields(status=counts("currentReplicas", "desiredReplicas"))
