"""StorageClass and VolumeAttributesClass."""

from collections.abc import Iterator

from kubette.api.checks import always, fields, immutable, named, one_of, required, unique, unless_empty
from kubette.api.fields import Field
from kubette.api.ids import STORAGE_CLASSES, VOLUME_ATTRIBUTES_CLASSES
from kubette.api.names import qualified_name
from kubette.api.objects import Object, name_of
from kubette.kinds.shared.advice import old_node_label
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy, Write
from kubette.rules.storage import is_default_class

_MOST_PARAMETERS, _MOST_PARAMETER_BYTES = 512, 256 * 1024

_provisioner = required(named(lambda name: qualified_name(name.lower())))
_fixed = always(lambda field: field.forbidden(f"updates to {field.path} are forbidden.") if field.changed else None)


def small_map(entries: Field) -> None:
    if sum(len(f"{key}{value}".encode()) for key, value in entries.value.items()) > _MOST_PARAMETER_BYTES:
        entries.too_long(_MOST_PARAMETER_BYTES)


def _parameters(parameters: Field) -> None:
    if len(parameters.value) > _MOST_PARAMETERS:
        parameters.too_long(_MOST_PARAMETERS)
        return
    if "" in parameters.value:
        parameters.holding("").invalid("field can not be empty.")
    small_map(parameters)


_TOPOLOGY_REQUIREMENT = fields(key=always(named(qualified_name)), values=required(unique(even_empty=True)))


def _topologies(terms: Field) -> None:
    seen = set()
    for term in terms:
        requirements = term["matchLabelExpressions"]
        for requirement in requirements:
            _TOPOLOGY_REQUIREMENT(requirement)
        unique("key")(requirements)
        meaning = frozenset((each["key"].value, frozenset(each["values"].value or ())) for each in requirements)
        if meaning in seen:
            requirements.holding("").duplicate()
        seen.add(meaning)


def _default(storage_class: Object) -> None:
    storage_class.setdefault("reclaimPolicy", "Delete")
    storage_class.setdefault("volumeBindingMode", "Immediate")


def _warn(write: Write) -> Iterator[str]:
    for term in Field.root(write.obj)["allowedTopologies"]:
        for requirement in term["matchLabelExpressions"]:
            yield from old_node_label(requirement["key"])


STORAGE_CLASS = Resource(
    STORAGE_CLASSES,
    "StorageClass",
    Strategy(
        default=_default,
        validate=fields(
            provisioner=(_provisioner, _fixed),
            parameters=(_parameters, _fixed),
            reclaimPolicy=(unless_empty(one_of("Delete", "Retain")), _fixed),
            volumeBindingMode=(one_of("Immediate", "WaitForFirstConsumer"), immutable),
            allowedTopologies=_topologies,
        ),
        warn=_warn,
        returns_deleted=True,
    ),
    namespaced=False,
    short_names=("sc",),
    columns=(
        NAME._replace(cell=lambda each, _: name_of(each) + " (default)" * is_default_class(each)),
        field_column("Provisioner", "provisioner"),
        field_column("ReclaimPolicy", "reclaimPolicy"),
        field_column("VolumeBindingMode", "volumeBindingMode"),
        field_column("AllowVolumeExpansion", "allowVolumeExpansion", False),
        AGE,
    ),
)
ATTRIBUTES_CLASS = Resource(
    VOLUME_ATTRIBUTES_CLASSES,
    "VolumeAttributesClass",
    Strategy(
        validate=fields(
            driverName=(_provisioner, _fixed),
            parameters=(
                required(_parameters, detail="must contain at least one key/value pair"),
                _fixed,
            ),
        ),
        returns_deleted=True,
    ),
    namespaced=False,
    short_names=("vac",),
    storage_version="v1beta1",
    columns=(NAME, field_column("DriverName", "driverName"), AGE),
)
