"""ComponentStatus, which is worked out for each request and never stored."""

from collections.abc import Container

from kubette.api.ids import COMPONENT_STATUSES
from kubette.api.objects import Object
from kubette.api.replies import Document, Listing, Reply, Single
from kubette.api.status import NotFound
from kubette.registry.columns import NAME, column
from kubette.registry.form import Form
from kubette.registry.query import Query
from kubette.registry.resource import Action, Resource, Write
from kubette.store.contract import Record

_STORE = "etcd-0"
_NAMES = ("scheduler", "controller-manager", _STORE)
_VERBS = ("get", "list")
_FORM = Form("v1", "ComponentStatus")


def _record(name: str, healthy: bool) -> Record:
    condition = {
        "type": "Healthy",
        "status": str(healthy),
        "message": "ok" if healthy else "not running in this server",
    }
    document = Document.of(
        {"kind": _FORM.kind, "apiVersion": "v1", "metadata": {"name": name}, "conditions": [condition]}
    )
    return Record(document.key, 0, document.data)


def _health(status: Object) -> Object:
    condition: Object = status["conditions"][0]
    return condition


def component_statuses(running: Container[str]) -> Resource:
    async def read(write: Write) -> Reply:
        # Every read of this server is one of its store, so that is as healthy as the server.
        records = {name: _record(name, name in running or name == _STORE) for name in _NAMES}
        if write.request.verb == "list":
            query = Query(write.request, write.resource)
            return Listing("v1", _FORM.kind, [record for record in records.values() if query.matches(record)], {})
        if write.request.name not in records:
            raise NotFound.of(COMPONENT_STATUSES, write.request.name)
        return Single(records[write.request.name])

    return Resource(
        COMPONENT_STATUSES,
        _FORM.kind,
        namespaced=False,
        short_names=("cs",),
        verbs=_VERBS,
        subresources=(Action("", _FORM, read, _VERBS),),
        columns=(
            NAME,
            column("Status", lambda status: "Healthy" if _health(status)["status"] == "True" else "Unhealthy"),
            column("Message", lambda status: _health(status)["message"]),
            column("Error", lambda status: _health(status).get("error", "")),
        ),
        deprecation="v1 ComponentStatus is deprecated in v1.19+",
    )
