"""Server-side apply."""

from itertools import islice

from kubette.api.fields import quote
from kubette.api.objects import Object, dig, put
from kubette.api.status import ApiError, BadRequest
from kubette.schema.model import Schema
from kubette.schema.ownership.conflicts import refuse_conflicts
from kubette.schema.ownership.entries import (
    APPLY,
    Manager,
    entry_for,
    listed,
    owner_of,
    stored_entries,
    union_of,
)
from kubette.schema.ownership.fieldset import Path, difference
from kubette.schema.ownership.last_applied import KUBECTL, applied_by_client, with_last_applied
from kubette.schema.ownership.merge import merged, pruned
from kubette.schema.ownership.shapes import applied_fields
from kubette.schema.ownership.typecheck import type_errors
from kubette.schema.ownership.updates import (
    changes_between,
    disown,
    empty_object,
    fit_to_schema,
    not_ignored,
    ownable,
    record_update,
    without_entries,
)

_MOST_ERRORS_SHOWN = 20


def apply(
    live: Object | None, config: Object, schema: Schema, manager: Manager, ignored: tuple[Path, ...], *, force: bool
) -> Object:
    """The object after `manager` applies `config`, with its managedFields. It is not yet decoded or defaulted."""
    _check(config, schema, manager)
    others = stored_entries(live)
    if not schema.go_type:
        fit_to_schema(others, schema, manager.api_version)
    old = empty_object(schema) if live is None else without_entries(live)
    if live is not None and not others:
        everything = changes_between(empty_object(schema), old, schema, ignored)
        record_update(others, everything, manager._replace(name="before-first-apply"))

    claimed = not_ignored(applied_fields(config, schema), ignored)
    entry = entry_for(manager, APPLY, ownable(claimed))
    previous = others.pop(owner_of(entry), {})
    new = merged(old, config, schema)
    if previous:
        owned = union_of([claimed, *(other["fieldsV1"] for other in others.values())])
        new = pruned(new, schema, previous["fieldsV1"], owned)

    changes = changes_between(old, new, schema, ignored)
    if not force:
        inherited = applied_by_client(old, schema, manager.api_version) if manager.name == KUBECTL else {}
        refuse_conflicts(others, difference(changes.written, inherited))
    disown(others, changes)
    if new == old:
        put(entry, "time", previous.get("time"))

    metadata = dict(new.get("metadata") or {})
    put(metadata, "managedFields", listed(others | {owner_of(entry): entry}))
    result: Object = new | {"metadata": metadata}
    return with_last_applied(result, config) if manager.name == KUBECTL else result


def _check(config: Object, schema: Schema, manager: Manager) -> None:
    if (version := config.get("apiVersion")) != manager.api_version:
        raise BadRequest(f"invalid object type: the apiVersion is {quote(version)}, not {quote(manager.api_version)}")
    if isinstance(dig(config, "metadata", "managedFields"), list):
        raise BadRequest("metadata.managedFields must be nil")
    if errors := list(islice(type_errors(config, schema), _MOST_ERRORS_SHOWN)):
        namespace, name = (dig(config, "metadata", field, default="") for field in ("namespace", "name"))
        subject = f"{namespace}/{name}; {version if '/' in manager.api_version else f'/{version}'}"
        summary = errors[0] if len(errors) == 1 else "\n  ".join(["errors:", *errors])
        raise ApiError(f"failed to create typed patch object ({subject}, Kind={config.get('kind')}): {summary}")
