"""The resources pods, bindings and podtemplates."""

from collections.abc import Iterable, Iterator
from functools import partial

from kubette.api.checks import fields
from kubette.api.fields import Field
from kubette.api.ids import BINDINGS, POD_TEMPLATES, PODS
from kubette.api.names import dns_label
from kubette.api.objects import Object, dig, labels_of, name_of
from kubette.api.selectors import Selector
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.pod.binding import BINDING, bind
from kubette.kinds.pod.changes import EPHEMERAL_CONTAINERS, RESIZE
from kubette.kinds.pod.columns import COLUMNS
from kubette.kinds.pod.defaults import default_pod, default_template
from kubette.kinds.pod.eviction import EVICTION, evict
from kubette.kinds.pod.log import log_action
from kubette.kinds.pod.prepare import prepare_pod
from kubette.kinds.pod.status import STATUS
from kubette.kinds.pod.streams import stream_actions
from kubette.kinds.pod.template import container_columns, template_warnings, valid_template
from kubette.kinds.pod.validation.spec import valid_new_pod
from kubette.kinds.pod.validation.updates import valid_update
from kubette.kinds.pod.warnings import pod_warnings
from kubette.kinds.proxies import pod_proxy
from kubette.registry.columns import NAME, column
from kubette.registry.resource import Action, Resource, Strategy, Write, selectable, spec_of
from kubette.rules.pods import is_finished, node_name_of

_FIELDS = {
    **{f"spec.{name}": selectable(f"spec.{name}") for name in ("restartPolicy", "schedulerName", "serviceAccountName")},
    **{f"status.{name}": selectable(f"status.{name}") for name in ("phase", "podIP", "nominatedNodeName")},
    "spec.hostNetwork": selectable("spec.hostNetwork", "false"),
    # The Node authorizer reads it with the same function, and so shares the store's index.
    "spec.nodeName": node_name_of,
    "spec.host": node_name_of,
    # Upstream accepts this one, but never gives it a value.
    "status.podIPs": lambda _: "",
}


def _grace_period(pod: Object, asked: int | None) -> int:
    """Only a pod that may be running has anything to wait for."""
    if not node_name_of(pod) or is_finished(pod):
        return 0
    return int(pod["spec"]["terminationGracePeriodSeconds"]) if asked is None else asked


def _warn(write: Write) -> Iterator[str]:
    if write.old:
        return
    if problems := dns_label(name_of(write.obj)):
        yield (
            "metadata.name: this is used in the Pod's hostname, which can result in surprising behavior; "
            f"a DNS label is recommended: [{' '.join(problems)}]"
        )
    yield from pod_warnings(Field.root(write.obj))


def _warn_of_template(write: Write) -> Iterable[str]:
    template, old = write.obj["template"], dig(write.old, "template")
    return template_warnings(template, old, "template") if template != old else ()


_POD_TEMPLATE = Resource(
    POD_TEMPLATES,
    "PodTemplate",
    Strategy(
        default=lambda obj: default_template(obj["template"]),
        generation=lambda obj: obj["template"],
        validate=fields(template=valid_template),
        warn=_warn_of_template,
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
            validate=lambda pod: valid_update(pod) if pod.updating else valid_new_pod(pod),
            warn=_warn,
            grace_period=_grace_period,
            returns_deleted=True,
        ),
        short_names=("po",),
        categories=("all",),
        subresources=(
            Action("binding", BINDING, binding),
            log_action(dependencies.storage, dependencies.dialer),
            *stream_actions(dependencies.storage, dependencies.dialer),
            Action("eviction", EVICTION, partial(evict, dependencies)),
            EPHEMERAL_CONTAINERS,
            *[RESIZE] * ("InPlacePodVerticalScaling" in dependencies.storage.gates),
            STATUS,
            pod_proxy(dependencies),
        ),
        columns=COLUMNS,
        fields=_FIELDS,
    )
    bindings = Resource(BINDINGS, "Binding", verbs=("create",), subresources=(Action("", BINDING, binding),))
    return [bindings, pods, _POD_TEMPLATE]
