"""Deployment."""

from kubette.api.checks import fields, immutable, non_negative
from kubette.api.fields import Field
from kubette.api.ids import DEPLOYMENTS
from kubette.api.objects import Object, annotations_of
from kubette.kinds.apps import workload
from kubette.kinds.pod.template import container_columns, default_template
from kubette.registry.columns import AGE, NAME
from kubette.registry.resource import Part, Resource, Scale, Strategy, Write, spec_of


def _default(deployment: Object) -> None:
    spec = deployment["spec"]
    spec.setdefault("replicas", 1)
    spec.setdefault("revisionHistoryLimit", 10)
    spec.setdefault("progressDeadlineSeconds", 600)
    if spec["strategy"].setdefault("type", "RollingUpdate") == "RollingUpdate":
        rolling = spec["strategy"].setdefault("rollingUpdate", {})
        rolling.setdefault("maxUnavailable", "25%")
        rolling.setdefault("maxSurge", "25%")
    default_template(spec["template"])


def _prepare(write: Write) -> None:
    # Annotations are copied to the ReplicaSets, so the controller has to catch up with them as with the spec.
    if write.old and annotations_of(write.obj) != annotations_of(write.old):
        write.obj["metadata"]["generation"] = write.old["metadata"]["generation"] + 1


def _strategy(strategy: Field) -> None:
    rolling = strategy["rollingUpdate"]
    match strategy["type"].value:
        case "RollingUpdate":
            workload.share_of_all(rolling["maxUnavailable"])
            workload.count_or_percentage(rolling["maxSurge"])
            if workload.is_zero(rolling["maxUnavailable"]) and workload.is_zero(rolling["maxSurge"]):
                rolling["maxUnavailable"].invalid("may not be 0 when `maxSurge` is 0")
        case "Recreate":
            if rolling.is_set:
                rolling.forbidden("may not be specified when strategy `type` is 'Recreate'")
        case _:
            strategy.unsupported(("Recreate", "RollingUpdate"))


def _deadline_leaves_time(spec: Field) -> None:
    if spec["progressDeadlineSeconds"].value <= (spec["minReadySeconds"].value or 0):
        spec["progressDeadlineSeconds"].invalid("must be greater than minReadySeconds")


_SPEC = fields(
    workload.selects_its_template,
    _deadline_leaves_time,
    replicas=non_negative,
    selector=immutable,
    strategy=_strategy,
    minReadySeconds=non_negative,
    revisionHistoryLimit=non_negative,
    progressDeadlineSeconds=non_negative,
)
_STATUS = fields(
    workload.collisions_only_rise,
    workload.counts(
        "observedGeneration",
        "replicas",
        "unavailableReplicas",
        "terminatingReplicas",
        updatedReplicas=("replicas",),
        readyReplicas=("replicas",),
        availableReplicas=("replicas", "readyReplicas"),
    ),
)

RESOURCE = Resource(
    DEPLOYMENTS,
    "Deployment",
    Strategy(
        default=_default,
        prepare=_prepare,
        generation=spec_of,
        validate=fields(spec=_SPEC),
        warn=workload.name_and_pod_warnings,
    ),
    short_names=("deploy",),
    categories=("all",),
    subresources=(
        Scale(workload.selector_text),
        Part("status", resets=(("spec",), ("metadata", "labels")), validate=fields(status=_STATUS)),
    ),
    columns=(
        NAME,
        workload.READY,
        workload.count_column("Up-to-date", "status.updatedReplicas", "string"),
        workload.count_column("Available", "status.availableReplicas", "string"),
        AGE,
        *container_columns(),
        workload.SELECTOR,
    ),
)
