"""Delete, with preconditions, grace periods, finalizers and propagation."""

from contextlib import suppress
from dataclasses import replace

from kubette.api.checks import fields, one_of
from kubette.api.fields import Field
from kubette.api.objects import Object, dig, finalizers_of, is_terminating, put, uid_of
from kubette.api.replies import Document, Single
from kubette.api.request import Options, Request
from kubette.api.status import ApiError, Conflict, details_of, success
from kubette.api.timestamps import format_time, parse_time
from kubette.base.clock import Instant
from kubette.registry.form import Form
from kubette.registry.guards import Admission
from kubette.registry.metadata import FOREGROUND, ORPHAN
from kubette.registry.options import check_options, dry_run_values
from kubette.registry.resource import Resource, Strategy, Write
from kubette.registry.storage import Storage
from kubette.schema.decode import DecodeError
from kubette.store.contract import Stale

_FINALIZER_OF_POLICY = {"Foreground": FOREGROUND, "Background": "", "Orphan": ORPHAN}
_IDENTITY = {"uid": ("UID", "deleted and then recreated"), "resourceVersion": ("ResourceVersion", "modified")}
# Keeps a deletionTimestamp within the years that RFC 3339 can write.
_LONGEST_GRACE_SECONDS = 2**32


def _one_way_to_orphan(options: Field) -> None:
    if options["orphanDependents"].is_set and options["propagationPolicy"].is_set:
        options["propagationPolicy"].invalid("orphanDependents and deletionPropagation cannot be both set")


_DELETE_OPTIONS = fields(_one_way_to_orphan, propagationPolicy=one_of(*_FINALIZER_OF_POLICY), dryRun=dry_run_values)


def with_delete_options(request: Request) -> Request:
    """The request with checked DeleteOptions as its body, whether they came in the body or in the query."""
    query, given = request.options, request.body
    if given is None:
        given = {
            "gracePeriodSeconds": query.number("gracePeriodSeconds"),
            "propagationPolicy": query.firsts().get("propagationPolicy"),
            "preconditions": {name: query.text(name) for name in _IDENTITY if name in query} or None,
            "orphanDependents": query.flag("orphanDependents") if "orphanDependents" in query else None,
        }
    if (kind := dig(given, "kind") or "DeleteOptions") != "DeleteOptions":
        raise ApiError(f"the body of a deletion must be DeleteOptions, not {kind}")
    try:
        options = Form("v1", "DeleteOptions").normalize(given)
    except DecodeError as error:
        raise ApiError(str(error)) from None
    del options["metadata"]
    put(options, "dryRun", options.get("dryRun") or query.all("dryRun"))
    check_options("DeleteOptions", options, _DELETE_OPTIONS)
    dry_run = [("dryRun", value) for value in options.get("dryRun", ())]
    return replace(request, body=options, options=Options([*query.pairs(), *dry_run]))


async def delete(storage: Storage, admission: Admission | None, request: Request, resource: Resource) -> Single:
    """The request's body holds its DeleteOptions. Raises Stale if another write came in between."""
    current = await storage.get(resource, request.key)
    old, options, strategy = current.decode(), request.body, resource.strategy
    check_delete_preconditions(resource, old, options.get("preconditions") or {})
    if strategy.orphaning_warning and not options.keys() & {"propagationPolicy", "orphanDependents"}:
        request.warnings.append(strategy.orphaning_warning)
    write = Write("DELETE", request, resource, resource.form, old, old, storage.clock.now(), storage.gates)
    if admission:
        await admission.mutate(write)
        await admission.validate(write)
    obj = current.decode()
    stays = _mark(obj, options, strategy, write.now)
    # Watchers see an object with a grace period become terminating, even if that period is zero.
    if marked := obj != old and (stays or bool(strategy.grace_period)):
        current = Document.of(obj) if request.dry_run else await storage.save(resource, obj, current.revision)
    if stays:
        return Single(current, 202 if options.get("orphanDependents") is False else 200)
    removed = current if request.dry_run else await (_finish if marked else remove)(storage, write, current)
    if strategy.returns_deleted:
        return Single(removed)
    details = details_of(resource.id.group, resource.id.plural, request.name) | {"uid": uid_of(old)}
    return Single(Document.of(success(details), removed.revision))


async def remove(storage: Storage, write: Write, current: Document) -> Document:
    async with write.resource.strategy.around(write):
        return await storage.remove(write.resource, current.key, current.revision)


async def _finish(storage: Storage, write: Write, marked: Document) -> Document:
    """Remove an object that this request made terminating. Its node may be quicker, and a successor must stay."""
    latest: Document | None = marked
    while latest and (latest is marked or uid_of(latest.decode()) == uid_of(write.obj)):
        with suppress(Stale):
            return await remove(storage, write, latest)
        latest = await storage.find(write.resource, marked.key)
    return marked


def check_delete_preconditions(resource: Resource, obj: Object, preconditions: Object) -> None:
    meta = obj["metadata"]
    for name, (title, cause) in _IDENTITY.items():
        if (wanted := preconditions.get(name, meta[name])) != meta[name]:
            why = f"the {title} in the precondition ({wanted}) does not match the {title} in record ({meta[name]})"
            kind = resource.id._replace(plural=resource.kind)
            raise Conflict.of(kind, meta["name"], f"{why}. The object might have been {cause}")


def check_identity(resource: Resource, obj: Object, preconditions: Object) -> None:
    """The same check as other writes make and word it."""
    meta = obj["metadata"]
    for name, (title, _) in _IDENTITY.items():
        if (wanted := preconditions.get(name) or meta[name]) != meta[name]:
            why = f"Precondition failed: {title} in precondition: {wanted}, {title} in object meta: {meta[name]}"
            raise Conflict.of(resource.id, meta["name"], why)


def _mark(obj: Object, options: Object, strategy: Strategy, now: Instant) -> bool:
    """Make the object terminating, and say whether it has to stay for now."""
    meta, asked = obj["metadata"], options.get("gracePeriodSeconds")
    if asked is not None:
        asked = min(1 if asked < 0 else asked, _LONGEST_GRACE_SECONDS)
    if not is_terminating(obj):
        grace = min(strategy.grace_period(obj, asked), _LONGEST_GRACE_SECONDS) if strategy.grace_period else 0
        meta["deletionTimestamp"], meta["deletionGracePeriodSeconds"] = format_time(now + grace), grace
        if meta.get("generation"):
            meta["generation"] += 1
        strategy.begin_deletion(obj, now)
    elif grace := meta.get("deletionGracePeriodSeconds"):
        # A running grace period can only be shortened, and still counts from its start.
        if asked is None or asked >= grace:
            return True
        meta["deletionTimestamp"] = format_time(parse_time(meta["deletionTimestamp"]) - grace + asked)
        meta["deletionGracePeriodSeconds"] = asked
    if strategy.has_dependents:
        _set_propagation(obj, options, strategy)
    return bool(dig(meta, "deletionGracePeriodSeconds") or finalizers_of(obj) or strategy.held(obj))


def _set_propagation(obj: Object, options: Object, strategy: Strategy) -> None:
    """Leave the finalizer that tells the garbage collector what to do with dependents."""
    finalizers = finalizers_of(obj)
    if "orphanDependents" in options:
        wanted = ORPHAN if options["orphanDependents"] else ""
    elif "propagationPolicy" in options:
        wanted = _FINALIZER_OF_POLICY[options["propagationPolicy"]]
    else:
        present = (name for name in finalizers if name in (ORPHAN, FOREGROUND))
        wanted = next(present, ORPHAN if strategy.orphans_by_default else "")
    kept = [name for name in finalizers if name == wanted or name not in (ORPHAN, FOREGROUND)]
    put(obj["metadata"], "finalizers", [*kept, wanted] if wanted and wanted not in kept else kept)
