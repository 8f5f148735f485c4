"""The refusal of an apply that would change fields that others own."""

from kubette.api.fields import quote
from kubette.api.status import Conflict
from kubette.schema.ownership.entries import UPDATE, Entries, Owner
from kubette.schema.ownership.fieldset import FieldSet, describe, intersection


def refuse_conflicts(others: Entries, written: FieldSet) -> None:
    contested = {
        _described(owner): list(describe(common))
        for owner in sorted(others, key=lambda owner: owner.name)
        if (common := intersection(others[owner]["fieldsV1"], written))
    }
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {who}", "field": path}
        for who, paths in contested.items()
        for path in paths
    ]
    if len(causes) == 1:
        raise Conflict(
            f"Apply failed with 1 conflict: {causes[0]['message']}: {causes[0]['field']}", {"causes": causes}
        )
    if causes:
        summary = "\n".join("\n- ".join([f"conflicts with {who}:", *paths]) for who, paths in contested.items())
        raise Conflict(f"Apply failed with {len(causes)} conflicts: {summary}", {"causes": causes})


def _described(owner: Owner) -> str:
    subresource = f" with subresource {quote(owner.subresource)}" if owner.subresource else ""
    version = f" using {owner.api_version}" if owner.operation == UPDATE else ""
    return quote(owner.name) + subresource + version
