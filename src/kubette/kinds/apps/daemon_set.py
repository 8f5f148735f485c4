"""DaemonSet."""

import re

from kubette.api.checks import fields, immutable, label_selector, non_negative
from kubette.api.fields import Field
from kubette.api.ids import DAEMON_SETS
from kubette.api.objects import Object, annotations_of, dig
from kubette.api.selectors import Selector
from kubette.api.status import BadRequest
from kubette.kinds.apps import workload
from kubette.kinds.pod.template import container_columns, default_template, valid_template
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Part, Resource, Strategy, Write, spec_of

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


def _default(daemon_set: Object) -> None:
    spec, strategy = daemon_set["spec"], daemon_set["spec"]["updateStrategy"]
    spec.setdefault("revisionHistoryLimit", 10)
    if strategy.setdefault("type", "RollingUpdate") == "RollingUpdate":
        strategy.setdefault("rollingUpdate", {}).setdefault("maxUnavailable", 1)
    if "rollingUpdate" in strategy:
        strategy["rollingUpdate"] = {"maxUnavailable": 0, "maxSurge": 0} | strategy["rollingUpdate"]
    default_template(spec["template"])
    count = daemon_set["metadata"].setdefault("annotations", {}).setdefault(_TEMPLATE_GENERATION, "0")
    if not re.fullmatch("[-+]?[0-9]{1,18}", count):
        raise BadRequest(f'the annotation {_TEMPLATE_GENERATION} must be a number, and is "{count}"')


def _count_templates(write: Write) -> None:
    """An annotation, which only the server can change, counts the versions of the pod template."""
    if old := write.old:
        changed = write.obj["spec"]["template"] != old["spec"]["template"]
        count = int(annotations_of(old)[_TEMPLATE_GENERATION]) + changed
    else:
        count = max(int(annotations_of(write.obj).get(_TEMPLATE_GENERATION, 0)), 1)
    write.obj["metadata"].setdefault("annotations", {})[_TEMPLATE_GENERATION] = str(count)


def _update_strategy(strategy: Field) -> None:
    if strategy["type"].value == "RollingUpdate":
        unavailable, surge = strategy["rollingUpdate"]["maxUnavailable"], strategy["rollingUpdate"]["maxSurge"]
        workload.share_of_all(unavailable)
        workload.share_of_all(surge)
        if workload.is_zero(unavailable) and workload.is_zero(surge):
            unavailable.missing("cannot be 0 when maxSurge is 0")
        elif not workload.is_zero(unavailable) and not workload.is_zero(surge):
            surge.invalid("may not be set when maxUnavailable is non-zero")
    elif strategy["type"].value != "OnDelete":
        strategy.unsupported(("RollingUpdate", "OnDelete"))


def _selector(spec: Field) -> None:
    selector = spec["selector"]
    workload.well_formed_selector(selector)
    if workload.passes(label_selector, selector.value):
        workload.labels_match(spec, Selector.of(selector.value))


def _node_selector(daemon_set: Object) -> str:
    return str(Selector.of_labels(dig(daemon_set, "spec", "template", "spec", "nodeSelector", default={}))) or "<none>"


_SPEC = fields(
    _selector,
    selector=immutable,
    template=(valid_template, workload.runs_forever),
    updateStrategy=_update_strategy,
    minReadySeconds=non_negative,
    revisionHistoryLimit=non_negative,
)
_STATUS = fields(
    workload.collisions_only_rise,
    workload.counts(
        "observedGeneration",
        "currentNumberScheduled",
        "desiredNumberScheduled",
        "updatedNumberScheduled",
        "numberMisscheduled",
        "numberReady",
        "numberAvailable",
        "numberUnavailable",
    ),
)

RESOURCE = Resource(
    DAEMON_SETS,
    "DaemonSet",
    Strategy(
        default=_default,
        prepare=_count_templates,
        generation=spec_of,
        validate=fields(spec=_SPEC),
        warn=workload.pod_warnings,
    ),
    short_names=("ds",),
    categories=("all",),
    subresources=(Part("status", prepare=_count_templates, validate=fields(status=_STATUS)),),
    columns=(
        NAME,
        workload.count_column("Desired", "status.desiredNumberScheduled"),
        workload.count_column("Current", "status.currentNumberScheduled"),
        workload.count_column("Ready", "status.numberReady"),
        workload.count_column("Up-to-date", "status.updatedNumberScheduled"),
        workload.count_column("Available", "status.numberAvailable"),
        column("Node Selector", _node_selector),
        AGE,
        *container_columns(),
        workload.SELECTOR,
    ),
)
