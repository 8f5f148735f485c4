"""The rules of a definition, down to its schemas."""

from collections.abc import Iterator

from kubette.api.checks import Rule, each, fields, immutable, must, named, one_of, required, unless_empty
from kubette.api.conditions import is_true
from kubette.api.fields import Field
from kubette.api.names import dns_1035_label, dns_subdomain
from kubette.api.objects import Object, dig, identical, name_of
from kubette.kinds.custom.definitions.approval import check_approval
from kubette.kinds.custom.definitions.conversion import check_conversion
from kubette.kinds.custom.definitions.schema import check_schema
from kubette.kinds.custom.definitions.structural import inexpressible
from kubette.kinds.custom.instances.effort import Effort
from kubette.kinds.custom.instances.extensions import kind_name
from kubette.kinds.custom.instances.formats import is_checked
from kubette.kinds.custom.keywords import every_node, follow

_MOST_SELECTABLE_FIELDS = 8
_MOST_WARNING_BYTES = 256
_LABEL = named(dns_1035_label)


def _among(*choices: str) -> Rule:
    return must(lambda value: value in choices, f"must be one of {','.join(choices)}")


def _path_under(*roots: str) -> Rule:
    prefixes = tuple(f"{root}." for root in roots)
    return must(lambda path: path.startswith(prefixes), f"should be a json path under {' or '.join(roots)}")


def _distinct_kinds(names: Field) -> None:
    if names["kind"] and names["kind"].value == names["listKind"].value:
        names["listKind"].invalid("kind and listKind may not be the same")


def _group(group: Field) -> None:
    if problems := dns_subdomain(group.value):
        group.invalid(",".join(problems))
    elif "." not in group.value:
        group.invalid("should be a domain with at least one dot")


def _column_path(column: Field) -> None:
    dotted = must(lambda path: path.startswith("."), "must be a simple json path starting with .")
    required(dotted)(column["JSONPath"].holding(column["jsonPath"].value))


def _deprecation_warning(version: Field) -> None:
    warning = version["deprecationWarning"]
    if not warning.is_set:
        return
    if not version["deprecated"]:
        warning.invalid("can only be set for deprecated versions")
    elif not warning:
        warning.invalid("must not be an empty string")
    elif len(warning.value.encode()) > _MOST_WARNING_BYTES:
        warning.invalid(f"must be <= {_MOST_WARNING_BYTES} characters long")
    elif not warning.value.isprintable():
        warning.invalid("must only contain printable UTF-8 characters")


check_names = fields(
    _distinct_kinds,
    plural=unless_empty(_LABEL),
    singular=_LABEL,
    kind=unless_empty(named(kind_name)),
    listKind=named(kind_name),
    shortNames=each(_LABEL),
    categories=each(_LABEL),
)
_SPEC = fields(
    group=required(_group),
    scope=required(one_of("Cluster", "Namespaced")),
    names=(fields(plural=required(), singular=required(), kind=required(), listKind=required()), check_names),
    versions=each(fields(_deprecation_warning, name=_LABEL)),
    preserveUnknownFields=must(
        lambda value: not value,
        "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead",
    ),
)
_ALWAYS_FIXED = fields(group=immutable, names=fields(plural=immutable))
_FIXED_ONCE_ESTABLISHED = fields(scope=immutable, names=fields(kind=immutable))
_COLUMNS = each(
    fields(
        _column_path,
        name=required(),
        type=required(_among("boolean", "date", "integer", "number", "string")),
        format=_among("byte", "date", "date-time", "double", "float", "int32", "int64", "password"),
    )
)
_SUBRESOURCES = fields(
    scale=fields(
        specReplicasPath=required(_path_under(".spec")),
        statusReplicasPath=required(_path_under(".status")),
        labelSelectorPath=unless_empty(_path_under(".spec", ".status")),
    )
)


def check_definition(definition: Field) -> None:
    spec, name = definition["spec"], name_of(definition.value)
    if definition.updating:
        _ALWAYS_FIXED(spec)
        if is_true(definition.old, "Established"):
            _FIXED_ONCE_ESTABLISHED(spec)
    elif name and name != f"{spec['names']['plural'].value}.{spec['group'].value}":
        definition["metadata"]["name"].invalid('must be spec.names.plural+"."+spec.group')
    _SPEC(spec)
    _versions(spec)
    _version_parts(spec)
    check_conversion(definition)
    check_names(definition["status"]["acceptedNames"])
    _stored_versions(definition["status"]["storedVersions"], spec["versions"].value or [])
    check_approval(definition)


def _versions(spec: Field) -> None:
    versions = spec["versions"].value or []
    names = [version["name"] for version in versions]
    if len(set(names)) < len(names):
        spec["versions"].holding(names).invalid("must contain unique version names")
    if sum(version["storage"] for version in versions) != 1:
        spec["versions"].holding(names).invalid("must have exactly one version marked as storage version")
    if names and names[0]:
        _LABEL(spec["version"].holding(names[0]))
    for version in spec["versions"]:
        if not (schema := version["schema"]["openAPIV3Schema"]).is_set:
            schema.missing()


def _places(spec: Field, part: str, shared_as: str = "") -> Iterator[tuple[Field, list[Object]]]:
    """Each value of a part of the versions, with the versions that have it.

    Upstream reports a part that is the same in all versions once, as if it stood in the spec itself.
    """
    versions = spec["versions"].value or []
    if versions and all(identical(version.get(part), versions[0].get(part)) for version in versions[1:]):
        yield spec[shared_as or part].holding(versions[0].get(part)), versions
    else:
        for version in spec["versions"]:
            yield version[part].holding(version[part].value), [version.value]


def _version_parts(spec: Field) -> None:
    effort = Effort()
    for place, versions in _places(spec, "schema", "validation"):
        if (schema := place["openAPIV3Schema"]).is_set:
            with_status = any(dig(version, "subresources", "status") is not None for version in versions)
            check_schema(schema, effort, with_status=with_status)
    for place, _ in _places(spec, "subresources"):
        _SUBRESOURCES(place)
    for place, _ in _places(spec, "additionalPrinterColumns"):
        _COLUMNS(place)
    for place, versions in _places(spec, "selectableFields"):
        if place:
            _selectable_fields(place, versions)


def _selectable_fields(selectable: Field, versions: list[Object]) -> None:
    schema = _schema_of(versions[0])
    if schema is None or not all(identical(_schema_of(version), schema) for version in versions[1:]):
        detail = "may only be set with a schema, which must be the same in versions with the same selectableFields"
        selectable.holding("").invalid(detail)
        return
    if fault := inexpressible(schema):
        assert selectable.parent is not None
        selectable.parent["schema.openAPIV3Schema"].holding("").invalid(fault)
    seen = set()
    for path in (item["jsonPath"] for item in selectable):
        if not path:
            path.missing()
            continue
        try:
            target = follow({} if fault else schema, path.value, brackets=False)
        except ValueError as error:
            path.invalid(f"is an invalid path: {error}")
            continue
        if target.steps[0] == "metadata":
            path.invalid("must not point to fields in metadata")
        if target.schema.get("type") not in ("string", "boolean", "integer"):
            path.invalid("must point to a field of type string, boolean or integer")
        if target.steps in seen:
            path.duplicate()
        seen.add(target.steps)
    if len(seen) > _MOST_SELECTABLE_FIELDS:
        selectable.too_many(_MOST_SELECTABLE_FIELDS)


def _schema_of(version: Object) -> Object | None:
    schema: Object | None = dig(version, "schema", "openAPIV3Schema")
    return schema


def _stored_versions(stored: Field, versions: list[Object]) -> None:
    if not stored:
        stored.invalid("must have at least one stored version")
        return
    unmatched = set(stored.value)
    for version in versions:
        if version["storage"] and version["name"] not in unmatched:
            stored.invalid(f"must have the storage version {version['name']}")
        unmatched.discard(version["name"])
    for name in stored:
        if name.value in unmatched:
            name.invalid(
                f"missing from spec.versions; objects may still be stored as {name.value}, "
                "so it must stay there until they are migrated and it is removed from status.storedVersions"
            )


def ignored_formats(definition: Object) -> list[str]:
    nodes = (node for version in definition["spec"]["versions"] for node in every_node(_schema_of(version) or {}))
    names = {node["format"] for node in nodes if "format" in node and node.get("type") == "string"}
    return sorted(name for name in names if not is_checked(name))
