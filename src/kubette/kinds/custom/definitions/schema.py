"""The rules of an openAPIV3Schema."""

from typing import NamedTuple

from kubette.api.checks import fields, forbidden, must, one_of
from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.kinds.custom.definitions.defaults import Defaults
from kubette.kinds.custom.definitions.rules import RuleCompiler, check_rule_fields
from kubette.kinds.custom.definitions.structural import UNSUPPORTED, check_structural, expect_type, inexpressible
from kubette.kinds.custom.instances.effort import Effort, TooCostly
from kubette.kinds.custom.keywords import (
    EMBEDDED,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVES,
    RESOURCE_FIELDS,
    RULES,
    clauses,
    subschema,
)

# A status is checked apart from its object, so the root may say nothing that spans both.
_AT_ROOT_WITH_STATUS = {
    *("description", "type", "format", "title", "externalDocs", "example", "required", "items", "properties"),
    *("maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum", "multipleOf"),
    *("maxLength", "minLength", "pattern", "maxItems", "minItems", "uniqueItems", PRESERVES, RULES),
}
_KEYWORDS = fields(
    type=(
        one_of("array", "boolean", "integer", "number", "object", "string"),
        lambda field: field.forbidden("use nullable in place of the type null") if field.value == "null" else None,
    ),
    uniqueItems=forbidden("uniqueItems cannot be set to true since the runtime complexity becomes quadratic"),
    **{keyword: forbidden(f"{keyword} is not supported") for keyword in UNSUPPORTED},
    **{
        PRESERVES: must(bool, "must be true or undefined"),
        MAP_TYPE: one_of("atomic", "granular"),
        LIST_TYPE: one_of("atomic", "set", "map"),
    },
)


class _Position(NamedTuple):
    """What the nodes above mean for this one."""

    above: tuple[Object, ...] | None
    """None where rules are not compiled."""
    in_metadata: bool = False
    no_defaults: str = ""
    uncorrelatable: str = ""
    """The path of the list within which old and new values cannot be matched."""


def check_schema(root: Field, effort: Effort, *, with_status: bool) -> None:
    schema, errors = root.value, root.findings.errors
    at_first = len(errors)
    if with_status:
        if schema.get("type", "object") != "object":
            root["type"].invalid(
                'only "object" is allowed at the root of the schema if the status subresource is enabled'
            )
        elif extra := sorted(schema.keys() - _AT_ROOT_WITH_STATUS):
            root.holding(extra).invalid("not allowed at the root of the schema if the status subresource is enabled")
    if "nullable" in schema:
        root["nullable"].forbidden("nullable cannot be true at the root")
    before, fault = len(errors), inexpressible(schema)
    try:
        if not fault:
            check_structural(root, effort)
            if len(errors) == before:
                Defaults(root, effort).check()
        compiler = RuleCompiler(root)
        _visit(root, _Position(None if fault or len(errors) > before else ()), compiler)
        compiler.finish()
    except TooCostly as error:
        root.forbidden(str(error))
    if fault and len(errors) == at_first:
        root.holding("").invalid(fault)


def _visit(node: Field, position: _Position, compiler: RuleCompiler) -> None:
    schema, errors = node.value, node.findings.errors
    before = len(errors)
    _KEYWORDS(node)
    if position.no_defaults and "default" in schema:
        node["default"].forbidden(f"must not be set {position.no_defaults}")
    if position.in_metadata and EMBEDDED in schema:
        node[EMBEDDED].forbidden("must not be used inside of resource meta")
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        node["additionalProperties"].forbidden("additionalProperties and properties are mutual exclusive")
    if MAP_TYPE in schema:
        expect_type(node, "object", f"{MAP_TYPE} is specified")
    if LIST_TYPE in schema or LIST_KEYS in schema:
        _list_type(node)
    _visit_below(node, position, compiler)
    if RULES in schema:
        check_rule_fields(node)
        if position.above is not None and len(errors) == before:
            compiler.compile(node, position.above, position.uncorrelatable)


def _visit_below(node: Field, position: _Position, compiler: RuleCompiler) -> None:
    schema, is_root = node.value, node is compiler.root
    inner = position._replace(above=None if position.above is None else (*position.above, schema))
    for name, field in node["properties"].entries():
        if name in RESOURCE_FIELDS and (is_root or EMBEDDED in schema):
            no_defaults = f"in top-level {name}" if is_root else inner.no_defaults
            _visit(field, inner._replace(in_metadata=True, no_defaults=no_defaults), compiler)
        else:
            _visit(field, inner, compiler)
    if subschema(schema, "additionalProperties") is not None:
        no_defaults = "inside additionalProperties applying to object metadata" * inner.in_metadata
        _visit(node["additionalProperties"], inner._replace(no_defaults=no_defaults or inner.no_defaults), compiler)
    if "items" in schema:
        within = inner.uncorrelatable or ("" if schema.get(LIST_TYPE) == "map" else node.path)
        if is_tuple := isinstance(schema["items"], list):
            node["items"].forbidden("items must be a schema object and not an array")
        for item in node["items"] if is_tuple else (node["items"],):
            _visit(item, inner._replace(uncorrelatable=within), compiler)
    for other in (*clauses(node), *(each for _, each in node["definitions"].entries())):
        _visit(other, position._replace(above=None), compiler)


def _list_type(node: Field) -> None:
    kind = node[LIST_TYPE]
    if kind.is_set:
        expect_type(node, "array", f"{LIST_TYPE} is specified")
    if node[LIST_KEYS] and kind.value != "map":
        (kind.invalid if kind.is_set else kind.missing)(f"must be map if {LIST_KEYS} is non-empty")
    if kind.value == "map":
        _map_list(node)
    if kind.value not in ("set", "map") or subschema(node.value, "items") is None:
        return
    items = node["items"]
    if items["nullable"]:
        items["nullable"].forbidden(f"cannot be nullable when {LIST_TYPE} is {kind.value}")
    if kind.value == "set" and node["type"].value == "array":
        detail = f"must be atomic as item of a list with {LIST_TYPE}=set"
        if items["type"].value == "array" and items[LIST_TYPE].value not in (None, "atomic"):
            items[LIST_TYPE].invalid(detail)
        if items["type"].value == "object" and items[MAP_TYPE].value != "atomic":
            items[MAP_TYPE].invalid(detail)


def _map_list(node: Field) -> None:
    keys, items, condition = node[LIST_KEYS], node["items"], f"if {LIST_TYPE} is map"
    if not keys:
        keys.missing(f"must not be empty {condition}")
    if not items.is_set:
        items.missing(f"must have a schema {condition}")
        return
    if isinstance(items.value, list):
        items.invalid(f"must only have a single schema {condition}")
        return
    is_object = items["type"].value == "object"
    if not is_object:
        items["type"].invalid(f"must be object if parent array's {LIST_TYPE} is map")
    elif keys and len(set(keys.value)) < len(keys.value):
        keys.invalid("must not contain duplicate entries")
    for name in keys.value or ():
        if (field := items["properties"].entry(name)).is_set:
            _key_field(field, is_required=name in items.value.get("required", ()))
        elif is_object:
            keys.invalid("entries must all be names of item properties")


def _key_field(field: Field, *, is_required: bool) -> None:
    if field["type"].value in ("array", "object"):
        field["type"].invalid(f"must be a scalar type if parent array's {LIST_TYPE} is map")
    if not is_required and not field["default"].is_set:
        field["default"].missing(
            f"this property is in {LIST_KEYS}, so it must have a default or be a required property"
        )
    if field["nullable"]:
        field["nullable"].forbidden(f"this property is in {LIST_KEYS}, so it cannot be nullable")
