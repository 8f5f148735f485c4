"""ReplicaSet, and its forerunner ReplicationController."""

from collections.abc import Iterable
from dataclasses import replace

from kubette.api.checks import fields, immutable, non_negative, required
from kubette.api.fields import Field
from kubette.api.ids import REPLICA_SETS, REPLICATION_CONTROLLERS
from kubette.api.objects import Object, dig
from kubette.api.selectors import Selector
from kubette.kinds.apps import workload
from kubette.kinds.pod.template import container_columns, default_template, valid_template
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Part, Resource, Scale, Strategy, Write, selectable, spec_of


def _default(replica_set: Object) -> None:
    spec = replica_set["spec"]
    spec.setdefault("replicas", 1)
    if "template" in spec:
        default_template(spec["template"])


def _default_controller(controller: Object) -> None:
    _default(controller)
    if labels := dig(controller, "spec", "template", "metadata", "labels"):
        controller["spec"].setdefault("selector", dict(labels))
        controller["metadata"].setdefault("labels", dict(labels))


def _controller_selects_its_template(spec: Field) -> None:
    if spec["template"].is_set:
        workload.labels_match(spec, Selector.of_labels(spec["selector"].value or {}))


def _controller_warnings(write: Write) -> Iterable[str]:
    # On an update, upstream warns about the template that is being replaced.
    return workload.name_and_pod_warnings(replace(write, obj=write.old, old=write.obj) if write.old else write)


def _controller_selector(controller: Object) -> str:
    return str(Selector.of_labels(controller["spec"]["selector"]))


_SET_SPEC = fields(
    workload.selects_its_template, replicas=non_negative, minReadySeconds=non_negative, selector=immutable
)
_CONTROLLER_SPEC = fields(
    _controller_selects_its_template,
    replicas=non_negative,
    minReadySeconds=non_negative,
    selector=required(),
    template=required(valid_template, workload.runs_forever),
)
_COUNTS = workload.counts(
    "observedGeneration",
    "replicas",
    "terminatingReplicas",
    fullyLabeledReplicas=("replicas",),
    readyReplicas=("replicas",),
    availableReplicas=("replicas", "readyReplicas"),
)
_STATUS = Part("status", validate=fields(status=_COUNTS))
_COLUMNS = (
    NAME,
    workload.count_column("Desired", "spec.replicas"),
    workload.count_column("Current", "status.replicas"),
    workload.count_column("Ready", "status.readyReplicas"),
    AGE,
    *container_columns(),
)

REPLICA_SET = Resource(
    REPLICA_SETS,
    "ReplicaSet",
    Strategy(
        default=_default, generation=spec_of, validate=fields(spec=_SET_SPEC), warn=workload.name_and_pod_warnings
    ),
    short_names=("rs",),
    categories=("all",),
    subresources=(Scale(workload.selector_text), _STATUS),
    columns=(*_COLUMNS, workload.SELECTOR),
)

REPLICATION_CONTROLLER = Resource(
    REPLICATION_CONTROLLERS,
    "ReplicationController",
    Strategy(
        default=_default_controller,
        generation=spec_of,
        validate=fields(spec=_CONTROLLER_SPEC),
        warn=_controller_warnings,
        orphans_by_default=True,
    ),
    short_names=("rc",),
    categories=("all",),
    subresources=(Scale(_controller_selector), _STATUS),
    columns=(*_COLUMNS, column("Selector", _controller_selector, wide=True)),
    fields={"status.replicas": selectable("status.replicas", "0")},
)
