"""A write as webhooks and policies are shown it, in the version that they asked for."""

from typing import NamedTuple

from kubette.api.ids import NAMESPACES
from kubette.api.objects import Object, clone, dig, put
from kubette.registry.form import Form
from kubette.registry.resource import Resource, Write
from kubette.rules.identities import user_info


def target_name(write: Write) -> str:
    """Empty while a name is still to be generated."""
    return write.request.name or str(dig(write.obj, "metadata", "name", default=""))


def target_namespace(write: Write) -> str:
    """A Namespace counts as being inside itself."""
    return target_name(write) if write.resource.id == NAMESPACES else write.request.namespace


class Subject(NamedTuple):
    write: Write
    resource: Resource
    form: Form
    obj: Object | None
    old: Object | None

    @classmethod
    async def of(cls, write: Write, resource: Resource) -> "Subject":
        obj = None if write.operation == "DELETE" else write.obj
        # A subresource with a kind of its own, such as Scale, has that kind in every version.
        if resource is write.resource or write.form is not write.resource.form:
            return cls(write, resource, write.form, obj, write.old)
        obj, old = [each and await _convert(each, write.resource, resource) for each in (obj, write.old)]
        return cls(write, resource, resource.form, obj, old)

    async def replace_object(self, obj: Object) -> None:
        write = self.write
        write.obj = obj if self.form is write.form else await _convert(obj, self.resource, write.resource)

    def request(self) -> Object:
        """An AdmissionRequest, without its uid and objects."""
        write, request = self.write, self.write.request
        described: Object = {
            "kind": _kind(self.form),
            "resource": _resource(self.resource),
            "requestKind": _kind(write.form),
            "requestResource": _resource(write.resource),
            "operation": write.operation,
            "userInfo": user_info(request.user),
            "dryRun": request.dry_run,
            "options": _options(write),
        }
        put(described, "subResource", request.subresource)
        put(described, "requestSubResource", request.subresource)
        put(described, "name", target_name(write))
        put(described, "namespace", target_namespace(write))
        return described


async def _convert(obj: Object, source: Resource, target: Resource) -> Object:
    stored = await source.conversion.to_stored(clone(obj)) if source.conversion else clone(obj)
    return (await target.conversion.from_stored([stored]))[0] if target.conversion else stored


def _kind(form: Form) -> Object:
    return {"group": form.group, "version": form.version, "kind": form.kind}


def _resource(resource: Resource) -> Object:
    return {"group": resource.id.group, "version": resource.id.version, "resource": resource.id.plural}


def _options(write: Write) -> Object | None:
    if write.operation == "CONNECT":
        return None
    head, query = {"kind": f"{write.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}, write.request.options
    if write.operation == "DELETE":
        return {**write.request.body, **head}
    options: Object = dict(head)
    put(options, "dryRun", query.all("dryRun"))
    for name in ("fieldManager", "fieldValidation"):
        put(options, name, query.text(name))
    return options
