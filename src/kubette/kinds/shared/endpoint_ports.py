"""What the ports of Services, Endpoints and EndpointSlices have in common."""

from collections.abc import Sequence

from kubette.api.checks import one_of
from kubette.api.fields import Field

protocol = one_of("SCTP", "TCP", "UDP")

_MOST_SHOWN = 3


def named_if_several(ports: Field) -> None:
    for port in ports:
        if len(ports.value) > 1 and not port["name"]:
            port["name"].missing()


def first_few(items: Sequence[str], absent: str) -> str:
    """A list as a table's cell shows it."""
    shown = ",".join(items[:_MOST_SHOWN])
    return f"{shown} + {len(items) - _MOST_SHOWN} more..." if len(items) > _MOST_SHOWN else shown or absent
