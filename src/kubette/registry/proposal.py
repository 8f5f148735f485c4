"""The object that a create, update or patch asks for: decoded, defaulted, and with its fields' owners."""

from typing import Any

from kubette.api.fields import FieldError, quote
from kubette.api.objects import Object, carry_over, dig, put
from kubette.api.request import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Request
from kubette.api.status import ApiError, BadRequest, Invalid
from kubette.api.timestamps import format_time
from kubette.registry.form import Form
from kubette.registry.guards import Admission
from kubette.registry.options import MOST_MANAGER_LENGTH
from kubette.registry.resource import FieldPath, Write
from kubette.registry.shaping import Shaped, bulky_parts, normalize
from kubette.schema import ownership
from kubette.schema.bodies import paths_in
from kubette.schema.decode import DecodeError
from kubette.schema.model import RepeatedKey
from kubette.schema.patch import json_patch, merge_patch, strategic_patch, unknown_operation_fields


def propose(write: Write, resets: tuple[FieldPath, ...] = ()) -> Object:
    """What the write's request makes of its old object."""
    request, form, live, now = write.request, write.form, write.old, write.now
    write.shaped = bulky_parts(form, live)
    name = request.options.text("fieldManager") or request.agent.partition("/")[0][:MOST_MANAGER_LENGTH] or "unknown"
    manager = ownership.Manager(name, form.api_version, request.subresource, format_time(now))
    if request.patch_type == APPLY_PATCH:
        _check_type(form, request.body, complete=True)
        merged = ownership.apply(live, request.body, form.schema, manager, resets, force=request.options.flag("force"))
        obj = _decode_applied(request, form, ownership.without_entries(merged), write.shaped)
        carry_over(obj["metadata"], merged["metadata"], "managedFields")
        return obj
    if request.verb == "patch" and live is not None:
        sent = _without_stored_entries(_patched(request, form, live), live)
        obj = _decode_patched(request, form, sent, write.shaped)
    else:
        sent = _without_stored_entries(request.body, live)
        obj = _decode_whole(request, form, sent, write.shaped)
        if live is None:
            carry_over(obj["metadata"], {}, "deletionTimestamp", "deletionGracePeriodSeconds")
    if dig(sent, "metadata", "managedFields") == []:
        # Decoding drops an empty list, but this one asks for a reset.
        obj["metadata"]["managedFields"] = []
    put(obj["metadata"], "managedFields", ownership.track_update(live, obj, form.schema, manager, resets))
    return obj


def _without_stored_entries(sent: Any, live: Object | None) -> Any:
    """Most writers send back the managedFields that they read, which means the same as sending none."""
    stored = dig(live, "metadata", "managedFields")
    return ownership.without_entries(sent) if stored and stored == dig(sent, "metadata", "managedFields") else sent


def renormalized(write: Write, *, keep_nulls: bool = False) -> Object:
    """Upstream's store decodes and defaults once more, which shapes what `prepare` has added."""
    obj = normalize(write.form, ownership.without_entries(write.obj), write.shaped, keep_nulls=keep_nulls)
    put(obj["metadata"], "managedFields", write.obj["metadata"].get("managedFields"))
    return obj


async def mutate(admission: Admission, write: Write) -> None:
    """Run mutating admission, but keep the fields' owners if it leaves them unreadable. Repeated owners are dropped."""
    before = write.obj["metadata"].get("managedFields")
    await admission.mutate(write)
    write.shaped |= bulky_parts(write.form, write.obj)
    meta = write.obj["metadata"]
    if (after := meta.get("managedFields")) != before:
        entries = ownership.readable_entries(after or [])
        if entries is None:
            write.request.warnings.append(".metadata.managedFields was in an invalid state after admission")
        put(meta, "managedFields", before if entries is None else entries)
    owners = meta.get("ownerReferences", ())
    if len(owners) > 1 and len(distinct := {tuple(sorted(owner.items())): owner for owner in owners}) < len(owners):
        meta["ownerReferences"] = list(distinct.values())
        write.request.warnings.append(".metadata.ownerReferences contains duplicate entries, which were dropped")


def keeps_nulls(request: Request, form: Form) -> bool:
    """Other writes drop the nulls that a custom resource's schema does not allow. An apply is validated with them."""
    return request.patch_type == APPLY_PATCH and form.custom_schema is not None


def decode_body(request: Request, form: Form) -> Object:
    return _decode_whole(request, form, request.body, frozenset())


def _decode_whole(request: Request, form: Form, body: Any, shaped: Shaped) -> Object:
    if form.custom_schema and isinstance(kind := dig(body, "kind"), str) and kind not in ("", form.kind):
        error = FieldError("FieldValueInvalid", "kind", f"must be {form.kind}", kind)
        raise Invalid.of(form.group, kind, str(dig(body, "metadata", "name", default="")), [error])
    _check_type(form, body, complete=form.custom_schema is not None)
    try:
        return _decode(request, form, body, shaped)
    except DecodeError as error:
        raise BadRequest(
            f'{form.kind} in version "{form.version}" cannot be handled as a {form.kind}: {error}'
        ) from None


def _patched(request: Request, form: Form, live: Object) -> Any:
    if request.patch_type == JSON_PATCH:
        return json_patch(live, request.body)
    if request.patch_type == MERGE_PATCH:
        return merge_patch(live, request.body)
    return strategic_patch(live, request.body, form.schema)


def _decode_patched(request: Request, form: Form, patched: Any, shaped: Shaped) -> Object:
    try:
        if request.patch_type != STRATEGIC_PATCH:
            _check_type(form, patched, complete=False)
        return _decode(request, form, patched, shaped)
    except (DecodeError, BadRequest) as error:
        raise Invalid.of("", "", "", [FieldError("FieldValueInvalid", "patch", str(error), "")]) from None


def _decode_applied(request: Request, form: Form, merged: Object, shaped: Shaped) -> Object:
    if request.duplicate_fields and request.options.text("fieldValidation") == "Strict":
        slips = (_slip("duplicate", path) for path in request.duplicate_fields)
        raise BadRequest(f"error strict decoding YAML: {', '.join(slips)}")
    try:
        return _decode(request, form, merged, shaped)
    except DecodeError as error:
        raise ApiError(f"failed to convert new object to proper version: {error}") from None


def _decode(request: Request, form: Form, value: Any, shaped: Shaped) -> Object:
    unknown: list[str] = []
    obj = normalize(form, value, shaped, unknown, keep_nulls=keeps_nulls(request, form))
    if not (unknown or request.duplicate_fields or request.patch_type == JSON_PATCH):
        return obj
    found = [("duplicate", path) for path in request.duplicate_fields] + [("unknown", path) for path in unknown]
    if request.duplicate_fields and unknown and not request.patch_type:
        places = {path: place for place, path in enumerate(paths_in(value))}
        found.sort(key=lambda slip: places.get(slip[1], 0))
    slips = [_slip(*each) for each in found]
    if request.patch_type == JSON_PATCH:
        slips += [f"json patch unknown field {quote(path)}" for path in unknown_operation_fields(request.body)]
    strictness = request.options.text("fieldValidation")
    if slips and strictness == "Strict":
        raise DecodeError(f"strict decoding error: {', '.join(slips)}")
    if strictness != "Ignore":
        request.warnings += slips
    return obj


def _slip(fault: str, path: str) -> str:
    if isinstance(path, RepeatedKey):
        return f"line {path.line}: key {quote(path.key)} already set in map"
    return f"{fault} field {quote(path)}"


def _check_type(form: Form, body: Any, *, complete: bool) -> None:
    """A body may leave out its kind and apiVersion unless it has to be `complete`, but may not name others."""
    if not isinstance(body, dict):
        raise BadRequest(f"the body must be a {form.kind} object, not {quote(body)[:40]}")
    older = form.older_api_version
    api_version = older if older and body.get("apiVersion") == older else form.api_version
    for name, expected in (("kind", form.kind), ("apiVersion", api_version)):
        if (given := body.get(name) or "") != expected and (given or complete):
            title = "API version" if name == "apiVersion" else name
            raise BadRequest(f"the {title} in the data ({given}) does not match the expected {title} ({expected})")
