"""Whether a schema is structural: it gives every field one type, outside of any allOf, anyOf, oneOf or not."""

from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.api.patterns import compile_pattern
from kubette.kinds.custom.instances.effort import Effort
from kubette.kinds.custom.keywords import (
    EMBEDDED,
    INT_OR_STRING,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    PRESERVES,
    RULES,
    clauses,
    every_node,
    parts,
    subschema,
)

UNSUPPORTED = ("id", "$ref", "additionalItems", "patternProperties", "definitions", "dependencies")

_NOT_IN_CLAUSES = {
    "empty": ("type", "title", "description", LIST_KEYS, RULES),
    "undefined": ("additionalProperties", "default", LIST_TYPE, MAP_TYPE),
    "false": ("nullable", PRESERVES, EMBEDDED, INT_OR_STRING),
}
_INTEGER_OR_STRING = [{"type": "integer"}, {"type": "string"}]
_FREE_IN_METADATA = {"type", "default", "properties", "example", "externalDocs"}
_NAMES = {"name", "generateName"}
_INSTRUCTIONS_PER_STEP = 10
# A pattern may fail only once it has filled all the memory that it is allowed.
_FAILED_PATTERN_STEPS = 50_000


def inexpressible(schema: Object) -> str:
    """Why it cannot even be asked whether the schema is structural, if so."""
    for node in every_node(schema):
        if keyword := next((each for each in (*UNSUPPORTED, "$schema") if node.get(each) not in (None, "")), ""):
            return f"OpenAPIV3Schema '{keyword}' is not supported"
        if isinstance(node.get("items"), list):
            return "OpenAPIV3Schema 'items' must be a schema, but is an array"
        if node.get(PRESERVES) is False:
            return f"'{PRESERVES}' must be true or undefined"
    return ""


def expect_type(node: Field, expected: str, condition: str) -> None:
    """For a keyword that makes sense on one type only."""
    if not node["type"]:
        node["type"].missing(f"must be {expected} if {condition}")
    elif node["type"].value != expected:
        node["type"].invalid(f"must be {expected} if {condition}")


def check_structural(root: Field, effort: Effort) -> None:
    _node(root, "at the root")
    if "additionalProperties" in root.value:
        root["additionalProperties"].forbidden("must not be used at the root")
    if root.value.get("type", "object") != "object":
        root["type"].invalid("must be object at the root")
    _resource_fields(root)
    meta = root["properties"].entry("metadata")
    if meta and (meta.value.keys() - _FREE_IN_METADATA or meta.value.get("properties", {}).keys() - _NAMES):
        meta.forbidden(
            "must not specify anything other than name and generateName, but metadata is implicitly specified"
        )
    for clause in clauses(root):
        _declared_outside(clause, root)
    _patterns(root, effort, {})


def _node(node: Field, where: str) -> None:
    schema = node.value
    if schema.get("type") == "array" and "items" not in schema:
        node["items"].missing("must be specified")
    if EMBEDDED in schema:
        _embedded(node)
    elif not schema.keys() & {"type", INT_OR_STRING, PRESERVES}:
        node["type"].missing(f"must not be empty {where}")
    if INT_OR_STRING in schema:
        for keyword in schema.keys() & {PRESERVES, EMBEDDED}:
            node[keyword].invalid(f"must be false if {INT_OR_STRING} is true")
    for part in parts(node):
        _node(part, "for specified array items" if part.value is schema.get("items") else "for specified object fields")
    # The one way in which clauses may name types.
    spelled_out = [each.get("anyOf") for each in (schema, *schema.get("allOf", ())[:1])]
    exempt = {id(clause) for each in spelled_out if each == _INTEGER_OR_STRING for clause in each}
    for clause in clauses(node):
        _clause(clause, exempt)


def _embedded(node: Field) -> None:
    expect_type(node, "object", f"{EMBEDDED} is true")
    if "additionalProperties" in node.value:
        node["additionalProperties"].forbidden(f"must not be used if {EMBEDDED} is set")
    if not node.value.keys() & {"properties", PRESERVES}:
        node["properties"].missing(f"must not be empty if {EMBEDDED} is true without {PRESERVES}")
    _resource_fields(node)


def _resource_fields(node: Field) -> None:
    for name, expected in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        if (field := node["properties"].entry(name)).is_set and field["type"].value != expected:
            field["type"].holding(field["type"].value or "").invalid(f"must be {expected}")


def _clause(clause: Field, exempt: set[int]) -> None:
    if id(clause.value) in exempt:
        return
    for state, keywords in _NOT_IN_CLAUSES.items():
        for keyword in keywords:
            if keyword in clause.value and (keyword, clause.value[keyword]) != ("additionalProperties", False):
                clause[keyword].forbidden(f"must be {state} to be structural")
    if (meta := clause["properties"].entry("metadata")).is_set:
        meta.forbidden("must not be specified in a nested context")
    for inner in (*clauses(clause), *parts(clause)):
        if inner.value is not subschema(clause.value, "additionalProperties"):
            _clause(inner, exempt)


def _declared_outside(clause: Field, outer: Field) -> None:
    if not outer.is_set:
        outer.missing(f"because it is defined in {clause.path}")
        return
    for inner in clauses(clause):
        _declared_outside(inner, outer)
    if "items" in clause.value:
        _declared_outside(clause["items"], outer["items"])
    for name, field in clause["properties"].entries():
        _declared_outside(field, outer["properties"].entry(name))


def _patterns(node: Field, effort: Effort, faults: dict[str, str]) -> None:
    if pattern := node.value.get("pattern"):
        if pattern not in faults:
            try:
                effort.spend(compile_pattern(pattern).programsize / _INSTRUCTIONS_PER_STEP)
                faults[pattern] = ""
            except ValueError as error:
                faults[pattern] = str(error)
                effort.spend(_FAILED_PATTERN_STEPS)
        if faults[pattern]:
            node["pattern"].invalid(f"must be a valid regular expression, but isn't: {faults[pattern]}")
    for inner in (*parts(node), *clauses(node)):
        _patterns(inner, effort, faults)
