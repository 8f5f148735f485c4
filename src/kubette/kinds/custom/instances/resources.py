"""Makes a `Resource` of each served version of a definition."""

from collections.abc import Callable, Iterator

from kubette.api.fields import quote
from kubette.api.ids import ResourceId
from kubette.api.objects import Object, carry_over, clone, dig, finalizers_of
from kubette.api.versions import version_rank
from kubette.kinds.custom.instances.columns import columns_of
from kubette.kinds.custom.instances.validation import Validation, steps_of
from kubette.kinds.custom.instances.versions import Versions, VersionView
from kubette.registry.form import Form
from kubette.registry.metadata import UNQUALIFIED_FINALIZERS
from kubette.registry.resource import Part, Resource, Scale, Strategy, Subresource, Write, selectable

_VERBS = ("delete", "deletecollection", "get", "list", "patch", "create", "update", "watch")


def served_resources(definition: Object, versions: Versions, admit: Callable[[Object], None]) -> Iterator[Resource]:
    spec, names = definition["spec"], definition["status"]["acceptedNames"]
    for version in sorted(spec["versions"], key=lambda each: version_rank(each["name"])):
        if not version["served"]:
            continue
        resource_id = ResourceId(spec["group"], version["name"], spec["names"]["plural"])
        form, subresources = versions.forms[resource_id.api_version], version.get("subresources", {})
        validation = Validation(version["schema"]["openAPIV3Schema"], subresources.get("scale", {}))
        view = VersionView(versions, form, admit)
        strategy = Strategy(
            default=form.default,
            prepare=lambda write: admit(write.obj),
            generation=_all_but("metadata", "status") if "status" in subresources else _all_but("metadata"),
            examine=validation,
            warn=_finalizer_warnings,
            unconditional_update=False,
            any_finalizer=True,
        )
        yield Resource(
            resource_id,
            form.kind,
            strategy,
            namespaced=spec["scope"] == "Namespaced",
            short_names=tuple(names.get("shortNames", ())),
            categories=tuple(names.get("categories", ())),
            verbs=_VERBS,
            subresources=list(_subresources(subresources, validation)),
            columns=list(columns_of(version)),
            fields={
                path: selectable(path) for each in version.get("selectableFields", ()) if (path := each["jsonPath"][1:])
            },
            conversion=view,
            needs_no_conversion=view.needs_no_conversion,
            is_outdated=view.is_outdated,
            singular=names.get("singular", ""),
            storage_version=versions.storage.version,
            list_kind=names.get("listKind", ""),
            deprecation=_deprecation(spec, version, form),
            custom_schema=form.custom_schema,
        )


def _all_but(*names: str) -> Callable[[Object], object]:
    return lambda obj: {name: value for name, value in obj.items() if name not in names}


def _subresources(declared: Object, validation: Validation) -> Iterator[Subresource]:
    if "status" in declared:
        yield Part("status", prepare=_keep_all_but_status, examine=validation)
    if scale := declared.get("scale"):
        selector = steps_of(scale.get("labelSelectorPath", ""))
        yield Scale(
            lambda obj: dig(obj, *selector, default="") if selector else "",
            steps_of(scale["specReplicasPath"]),
            steps_of(scale["statusReplicasPath"]),
        )


def _keep_all_but_status(write: Write) -> None:
    assert write.old is not None
    kept = clone(write.old)
    carry_over(kept, write.obj, "status")
    carry_over(kept["metadata"], write.obj["metadata"], "managedFields")
    write.obj = kept


def _finalizer_warnings(write: Write) -> Iterator[str]:
    for name in sorted(set(finalizers_of(write.obj)) - set(finalizers_of(write.old) if write.old else ())):
        if "/" not in name and name not in UNQUALIFIED_FINALIZERS:
            yield (
                f"metadata.finalizers: {quote(name)}: prefer a domain-qualified finalizer name"
                f"{' including a path (/)' * ('.' in name)} to avoid accidental conflicts with other finalizer writers"
            )


def _deprecation(spec: Object, version: Object, form: Form) -> str:
    if not version.get("deprecated"):
        return ""
    current = [each["name"] for each in spec["versions"] if each["served"] and not each.get("deprecated")]
    best = min([version["name"], *current], key=version_rank)
    advice = f"; use {spec['group']}/{best} {form.kind}" * (best != version["name"])
    return str(version.get("deprecationWarning", f"{form.api_version} {form.kind} is deprecated{advice}"))
