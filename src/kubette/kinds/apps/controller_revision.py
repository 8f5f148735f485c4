"""ControllerRevision."""

from kubette.api.checks import fields, immutable, must, non_negative, required
from kubette.api.ids import CONTROLLER_REVISIONS
from kubette.api.objects import Object, controller_of
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Resource, Strategy


def _controller(revision: Object) -> str:
    if (owner := controller_of(revision)) is None:
        return "<none>"
    group = owner["apiVersion"].rpartition("/")[0]
    return f"{owner['kind'].lower()}{'.' * bool(group)}{group}/{owner['name']}"


_DATA = required(must(lambda data: isinstance(data, dict), "must be a JSON object"), detail="data is mandatory")

RESOURCE = Resource(
    CONTROLLER_REVISIONS,
    "ControllerRevision",
    Strategy(validate=fields(data=(_DATA, immutable), revision=non_negative)),
    columns=(NAME, column("Controller", _controller), field_column("Revision", "revision"), AGE),
)
