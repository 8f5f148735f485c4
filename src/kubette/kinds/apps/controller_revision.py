"""ControllerRevision."""

from kubette.api.checks import always, fields, immutable, non_negative
from kubette.api.fields import Field
from kubette.api.ids import CONTROLLER_REVISIONS
from kubette.api.objects import Object, controller_of
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Resource, Strategy


def _controller(revision: Object) -> str:
    if (owner := controller_of(revision)) is None:
        return "<none>"
    group = owner["apiVersion"].rpartition("/")[0]
    return f"{owner['kind'].lower()}{'.' * bool(group)}{group}/{owner['name']}"


def _data(data: Field) -> None:
    if not data.updating and not isinstance(data.value, dict):
        data.missing("data must be a JSON object")


RESOURCE = Resource(
    CONTROLLER_REVISIONS,
    "ControllerRevision",
    Strategy(validate=fields(data=(always(_data), immutable), revision=non_negative)),
    columns=(NAME, column("Controller", _controller), field_column("Revision", "revision"), AGE),
)
