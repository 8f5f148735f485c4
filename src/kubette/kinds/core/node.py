"""Node."""

from collections.abc import Iterator

from kubette.api.conditions import condition_of
from kubette.api.fields import Field
from kubette.api.ids import NODES
from kubette.api.ips import cidr_warnings
from kubette.api.objects import Object, dig, labels_of
from kubette.kinds.core.node_rules import VALID_NODE, VALID_STATUS
from kubette.kinds.shared.compute import round_up
from kubette.registry.columns import AGE, NAME, Column, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write, selectable

_ROLE_PREFIX = "node-role.kubernetes.io/"


def _default(node: Object) -> None:
    spec, status = node["spec"], node["status"]
    # Where the two disagree the single field wins, since old clients change only that.
    if (first := spec.get("podCIDR")) and spec.get("podCIDRs", [None])[0] != first:
        spec["podCIDRs"] = [first]
    elif first := spec.get("podCIDRs", [None])[0]:
        spec["podCIDR"] = first
    round_up(status.get("capacity"), status.get("allocatable"))
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


def _drop_unless_in_use(write: Write, section: str, name: str) -> None:
    """For what is left of dynamic kubelet configuration."""
    if dig(write.old, section, name) is None:
        write.obj[section].pop(name, None)


def _prepare(write: Write) -> None:
    _drop_unless_in_use(write, "spec", "configSource")
    _prepare_status(write)


def _prepare_status(write: Write) -> None:
    _drop_unless_in_use(write, "status", "config")


def _warn(write: Write) -> Iterator[str]:
    spec = Field.root(write.obj)["spec"]
    if spec["configSource"].is_set:
        yield "spec.configSource: the feature is removed"
    if spec["externalID"]:
        yield "spec.externalID: this field is deprecated, and is unused by Kubernetes"
    for cidr in spec["podCIDRs"]:
        yield from cidr_warnings(cidr)


def _state(node: Object) -> str:
    ready = condition_of(node, "Ready")
    state = "Unknown" if ready is None else "Ready" if ready["status"] == "True" else "NotReady"
    return f"{state},SchedulingDisabled" if node["spec"].get("unschedulable") else state


def _roles(node: Object) -> str:
    labels = labels_of(node)
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    return ",".join(sorted(filter(None, {*roles, labels.get("kubernetes.io/role")}))) or "<none>"


def _address(name: str, kind: str) -> Column:
    def first(node: Object) -> object:
        return next((each["address"] for each in node["status"].get("addresses", ()) if each["type"] == kind), "<none>")

    return column(name, first, wide=True)


def _system(name: str, field: str) -> Column:
    return column(name, lambda node: dig(node, "status", "nodeInfo", field) or "<unknown>", wide=True)


RESOURCE = Resource(
    NODES,
    "Node",
    Strategy(default=_default, prepare=_prepare, validate=VALID_NODE, warn=_warn, status_on_create=True),
    namespaced=False,
    short_names=("no",),
    subresources=(Part("status", prepare=_prepare_status, validate=VALID_STATUS),),
    columns=(
        NAME,
        column("Status", _state),
        column("Roles", _roles),
        AGE,
        field_column("Version", "status.nodeInfo.kubeletVersion"),
        _address("Internal-IP", "InternalIP"),
        _address("External-IP", "ExternalIP"),
        _system("OS-Image", "osImage"),
        _system("Kernel-Version", "kernelVersion"),
        _system("Container-Runtime", "containerRuntimeVersion"),
    ),
    fields={"spec.unschedulable": selectable("spec.unschedulable", "false")},
)
