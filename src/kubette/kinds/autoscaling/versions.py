"""Converts between autoscaling/v2 and v1, whose annotations carry what it has no fields for."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from kubette.api.objects import Object, annotations_of, clone, dig, put
from kubette.kinds.autoscaling.rules import default_autoscaler
from kubette.registry.form import Form
from kubette.rules.autoscaling import cpu_metric
from kubette.schema.model import DecodeError

_PREFIX = "autoscaling.alpha.kubernetes.io/"
_CARRIERS = tuple(f"{_PREFIX}{name}" for name in ("metrics", "behavior", "current-metrics", "conditions"))

# The fields of each source as v1 names and orders them, and their paths in v2. v1 always writes those with a `!`.
_Layout = Mapping[str, Mapping[str, str]]
_RESOURCE_SPEC = {
    "name": "name",
    "targetAverageUtilization": "target.averageUtilization",
    "targetAverageValue": "target.averageValue",
}
_SPEC_LAYOUT: _Layout = {
    "object": {
        "target": "describedObject",
        "metricName": "metric.name",
        "targetValue!": "target.value",
        "selector": "metric.selector",
        "averageValue": "target.averageValue",
    },
    "pods": {"metricName": "metric.name", "targetAverageValue!": "target.averageValue", "selector": "metric.selector"},
    "resource": _RESOURCE_SPEC,
    "containerResource": _RESOURCE_SPEC | {"container": "container"},
    "external": {
        "metricName": "metric.name",
        "metricSelector": "metric.selector",
        "targetValue": "target.value",
        "targetAverageValue": "target.averageValue",
    },
}
_RESOURCE_STATUS = {
    "name": "name",
    "currentAverageUtilization": "current.averageUtilization",
    "currentAverageValue!": "current.averageValue",
}
_STATUS_LAYOUT: _Layout = {
    "object": {
        "target": "describedObject",
        "metricName": "metric.name",
        "currentValue!": "current.value",
        "selector": "metric.selector",
        "averageValue": "current.averageValue",
    },
    "pods": {
        "metricName": "metric.name",
        "currentAverageValue!": "current.averageValue",
        "selector": "metric.selector",
    },
    "resource": _RESOURCE_STATUS,
    "containerResource": _RESOURCE_STATUS | {"container": "container"},
    "external": {
        "metricName": "metric.name",
        "metricSelector": "metric.selector",
        "currentValue!": "current.value",
        "currentAverageValue": "current.averageValue",
    },
}
_CONDITION_FIELDS = ("type", "status", "lastTransitionTime", "reason", "message")
_RULE_FIELDS = ("stabilizationWindowSeconds", "selectPolicy", "policies", "tolerance")
_FIELDS: dict[str, tuple[str, ...]] = {
    "target": ("kind", "name", "apiVersion"),
    "behavior": ("scaleUp", "scaleDown"),
    "scaleUp": _RULE_FIELDS,
    "scaleDown": _RULE_FIELDS,
    "policies": ("type", "value", "periodSeconds"),
}


def default_v2(autoscaler: Object) -> None:
    kept = {key: value for key, value in annotations_of(autoscaler).items() if key not in _CARRIERS}
    put(autoscaler["metadata"], "annotations", kept)
    default_autoscaler(autoscaler)


def default_v1(view: Object) -> None:
    """It gets the defaults of v2, and its annotations get their usual form. A behavior is filled in only later."""
    autoscaler = to_v2(view)
    if "behavior" in autoscaler["spec"]:
        autoscaler["spec"]["behavior"] = _uncapitalized(_carried(view, f"{_PREFIX}behavior"), "behavior")
    view.update(to_v1(autoscaler))


_V1 = Form("autoscaling/v1", "HorizontalPodAutoscaler")
_V2 = Form("autoscaling/v2", "HorizontalPodAutoscaler", default_v2)


def to_v1(autoscaler: Object) -> Object:
    view = _V1.normalize(autoscaler)
    spec, status = autoscaler["spec"], autoscaler["status"]
    others = []
    for metric in spec["metrics"]:
        if (wanted := _cpu_utilization(metric, "target")) is None:
            others.append(metric)
        else:
            view["spec"].setdefault("targetCPUUtilizationPercentage", wanted)
    current = status.get("currentMetrics") or ()
    for metric in current:
        if (used := _cpu_utilization(metric, "current")) is not None:
            view["status"]["currentCPUUtilizationPercentage"] = used
    carried = (
        [_flattened(metric, _SPEC_LAYOUT) for metric in others],
        _capitalized(spec.get("behavior"), "behavior"),
        [_flattened(metric, _STATUS_LAYOUT) for metric in current],
        [{name: each[name] for name in _CONDITION_FIELDS if name in each} for each in status.get("conditions", ())],
    )
    for key, value in zip(_CARRIERS, carried, strict=True):
        if value:
            view["metadata"].setdefault("annotations", {})[key] = msgspec.json.encode(value).decode()
    return view


def to_v2(view: Object) -> Object:
    """An annotation that cannot be read is dropped."""
    autoscaler: Object = {"status": {}} | clone(view)
    metrics, behavior, current, conditions = (_carried(view, key) for key in _CARRIERS)
    carried = {
        ("spec", "metrics"): [_with_target_type(_nested(each, _SPEC_LAYOUT)) for each in _items(metrics)],
        ("spec", "behavior"): _uncapitalized(behavior, "behavior"),
        ("status", "currentMetrics"): [_nested(each, _STATUS_LAYOUT) for each in _items(current)],
        ("status", "conditions"): conditions,
    }
    for (part, name), value in carried.items():
        if value:
            with suppress(DecodeError):
                _V2.normalize({part: {name: value}})
                autoscaler[part][name] = value
    if (wanted := view["spec"].get("targetCPUUtilizationPercentage")) is not None:
        autoscaler["spec"].setdefault("metrics", []).append(cpu_metric(wanted))
    if (used := dig(view, "status", "currentCPUUtilizationPercentage")) is not None:
        cpu = {"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": used}}}
        autoscaler["status"].setdefault("currentMetrics", [cpu])
    return _V2.normalize(autoscaler)


def _cpu_utilization(metric: Object, side: str) -> Any:
    is_cpu = metric["type"] == "Resource" and dig(metric, "resource", "name") == "cpu"
    return dig(metric, "resource", side, "averageUtilization") if is_cpu else None


def _carried(view: Object, key: str) -> Any:
    with suppress(KeyError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(annotations_of(view)[key])
    return None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _in_lower_case(value: Any) -> Object:
    """The annotations are read without regard to the case of field names."""
    members = value.items() if isinstance(value, dict) else ()
    return {key.lower(): member for key, member in members if member is not None}


def _flattened(metric: Object, layout: _Layout) -> Object:
    flat = {"type": metric["type"]}
    for source in filter(metric.__contains__, layout):
        flat[source] = {}
        for name, path in layout[source].items():
            value = dig(metric[source], *path.split("."), default="0" if name.endswith("!") else None)
            if name == "target":
                value = {key: value[key] for key in _FIELDS[name] if key in value}
            if value is not None:
                flat[source][name.removesuffix("!")] = value
    return flat


def _nested(flat: Any, layout: _Layout) -> Object:
    given = _in_lower_case(flat)
    metric: Object = {"type": given.get("type")}
    for source in (source for source in layout if source.lower() in given):
        metric[source], members = {}, _in_lower_case(given[source.lower()])
        for name, path in layout[source].items():
            parent, _, leaf = path.rpartition(".")
            if name == "target":
                members[name] = _known_fields(members.get(name), name)
            holder = metric[source].setdefault(parent, {}) if parent else metric[source]
            holder[leaf] = members.get(name.removesuffix("!").lower(), "0" if name.endswith("!") else None)
    return metric


def _with_target_type(metric: Object) -> Object:
    for source in filter(metric.__contains__, _SPEC_LAYOUT):
        target = metric[source]["target"]
        if source == "object" and target["averageValue"] is not None and target["value"] == "0":
            target["value"] = None
        if target.get("averageUtilization") is not None:
            target["type"] = "Utilization"
        else:
            target["type"] = "Value" if target["averageValue"] is None and "value" in target else "AverageValue"
    return metric


def _capitalized(value: Any, name: str) -> Any:
    """Upstream writes the behavior with the field names of its Go type, absent fields too."""
    if isinstance(value, list):
        return [_capitalized(item, name) for item in value]
    if not isinstance(value, dict):
        return value
    return {key[0].upper() + key[1:]: _capitalized(value.get(key), key) for key in _FIELDS[name]}


def _uncapitalized(value: Any, name: str) -> Any:
    if name == "policies":
        return [_known_fields(item, name) for item in _items(value)]
    return _known_fields(value, name) if name in _FIELDS else value


def _known_fields(value: Any, name: str) -> Any:
    if not isinstance(value, dict):
        return value
    given = _in_lower_case(value)
    return {key: _uncapitalized(given[key.lower()], key) for key in _FIELDS[name] if key.lower() in given}
