"""Ways through a pod's spec that several rules take."""

from collections.abc import Mapping

from kubette.api.checks import Rule
from kubette.api.fields import Field
from kubette.rules.containers import CONTAINER_LISTS


def containers_in(spec: Field) -> list[Field]:
    return [container for name in CONTAINER_LISTS if name in spec.value for container in spec[name]]


def keyed(place: Field, key: str | int, value: object = None) -> Field:
    """The path `place[key]`, whether or not there is such an entry."""
    return Field(value, None, place.findings, place, [key])


def chosen(holder: Field, choices: Mapping[str, Rule]) -> int:
    """Checks each of the choices that is set, and counts them."""
    present = [name for name in choices if name in holder.value]
    for name in present:
        choices[name](holder[name])
    return len(present)
