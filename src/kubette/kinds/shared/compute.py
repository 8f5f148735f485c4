"""Lists of compute resources, such as a container's requests or a quota's limits."""

from kubette.api.checks import named
from kubette.api.fields import Field
from kubette.api.names import qualified_name
from kubette.api.objects import Object
from kubette.api.quantity import Quantity, parse_quantity
from kubette.rules.resources import is_container_resource, is_extended, is_huge_pages, is_native

_COUNTED_OBJECTS = (
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
)
_STANDARD = {
    *_COUNTED_OBJECTS,
    *(f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory", "ephemeral-storage")),
    "storage",
    "requests.storage",
}


def round_up(*resource_lists: Object | None) -> None:
    """The default of every resource list: no amount is finer than a thousandth."""
    for resource_list in filter(None, resource_lists):
        for name, text in resource_list.items():
            if (amount := parse_quantity(text)).nanos % 10**6:
                millis = amount.millis if amount.nanos > 0 else amount.millis - 1
                resource_list[name] = str(Quantity.of_millis(millis, amount.style))


def non_negative_quantity(amount: Field) -> None:
    if parse_quantity(amount.value).nanos < 0:
        amount.invalid("must be greater than or equal to 0")


def positive_quantity(amount: Field) -> None:
    if parse_quantity(amount.value).nanos <= 0:
        amount.invalid("must be greater than zero")


def resource_amount(name: str, amount: Field) -> None:
    """An amount of the named resource, which for some must be whole."""
    non_negative_quantity(amount)
    if (name in _COUNTED_OBJECTS or is_extended(name)) and parse_quantity(amount.value).millis % 1000:
        amount.invalid("must be an integer")


def resource_name(name: Field) -> None:
    text = name.value
    if qualified_name(text):
        named(qualified_name)(name)
    elif "/" not in text and text not in _STANDARD and not is_huge_pages(text.removeprefix("requests.")):
        name.invalid("must be a standard resource type or fully qualified")


def container_resource_name(name: Field) -> None:
    resource_name(name)
    if "/" not in name.value and not is_container_resource(name.value):
        name.invalid("must be a standard resource for containers")
    elif not is_native(name.value) and not is_extended(name.value):
        name.invalid("doesn't follow extended resource name standard")
