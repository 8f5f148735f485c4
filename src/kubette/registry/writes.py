"""Create, update and patch."""

import uuid
from dataclasses import replace
from itertools import islice

import msgspec

from kubette.api.fields import Field, FieldError
from kubette.api.names import SUFFIX_LENGTH, name_suffix
from kubette.api.objects import (
    Object,
    carry_over,
    clone,
    finalizers_of,
    identical,
    is_terminating,
    name_of,
    put,
    uid_of,
)
from kubette.api.replies import Document, Single, parse_revision
from kubette.api.request import APPLY_PATCH, Request
from kubette.api.status import AlreadyExists, ApiError, BadRequest, Conflict, Invalid, NotFound, RequestEntityTooLarge
from kubette.api.timestamps import format_time
from kubette.base.tasks import aside
from kubette.registry.deletes import check_identity, remove
from kubette.registry.gated_fields import drop_gated_fields
from kubette.registry.guards import Admission, Authorization
from kubette.registry.metadata import validate_metadata
from kubette.registry.proposal import decode_body, keeps_nulls, mutate, propose, renormalized
from kubette.registry.resource import FieldPath, Part, Resource, Write
from kubette.registry.storage import Storage
from kubette.store.contract import Overtaken, Stale
from kubette.store.guards import guarded

# No body is this large, but defaults, managedFields and patches add up.
MOST_OBJECT_BYTES = 8 * 2**20
_MOST_WARNINGS = 1000
_LONGEST_PREFIX = 63 - SUFFIX_LENGTH
_NAMING_ATTEMPTS = 8
_SERVER_FIELDS = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink")
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"


class Writes:
    def __init__(self, storage: Storage, admission: Admission, authorization: Authorization) -> None:
        self.storage, self.admission, self._authorization = storage, admission, authorization

    async def create(self, request: Request, resource: Resource) -> Single:
        """Raises Overtaken if what admitted it no longer holds."""
        for _ in range(_NAMING_ATTEMPTS):
            write = await self._propose(request, resource, resource.main_part, None)
            generated = not name_of(write.obj)
            try:
                return await self._insert(write)
            except Overtaken:
                raise
            except Stale:
                if not generated:
                    break
        taken = AlreadyExists.of(resource.id, name_of(write.obj))
        if write.obj["metadata"].get("generateName"):
            why = f"{taken}, the server was not able to generate a unique name for the object"
            raise AlreadyExists(why, {**(taken.details or {}), "retryAfterSeconds": 1})
        raise taken

    async def update(self, request: Request, resource: Resource, part: Part) -> Single:
        """An update or patch. Raises Stale if another write came in between."""
        current = await self.storage.find(resource, request.key)
        if current is None:
            return await self._create_in_passing(request, resource)
        request.size = max(request.size, len(current.data))
        write = await self._propose(request, resource, part, current.decode())
        check_preconditions(write, current)
        await mutate(self.admission, write)
        return Single(await self.replace(write, part, current, self.admission))

    async def _create_in_passing(self, request: Request, resource: Resource) -> Single:
        by_update = request.verb == "update" and resource.strategy.create_on_update
        if request.subresource or not (by_update or request.patch_type == APPLY_PATCH):
            if request.verb == "update":
                match_address(request, await aside(request.is_large, decode_body, request, resource.form))
            raise NotFound.of(resource.id, request.name)
        await self._authorization.require(replace(request, verb="create"))
        write = await self._propose(request, resource, resource.main_part, None)
        if uid := uid_of(write.obj):
            why = f"uid mismatch: the provided object specified UID {uid}, and no existing object was found"
            raise Conflict.of(resource.id, request.name, why)
        write.obj["metadata"].pop("resourceVersion", None)
        return await self._insert(write)

    async def _propose(self, request: Request, resource: Resource, part: Part, old: Object | None) -> Write:
        now, gates = self.storage.clock.now(), self.storage.gates
        write = Write("UPDATE" if old else "CREATE", request, resource, resource.form, {}, old, now, gates)
        write.obj = await aside(request.is_large, propose, write, part.resets + part.unowned)
        match_address(request, write.obj)
        return write

    async def _insert(self, write: Write) -> Single:
        carry_over(write.obj["metadata"], {}, *_SERVER_FIELDS)
        await mutate(self.admission, write)
        resource, meta, random = write.resource, write.obj["metadata"], self.storage.random
        match_address(write.request, write.obj)
        meta["uid"] = str(uuid.UUID(int=random.getrandbits(128), version=4))
        meta["creationTimestamp"] = format_time(write.now)
        if not meta.get("name") and (prefix := meta.get("generateName")):
            meta["name"] = prefix[:_LONGEST_PREFIX] + name_suffix(random)
        if not resource.strategy.status_on_create:
            _restore(write.obj, {}, resource.main_part.resets)
        async with resource.strategy.around(write):
            await _prepare_and_validate(write, resource.main_part)
            await self.admission.validate(write)
            _check_size(write, 0)
            if not write.request.dry_run:
                if parse_revision(write.obj["metadata"].get("resourceVersion", "")):
                    raise ApiError("resourceVersion should not be set on objects to be created")
                return Single(await self._save(write, 0), 201)
            document = Document.of(write.obj)
            if await self.storage.store.get(resource.stored_as, document.key):
                raise Stale
            return Single(document, 201)

    async def replace(self, write: Write, part: Part, current: Document, admission: Admission | None) -> Document:
        """The rest of an update, once the new object has passed mutating admission."""
        resource, old, meta = write.resource, write.old, write.obj["metadata"]
        assert old is not None
        match_address(write.request, write.obj)
        carry_over(meta, old["metadata"], "generation", "creationTimestamp", "resourceVersion", "selfLink")
        meta.setdefault("uid", uid_of(old))
        if is_terminating(old):
            meta["deletionTimestamp"] = old["metadata"]["deletionTimestamp"]
        if (grace := old["metadata"].get("deletionGracePeriodSeconds")) is not None:
            meta.setdefault("deletionGracePeriodSeconds", grace)
        _restore(write.obj, old, part.resets)
        async with resource.strategy.around(write):
            await _prepare_and_validate(write, part)
            if admission:
                await admission.validate(write)
            if _same(write.obj, old) and not await self.storage.is_outdated(resource, current.key):
                return current
            _check_size(write, len(current.data))
            if write.request.dry_run:
                return Document.of(write.obj)
            if not _frees_for_removal(write):
                return await self._save(write, current.revision)
            removed = await remove(self.storage, replace(write, operation="DELETE", obj=old), current)
            return Document.of(write.obj, removed.revision)

    async def _save(self, write: Write, expected: int) -> Document:
        with guarded(*write.guards):
            return await self.storage.save(write.resource, write.obj, expected)


def match_address(request: Request, obj: Object) -> None:
    """The object must be the one that the URL names."""
    meta = obj["metadata"]
    if request.namespace and meta.get("namespace", request.namespace) != request.namespace:
        raise BadRequest("the namespace of the provided object does not match the namespace sent on the request")
    put(meta, "namespace", request.namespace)
    if request.verb != "create" and name_of(obj) != request.name:
        raise BadRequest(f"the name of the object ({name_of(obj)}) does not match the name on the URL ({request.name})")


def check_preconditions(write: Write, current: Document) -> None:
    request, resource, is_view = write.request, write.resource, write.form is not write.resource.form
    if write.old and (request.verb == "update" or is_view):
        check_identity(resource, write.old, {"uid": uid_of(write.obj)})
    if (revision := parse_revision(version := write.obj["metadata"].get("resourceVersion", ""))) is None:
        raise ApiError(f'invalid resource version: "{version}"')
    if revision not in (0, current.revision):
        raise Conflict.of(resource.id, request.name, _MODIFIED)
    if not (revision or resource.strategy.unconditional_update or is_view):
        error = FieldError("FieldValueInvalid", "metadata.resourceVersion", "must be specified for an update", 0)
        raise Invalid.of(resource.id.group, resource.id.plural, request.name, [error])


def _check_size(write: Write, before: int) -> None:
    if write.request.is_large and len(msgspec.json.encode(write.obj)) > max(MOST_OBJECT_BYTES, before):
        raise RequestEntityTooLarge(f"Request entity too large: an object's limit is {MOST_OBJECT_BYTES}")


def _restore(obj: Object, old: Object, paths: tuple[FieldPath, ...]) -> None:
    for *parents, name in paths:
        target, source = obj, old
        for parent in parents:
            target, source = target.setdefault(parent, {}), source.get(parent) or {}
        # A copy, since `prepare` may go on to change it.
        carry_over(target, {name: clone(source[name])} if name in source else {}, name)


async def _prepare_and_validate(write: Write, part: Part) -> None:
    root = await aside(write.request.is_large, _prepare_and_check, write, part)
    if part.examine:
        await part.examine(write, root)
    if root.findings.errors:
        raise Invalid.of(write.resource.id.group, write.resource.kind, name_of(write.obj), root.findings.errors)
    write.request.warnings += await aside(
        write.request.is_large, lambda: list(islice(part.warn(write), _MOST_WARNINGS))
    )


def _prepare_and_check(write: Write, part: Part) -> Field:
    resource, old = write.resource, write.old
    if not resource.custom_schema:
        drop_gated_fields(write.form.schema, write.obj, old, write.gates)
    part.prepare(write)
    with_nulls = keeps_nulls(write.request, write.form) and renormalized(write, keep_nulls=True)
    obj = write.obj = renormalized(write)
    if (versioned := resource.strategy.generation) and (old is None or not identical(versioned(obj), versioned(old))):
        obj["metadata"]["generation"] = old["metadata"].get("generation", 0) + 1 if old else 1
    root = Field.root(with_nulls or obj, old, write.gates)
    validate_metadata(root["metadata"], resource)
    part.validate(root)
    return root


def _same(obj: Object, old: Object) -> bool:
    """Whether nothing differs but, at most, the times in managedFields."""

    def timeless(meta: Object) -> Object:
        return meta | {"managedFields": [entry | {"time": None} for entry in meta.get("managedFields", ())]}

    return identical(obj | {"metadata": None}, old | {"metadata": None}) and (
        timeless(obj["metadata"]) == timeless(old["metadata"])
    )


def _frees_for_removal(write: Write) -> bool:
    """Whether this update takes the last finalizer off an object whose grace period is over."""
    obj = write.obj
    waiting = obj["metadata"].get("deletionGracePeriodSeconds") or finalizers_of(obj)
    return is_terminating(obj) and not waiting and not write.resource.strategy.held(obj)
