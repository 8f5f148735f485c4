"""The rules of `metadata`, which all kinds share."""

from kubette.api.checks import (
    Rule,
    always,
    annotation_set,
    fields,
    immutable,
    label_set,
    named,
    non_negative,
)
from kubette.api.fields import Field, quote
from kubette.api.names import dns_label, qualified_name
from kubette.registry.resource import Resource
from kubette.schema.ownership import validate_managed_fields

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"
UNQUALIFIED_FINALIZERS = ("kubernetes", ORPHAN, FOREGROUND)


def _owner_references(references: Field) -> None:
    controllers = []
    for owner in references.value:
        api_version, kind = owner.get("apiVersion", ""), owner.get("kind", "")
        if api_version.count("/") > 1 or not api_version.rpartition("/")[2]:
            references.holding(owner)["apiVersion"].invalid("version must not be empty")
        for name in ("kind", "name", "uid"):
            if not owner.get(name):
                references.holding(owner)[name].invalid("must not be empty")
        if (api_version, kind) == ("v1", "Event"):
            references.holding(owner).invalid("/v1, Kind=Event is disallowed from being an owner")
        if owner.get("controller"):
            controllers.append(f"{kind}/{owner.get('name')}")
    if len(controllers) > 1:
        references.invalid(
            "Only one reference can have Controller set to true. "
            f'Found "true" in references for {controllers[0]} and {controllers[1]}'
        )


def _finalizers(finalizers: Field) -> None:
    for finalizer in finalizers.value:
        named(qualified_name)(finalizers.holding(finalizer))
    if ORPHAN in finalizers.value and FOREGROUND in finalizers.value:
        finalizers.invalid(f"finalizer {ORPHAN} and {FOREGROUND} cannot be both set")


def _changes(meta: Field) -> None:
    if not meta.updating:
        return
    finalizers = meta["finalizers"]
    if meta["deletionTimestamp"].old and (added := sorted(set(finalizers.value or ()) - set(finalizers.old or ()))):
        finalizers.forbidden(
            f"no new finalizers can be added if the object is being deleted, found new finalizers {quote(added)}"
        )
    for name in ("uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        immutable(meta[name])


common_metadata: Rule = fields(
    generation=non_negative,
    labels=label_set,
    annotations=annotation_set,
    ownerReferences=_owner_references,
    finalizers=_finalizers,
    managedFields=validate_managed_fields,
)
"""What holds for embedded metadata too."""

_NAMESPACE = fields(namespace=always(named(dns_label)))


def validate_metadata(meta: Field, resource: Resource) -> None:
    name_rule = named(resource.strategy.name_format)
    if prefix := meta["generateName"]:
        # A suffix will follow, so the prefix may end in a dash.
        name_rule(prefix.holding(f"{prefix.value[:-1]}a") if prefix.value[1:].endswith("-") else prefix)
    if not meta["name"]:
        meta["name"].missing("name or generateName is required")
    elif not meta.updating:
        name_rule(meta["name"])
    if resource.namespaced:
        _NAMESPACE(meta)
    common_metadata(meta)
    _changes(meta)
    if not resource.strategy.any_finalizer:
        for finalizer in meta["finalizers"]:
            if "/" not in finalizer.value and finalizer.value not in UNQUALIFIED_FINALIZERS:
                finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified")
