"""Binding: how a scheduler assigns a pod to a node."""

from kubette.api.checks import fields, one_of, required
from kubette.api.conditions import set_condition
from kubette.api.fields import Field
from kubette.api.ids import PODS
from kubette.api.objects import Object, annotations_of, is_terminating, key_of, name_of, put
from kubette.api.replies import Document, Single
from kubette.api.status import ApiError, BadRequest, Conflict, success
from kubette.registry.catalog import Catalog
from kubette.registry.deletes import check_identity
from kubette.registry.form import Form
from kubette.registry.pipeline import until_fresh
from kubette.registry.resource import Write
from kubette.registry.storage import Storage

BINDING = Form("v1", "Binding")

_BOUND = Single(Document.of(success(code=201)), 201)
_VALID = fields(target=fields(kind=one_of("Node"), name=required()))


async def bind(storage: Storage, catalog: Catalog, write: Write) -> Single:
    binding = write.obj
    if write.request.name and write.request.name != name_of(binding):
        raise BadRequest("name in URL does not match name in Binding object")
    _VALID(root := Field.root(binding))
    if errors := [str(error) for error in root.findings.errors]:
        raise ApiError(errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]")
    if not name_of(binding):
        raise BadRequest("Name parameter required.")

    async def assign() -> Single:
        current = await storage.get(catalog[PODS], key_of(binding))
        check_identity(catalog[PODS], pod := current.decode(), binding["metadata"])
        if obstacle := _obstacle(pod):
            raise Conflict.of(PODS._replace(plural="pods/binding"), name_of(pod), f"pod {name_of(pod)} {obstacle}")
        pod["spec"]["nodeName"] = binding["target"]["name"]
        put(pod["metadata"], "annotations", {**annotations_of(pod), **annotations_of(binding)})
        set_condition(pod["status"], "PodScheduled", True, write.now, lastProbeTime=None)
        if not write.request.dry_run:
            await storage.save(catalog[PODS], pod, current.revision)
        return _BOUND

    return await until_fresh(assign)


def _obstacle(pod: Object) -> str:
    if is_terminating(pod):
        return "is being deleted, cannot be assigned to a host"
    if node := pod["spec"].get("nodeName"):
        return f'is already assigned to node "{node}"'
    return "has non-empty .spec.schedulingGates" if pod["spec"].get("schedulingGates") else ""
