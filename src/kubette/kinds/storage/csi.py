"""What CSI drivers publish of themselves: CSIDriver, CSINode and CSIStorageCapacity."""

from collections.abc import Iterator

from kubette.api.checks import (
    always,
    each,
    fields,
    immutable,
    label_selector,
    must,
    named,
    non_negative,
    one_of,
    required,
    unique,
)
from kubette.api.fields import Field
from kubette.api.ids import CSI_DRIVERS, CSI_NODES, CSI_STORAGE_CAPACITIES
from kubette.api.names import dns_subdomain, qualified_name
from kubette.api.objects import Object
from kubette.kinds.shared.advice import old_node_label
from kubette.kinds.shared.compute import non_negative_quantity
from kubette.kinds.shared.node_labels import DEPRECATED_NODE_LABELS
from kubette.kinds.shared.volume_sources import csi_driver_name
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Resource, Strategy, Write

_DRIVER_DEFAULTS = {
    "attachRequired": True,
    "podInfoOnMount": False,
    "storageCapacity": False,
    "fsGroupPolicy": "ReadWriteOnceWithFSType",
    "requiresRepublish": False,
    "seLinuxMount": False,
}
_LONGEST_NODE_ID = 256


def _default_driver(driver: Object) -> None:
    driver["spec"] = _DRIVER_DEFAULTS | {"volumeLifecycleModes": ["Persistent"]} | driver["spec"]


def _prepare_driver(write: Write) -> None:
    """Unlike other kinds, it has no generation until its spec first changes."""
    if write.old and write.obj["spec"] != write.old["spec"]:
        write.obj["metadata"]["generation"] = write.old["metadata"].get("generation", 0) + 1


def _token_requests(requests: Field) -> None:
    audiences = set()
    for request in requests:
        if (audience := request["audience"]).value in audiences:
            audience.duplicate()
        else:
            audiences.add(audience.value)
            _TOKEN_REQUEST(request)


def _lifecycle_modes(modes: Field) -> None:
    for mode in modes.value:
        one_of("Persistent", "Ephemeral")(modes.holding(mode))


def _attachment_stays(spec: Field) -> None:
    # The spelling is upstream's.
    immutable(spec["attachedRequired"].holding(spec["attachRequired"].value, spec["attachRequired"].old))


_TOKEN_REQUEST = fields(
    expirationSeconds=(
        must(lambda seconds: seconds >= 600, "may not specify a duration less than 10 minutes"),
        must(lambda seconds: seconds <= 2**32, "may not specify a duration larger than 2^32 seconds"),
    )
)
_DRIVER_SPEC = fields(
    _attachment_stays,
    fsGroupPolicy=one_of("File", "None", "ReadWriteOnceWithFSType"),
    tokenRequests=_token_requests,
    volumeLifecycleModes=(_lifecycle_modes, immutable),
    nodeAllocatableUpdatePeriodSeconds=must(
        lambda seconds: seconds >= 10, "must be greater than or equal to 10 seconds"
    ),
)


def _audiences(driver: Object) -> str:
    requests = driver["spec"].get("tokenRequests")
    return ",".join(request["audience"] for request in requests) if requests else "<unset>"


DRIVER = Resource(
    CSI_DRIVERS,
    "CSIDriver",
    Strategy(
        default=_default_driver,
        prepare=_prepare_driver,
        validate=fields(spec=_DRIVER_SPEC),
        unconditional_update=False,
        returns_deleted=True,
    ),
    namespaced=False,
    columns=(
        NAME,
        field_column("AttachRequired", "spec.attachRequired", True, "boolean"),
        field_column("PodInfoOnMount", "spec.podInfoOnMount", False, "boolean"),
        field_column("StorageCapacity", "spec.storageCapacity", False, "boolean"),
        column("TokenRequests", _audiences),
        field_column("RequiresRepublish", "spec.requiresRepublish", False, "boolean"),
        column("Modes", lambda driver: ",".join(driver["spec"]["volumeLifecycleModes"])),
        AGE,
    ),
)


def _topology_keys(driver: Field) -> None:
    seen = set()
    for key in driver["topologyKeys"].value or ():
        if not key:
            driver.missing()
        if key in seen:
            driver.holding(key).duplicate()
        seen.add(key)
        named(qualified_name)(driver.holding(key))


def _drivers_stay(drivers: Field) -> None:
    """A driver's entry may come and go, but not change."""
    loose = {"allocatable": None} if "MutableCSINodeAllocatableCount" in drivers.findings.gates else {}
    before = {driver["name"]: driver | loose for driver in drivers.old or ()}
    for driver in drivers.value or ():
        if before.get(driver["name"]) not in (None, driver | loose):
            drivers.holding(driver).invalid("field is immutable")


_NODE_DRIVER = fields(
    _topology_keys,
    name=always(csi_driver_name),
    nodeID=required(must(lambda name: len(name) <= _LONGEST_NODE_ID, f"must be {_LONGEST_NODE_ID} characters or less")),
    allocatable=fields(count=non_negative),
)

NODE = Resource(
    CSI_NODES,
    "CSINode",
    Strategy(
        validate=fields(spec=fields(drivers=(each(_NODE_DRIVER), unique("name"), _drivers_stay))),
        unconditional_update=False,
        returns_deleted=True,
    ),
    namespaced=False,
    columns=(NAME, column("Drivers", lambda node: len(node["spec"].get("drivers") or ()), "integer"), AGE),
)


def _warn_of_capacity(write: Write) -> Iterator[str]:
    topology = Field.root(write.obj)["nodeTopology"]
    for expression in topology["matchExpressions"]:
        yield from old_node_label(expression["key"])
    labels = topology["matchLabels"]
    yield from (
        f"{labels[key].path}: {DEPRECATED_NODE_LABELS[key]}"
        for key in labels.value or ()
        if key in DEPRECATED_NODE_LABELS
    )


CAPACITY = Resource(
    CSI_STORAGE_CAPACITIES,
    "CSIStorageCapacity",
    Strategy(
        validate=fields(
            nodeTopology=(label_selector, immutable),
            storageClassName=(always(named(dns_subdomain)), immutable),
            capacity=non_negative_quantity,
        ),
        warn=_warn_of_capacity,
        unconditional_update=False,
    ),
)
