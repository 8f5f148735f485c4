"""PriorityClass."""

from contextlib import suppress

from kubette.api.checks import fields, immutable, one_of, required
from kubette.api.fields import Field
from kubette.api.ids import PRIORITY_CLASSES
from kubette.api.objects import Key, Object, name_of
from kubette.api.status import AlreadyExists, Forbidden
from kubette.base.clock import Instant
from kubette.client.client import Client
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy

_HIGHEST_FOR_USERS = 1_000_000_000
_SYSTEM_CLASSES = {
    "system-node-critical": (2_000_001_000, "For pods that must stay on their node."),
    "system-cluster-critical": (2_000_000_000, "For pods that the cluster needs, on whichever node."),
}


async def create_system_classes(client: Client) -> None:
    for name, (value, description) in _SYSTEM_CLASSES.items():
        if not await client.find(PRIORITY_CLASSES, Key("", name)):
            with suppress(AlreadyExists):
                wanted = {"metadata": {"name": name}, "value": value, "description": description}
                await client.create(PRIORITY_CLASSES, wanted)


def _default(priority_class: Object) -> None:
    priority_class.setdefault("preemptionPolicy", "PreemptLowerPriority")


def _keep_system_class(priority_class: Object, _: Instant) -> None:
    if (name := name_of(priority_class)) in _SYSTEM_CLASSES:
        raise Forbidden.of(PRIORITY_CLASSES, name, "this is a system priority class and cannot be deleted")


def _value_fits_name(priority_class: Field) -> None:
    name, value = priority_class["metadata"]["name"], priority_class["value"]
    if value.updating:
        if value.changed:
            value.forbidden("may not be changed in an update.")
    elif (name.value or "").startswith("system-"):
        if priority_class["globalDefault"] or value.value != _SYSTEM_CLASSES.get(name.value, (None,))[0]:
            name.forbidden("priority class names with 'system-' prefix are reserved for system use only")
    elif value.value > _HIGHEST_FOR_USERS:
        value.forbidden(f"maximum allowed value of a user defined priority is {_HIGHEST_FOR_USERS}")


def _policy(policy: Field) -> None:
    (immutable if policy.updating else required(one_of("PreemptLowerPriority", "Never")))(policy)


PRIORITY_CLASS = Resource(
    PRIORITY_CLASSES,
    "PriorityClass",
    Strategy(
        default=_default,
        generation=lambda _: None,
        validate=fields(_value_fits_name, preemptionPolicy=_policy),
        begin_deletion=_keep_system_class,
    ),
    namespaced=False,
    short_names=("pc",),
    columns=(
        NAME,
        field_column("Value", "value", 0, "integer"),
        field_column("Global-Default", "globalDefault", False, "boolean"),
        AGE,
        field_column("PreemptionPolicy", "preemptionPolicy"),
    ),
)
