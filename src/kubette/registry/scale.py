"""The `scale` subresource: a view of any kind as an autoscaling/v1 Scale."""

from dataclasses import replace

from kubette.api.checks import fields, non_negative
from kubette.api.fields import Field
from kubette.api.objects import Object, carry_over, dig, put
from kubette.api.replies import Document, Single
from kubette.api.request import Request
from kubette.api.status import Invalid
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.form import Form
from kubette.registry.metadata import common_metadata
from kubette.registry.proposal import mutate, propose
from kubette.registry.resource import Resource, Scale, Write
from kubette.registry.writes import Writes, check_preconditions, match_address
from kubette.schema import ownership

SCALE = Form("autoscaling/v1", "Scale")
SCALE_COLUMNS = (
    NAME._replace(format=""),
    field_column("Desired", "spec.replicas", 0, "integer"),
    field_column("Available", "status.replicas", 0, "integer"),
    AGE,
)

_VALID = fields(metadata=common_metadata, spec=fields(replicas=non_negative))


def scale_view(parent: Object, scale: Scale) -> Object:
    meta: Object = {}
    carry_over(meta, parent["metadata"], "name", "namespace", "uid", "resourceVersion", "creationTimestamp")
    status = {"replicas": dig(parent, *scale.status_replicas, default=0), "selector": scale.selector(parent)}
    spec = {"replicas": dig(parent, *scale.spec_replicas, default=0)}
    return SCALE.normalize({"metadata": meta, "spec": spec, "status": status})


async def update_scale(writes: Writes, request: Request, resource: Resource, scale: Scale) -> Single:
    """An update or patch. Raises Stale if another write came in between."""
    storage = writes.storage
    current = await storage.get(resource, request.key)
    request.size = max(request.size, len(current.data))
    parent, now = current.decode(), storage.clock.now()
    old = scale_view(parent, scale)
    put(old["metadata"], "managedFields", ownership.scale_owners(parent, scale.spec_replicas))
    write = Write("UPDATE", request, resource, SCALE, {}, old, now, storage.gates)
    write.obj = propose(write)
    match_address(request, write.obj)
    check_preconditions(write, current)
    await mutate(writes.admission, write)
    _VALID(root := Field.root(write.obj))
    if root.findings.errors:
        raise Invalid.of(SCALE.group, SCALE.kind, request.name, root.findings.errors)
    await writes.admission.validate(write)

    scaled = holder = current.decode()
    for step in scale.spec_replicas[:-1]:
        holder = holder.setdefault(step, {})
    holder[scale.spec_replicas[-1]] = dig(write.obj, "spec", "replicas", default=0)
    owners = ownership.parent_owners(parent, scale.spec_replicas, write.obj["metadata"].get("managedFields", []))
    put(scaled["metadata"], "managedFields", owners)
    parent_write = replace(write, form=resource.form, obj=scaled, old=parent, shaped=frozenset())
    saved = await writes.replace(parent_write, resource.main_part, current, admission=None)
    return Single(Document.of(scale_view(saved.decode(), scale)))
