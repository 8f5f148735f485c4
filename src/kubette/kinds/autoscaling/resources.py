"""HorizontalPodAutoscaler: stored as v2, with v1 as a view."""

from collections.abc import Callable
from dataclasses import replace

from kubette.api.checks import Rule
from kubette.api.ids import HORIZONTAL_POD_AUTOSCALERS
from kubette.api.objects import Object, dig
from kubette.kinds.autoscaling.rules import valid_autoscaler, valid_autoscaler_status
from kubette.kinds.autoscaling.versions import default_v1, default_v2, to_v1, to_v2
from kubette.registry.columns import AGE, NAME, Column, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write
from kubette.rules.autoscaling import SOURCES

_TARGETS_SHOWN = 2


def _target(metric: Object, status: Object | None) -> str:
    name = SOURCES[metric["type"]]
    source, target = metric[name], metric[name]["target"]
    of_resource = name in ("resource", "containerResource")
    amount = "averageValue" if "averageValue" in target else "averageUtilization" if of_resource else "value"
    unit = "%" if amount == "averageUtilization" else ""
    current = dig(status, name, "current", amount)
    shown = f"{'<unknown>' if current is None else f'{current}{unit}'}/{target[amount]}{unit}"
    if of_resource:
        return f"{source['name']}: {shown}"
    return f"{shown} (avg)" if amount == "averageValue" and name != "pods" else shown


def _targets(autoscaler: Object) -> str:
    metrics, current = autoscaler["spec"]["metrics"], dict(enumerate(autoscaler["status"].get("currentMetrics") or ()))
    shown = ", ".join(_target(metric, current.get(index)) for index, metric in enumerate(metrics[:_TARGETS_SHOWN]))
    return f"{shown} + {len(metrics) - _TARGETS_SHOWN} more..." if len(metrics) > _TARGETS_SHOWN else shown


class _V1View:
    stored_as = str(HORIZONTAL_POD_AUTOSCALERS)

    async def to_stored(self, obj: Object) -> Object:
        return to_v2(obj)

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        return list(map(to_v1, objects))


def _keeping(part: str) -> Callable[[Write], None]:
    """The annotations of v1 hold some of both spec and status, and a write may change only one of the two."""

    def prepare(write: Write) -> None:
        write.obj = to_v1(to_v2(write.obj) | {part: to_v2(write.old)[part] if write.old else {}})

    return prepare


def _as_v2(rule: Rule) -> Rule:
    return lambda view: rule(view.holding(to_v2(view.value), view.old and to_v2(view.old)))


def _columns(targets: Column) -> tuple[Column, ...]:
    return (
        NAME,
        column("Reference", lambda autoscaler: "{kind}/{name}".format_map(autoscaler["spec"]["scaleTargetRef"])),
        targets,
        column("MinPods", lambda autoscaler: str(autoscaler["spec"]["minReplicas"])),
        field_column("MaxPods", "spec.maxReplicas", 0),
        field_column("Replicas", "status.currentReplicas", 0),
        AGE,
    )


V2 = Resource(
    HORIZONTAL_POD_AUTOSCALERS,
    "HorizontalPodAutoscaler",
    Strategy(default=default_v2, validate=valid_autoscaler),
    short_names=("hpa",),
    categories=("all",),
    subresources=(Part("status", validate=valid_autoscaler_status),),
    columns=_columns(column("Targets", _targets)),
)
V1 = replace(
    V2,
    id=V2.id._replace(version="v1"),
    strategy=Strategy(default=default_v1, prepare=_keeping("status"), validate=_as_v2(valid_autoscaler)),
    subresources=(Part("status", prepare=_keeping("spec"), validate=_as_v2(valid_autoscaler_status)),),
    columns=_columns(column("Targets", lambda view: _targets(to_v2(view)))),
    conversion=_V1View(),
    storage_version="v2",
)
