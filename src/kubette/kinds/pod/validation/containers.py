"""A pod's containers: the main ones, init containers and ephemeral ones."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kubette.api.checks import (
    always,
    each,
    fields,
    forbidden,
    max_items,
    named,
    one_of,
    port_number,
    remembered,
    required,
    when,
)
from kubette.api.fields import Field
from kubette.api.names import dns_label, port_name
from kubette.api.objects import Object
from kubette.kinds.pod.defaults import PROBES
from kubette.kinds.pod.validation.compute import check_claim_uses, check_resize_policy
from kubette.kinds.pod.validation.environment import variable_sources, variables
from kubette.kinds.pod.validation.handlers import check_handlers
from kubette.kinds.pod.validation.mounts import check_devices, check_mounts
from kubette.kinds.pod.validation.security import container_context
from kubette.kinds.pod.validation.volumes import pull_policy
from kubette.kinds.pod.validation.walk import keyed
from kubette.kinds.shared.requirements import container_requirements
from kubette.rules.containers import is_sidecar

restart_policy = one_of("Always", "OnFailure", "Never")


class Declared(NamedTuple):
    """What a pod has that its containers may refer to."""

    volumes: Mapping[str, Object]
    claims: Collection[str]


def _ports(ports: Field) -> None:
    names = set()
    for port in ports:
        if (name := port["name"]) and port_name(name.value):
            named(port_name)(name)
        elif name and name.value in names:
            name.duplicate()
        names.add(name.value)
        if not port["containerPort"]:
            port["containerPort"].missing()
        for number in filter(None, (port["containerPort"], port["hostPort"])):
            port_number(number)
        one_of("SCTP", "TCP", "UDP")(port["protocol"])


def _rules_need_a_policy(container: Field) -> None:
    if container["restartPolicyRules"] and not container["restartPolicy"].is_set:
        container["restartPolicy"].missing("must specify restartPolicy when restart rules are used")


_CONTAINER = fields(
    name=required(named(dns_label)),
    image=required(),
    terminationMessagePolicy=one_of("File", "FallbackToLogsOnError"),
    ports=remembered(_ports),
    env=remembered(variables),
    envFrom=variable_sources,
    imagePullPolicy=pull_policy,
    resources=remembered(container_requirements),
    securityContext=remembered(container_context),
)
_RESTART_RULE = fields(
    action=always(one_of("Restart")),
    exitCodes=required(fields(operator=always(one_of("In", "NotIn")), values=max_items(255))),
)
_OWN_RESTARTS = fields(
    _rules_need_a_policy, restartPolicy=restart_policy, restartPolicyRules=(max_items(20), each(_RESTART_RULE))
)
_SIDECAR = fields(
    restartPolicyRules=forbidden("restartPolicyRules are not allowed for init containers with restart policy Always")
)
_RUNS_TO_COMPLETION = fields(
    when(lambda container: container["restartPolicy"].is_set, _OWN_RESTARTS),
    **dict.fromkeys(
        ("lifecycle", *PROBES), forbidden("may not be set for init containers without restartPolicy=Always")
    ),
)
_not_ephemeral = forbidden("cannot be set for an Ephemeral Container")
_EPHEMERAL = fields(
    resources=lambda resources: _not_ephemeral(resources) if resources else None,
    volumeMounts=each(fields(subPath=_not_ephemeral, subPathExpr=_not_ephemeral)),
    **dict.fromkeys(
        ("ports", "resizePolicy", "restartPolicy", "restartPolicyRules", "lifecycle", *PROBES), _not_ephemeral
    ),
)


def check_containers(spec: Field, declared: Declared) -> None:
    names: set[str] = set()
    if not spec["containers"]:
        spec["containers"].missing()
    for container in spec["containers"]:
        _check_any(container, spec.value, declared, names)
        check_handlers(container, spec.value)
        _OWN_RESTARTS(container)
    _distinct_host_ports(spec["containers"])
    for container in spec["initContainers"]:
        _check_any(container, spec.value, declared, names if container["name"] else names & {""})
        if is_sidecar(container.value):
            _SIDECAR(container)
            check_handlers(container, spec.value)
        else:
            _RUNS_TO_COMPLETION(container)
        # They run one at a time, so upstream checks each as the only item of a list.
        _distinct_host_ports([keyed(spec["initContainers"], 0, container.value)])
    targets = set(names)
    for container in spec["ephemeralContainers"]:
        _check_any(container, spec.value, declared, names)
        _EPHEMERAL(container)
        if (target := container["targetContainerName"]) and target.value not in targets:
            target.not_found()


def _check_any(container: Field, spec: Object, declared: Declared, names: set[str]) -> None:
    _CONTAINER(container)
    if (name := container["name"]).value in names:
        name.duplicate()
    names.add(name.value)
    check_mounts(container, declared.volumes)
    check_devices(container, declared.volumes)
    check_claim_uses(container["resources"]["claims"], declared.claims)
    check_resize_policy(container["resizePolicy"], spec["restartPolicy"])
    for variable in container["env"]:
        if "fileKeyRef" in variable.value.get("valueFrom", ()):
            volume = variable["valueFrom"]["fileKeyRef"]["volumeName"]
            if volume.value not in declared.volumes:
                volume.not_found()
            elif "emptyDir" not in declared.volumes[volume.value]:
                volume.invalid("referenced volume must be of type emptyDir")


def _distinct_host_ports(containers: Iterable[Field]) -> None:
    taken = set()
    for container in containers:
        for port in container["ports"]:
            if number := port["hostPort"]:
                address = f"{port['protocol'].value}/{port['hostIP'].value or ''}/{number.value}"
                if address in taken:
                    number.holding(address).duplicate()
                taken.add(address)
