"""The resources pods, bindings and podtemplates."""

from functools import partial

from kubette.api.checks import fields
from kubette.api.ids import BINDINGS, POD_TEMPLATES, PODS
from kubette.api.objects import Object, labels_of
from kubette.api.selectors import Selector
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.pod.binding import BINDING, bind
from kubette.kinds.pod.columns import COLUMNS
from kubette.kinds.pod.defaults import default_pod, default_template
from kubette.kinds.pod.log import log_action
from kubette.kinds.pod.prepare import prepare_pod
from kubette.kinds.pod.template import container_columns, valid_template
from kubette.registry.columns import NAME, column
from kubette.registry.resource import Action, Part, Resource, Strategy, selectable, spec_of

_SELECTABLE = (
    "spec.nodeName",
    "spec.restartPolicy",
    "spec.schedulerName",
    "spec.serviceAccountName",
    "status.phase",
    "status.podIP",
    "status.nominatedNodeName",
)


def _grace_period(pod: Object, asked: int | None) -> int:
    """Only a pod that may be running has anything to wait for."""
    if not pod["spec"].get("nodeName") or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return 0
    return int(pod["spec"]["terminationGracePeriodSeconds"]) if asked is None else asked


_POD_TEMPLATE = Resource(
    POD_TEMPLATES,
    "PodTemplate",
    Strategy(
        default=lambda obj: default_template(obj["template"]),
        generation=lambda obj: obj["template"],
        validate=fields(template=valid_template),
        returns_deleted=True,
    ),
    columns=(
        NAME,
        *container_columns("template", wide=False),
        column("Pod Labels", lambda obj: str(Selector.of_labels(labels_of(obj["template"]))) or "<none>"),
    ),
)


def pod_resources(dependencies: Dependencies) -> list[Resource]:
    binding = partial(bind, dependencies.storage, dependencies.catalog)
    pods = Resource(
        PODS,
        "Pod",
        Strategy(
            default=default_pod,
            prepare=prepare_pod,
            generation=spec_of,
            validate=valid_template,
            grace_period=_grace_period,
            returns_deleted=True,
        ),
        short_names=("po",),
        categories=("all",),
        subresources=(
            Action("binding", BINDING, binding),
            log_action(dependencies.storage, dependencies.dialer),
            Part("status"),
        ),
        columns=COLUMNS,
        fields={path: selectable(path) for path in _SELECTABLE}
        | {"spec.hostNetwork": selectable("spec.hostNetwork", "false"), "spec.host": selectable("spec.nodeName")},
    )
    bindings = Resource(BINDINGS, "Binding", verbs=("create",), subresources=(Action("", BINDING, binding),))
    return [bindings, pods, _POD_TEMPLATE]
