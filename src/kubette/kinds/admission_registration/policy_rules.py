"""What makes a ValidatingAdmissionPolicy and a binding valid."""

import re
from functools import partial
from typing import TYPE_CHECKING

from kubette.api.checks import Rule, each, fields, label_selector, must, named, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.jsonpath import JsonPath
from kubette.api.names import dns_1035_label, dns_subdomain, path_segment, qualified_name
from kubette.kinds.admission_registration.expressions import compiles, match_conditions, new_compiler
from kubette.kinds.admission_registration.matching import failure_policy, match_resources
from kubette.kinds.shared.conditions import standard_conditions

if TYPE_CHECKING:
    from kubette.cel.admission import Compiler

_MOST_ANNOTATIONS = 20
_MOST_VALUE_EXPRESSION_BYTES = 5 * 1024
_UNSPECIFIED = "expression is not specified"


def _api_version(field: Field) -> None:
    group, _, version = field.value.rpartition("/")
    if "/" in group:
        field.invalid(f"unexpected GroupVersion string: {field.value}")
        return
    if group and (problems := dns_subdomain(group)):
        field.holding(group).invalid(",".join(problems))
    if not version:
        field.invalid("version must be specified")
    elif problems := dns_1035_label(version):
        field.holding(version).invalid(",".join(problems))


def _kind(kind: Field) -> None:
    if problems := dns_1035_label(kind.value.lower()):
        kind.invalid(f"may have mixed case, but should otherwise match: {','.join(problems)}")


def _variable(compiler: "Compiler", variable: Field) -> None:
    from kubette.cel.parser import RESERVED

    name = variable["name"].value or ""
    if not name.strip():
        variable["name"].missing("name is not specified")
    elif name in RESERVED or not re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name):
        variable["name"].invalid("name is not a valid CEL identifier")
    compiles(partial(compiler.variable, name), _UNSPECIFIED)(variable["expression"])


def _validation(compiler: "Compiler") -> Rule:
    def message_expression(expression: Field) -> None:
        if expression.value.strip():
            compiles(compiler.message)(expression)
        else:
            expression.invalid("must be non-empty if specified")

    return fields(
        expression=compiles(compiler.condition, _UNSPECIFIED),
        messageExpression=message_expression,
        message=(
            must(str.strip, "must be non-empty if specified"),
            must(lambda text: not re.search("[\n\r]", text.strip()), "must not contain line breaks"),
        ),
        reason=one_of("Forbidden", "Invalid", "RequestEntityTooLarge"),
    )


def _annotations(compiler: "Compiler", policy_name: str, annotations: Field) -> None:
    if len(annotations.value or ()) > _MOST_ANNOTATIONS:
        annotations.invalid(f"must not have more than {_MOST_ANNOTATIONS} auditAnnotations")
    for annotation in annotations:
        key, expression = annotation["key"], annotation["valueExpression"]
        if policy_name:
            named(qualified_name)(key.holding(f"{policy_name}/{key.value}"))
        else:
            key.invalid("requires metadata.name be non-empty")
        if len(expression.value.strip().encode()) > _MOST_VALUE_EXPRESSION_BYTES:
            expression.missing(f"must not exceed {_MOST_VALUE_EXPRESSION_BYTES} bytes in length")
        else:
            compiles(compiler.annotation, "valueExpression is not specified")(expression)
    unique("key")(annotations)


_SCOPE = fields(
    failurePolicy=failure_policy,
    paramKind=fields(apiVersion=required(_api_version), kind=required(_kind)),
    matchConstraints=required(match_resources, fields(resourceRules=required())),
)


def policy(root: Field) -> None:
    spec = root["spec"]
    _SCOPE(spec)
    match_conditions(spec["matchConditions"], with_params=spec["paramKind"].is_set)
    compiler = new_compiler(with_params=spec["paramKind"].is_set)
    for variable in spec["variables"]:
        _variable(compiler, variable)
    if not spec["validations"] and not spec["auditAnnotations"]:
        for name in ("validations", "auditAnnotations"):
            spec[name].missing("validations or auditAnnotations must contain at least one item")
    each(_validation(compiler))(spec["validations"])
    _annotations(compiler, root["metadata"]["name"].value, spec["auditAnnotations"])


def _field_reference(reference: Field) -> None:
    if not reference.value.strip():
        reference.missing()
        return
    try:
        JsonPath("." + reference.value.strip().removeprefix("."))
    except ValueError as error:
        reference.invalid(str(error))


policy_status = fields(
    status=fields(
        typeChecking=fields(expressionWarnings=each(fields(warning=required(), fieldRef=required(_field_reference)))),
        conditions=standard_conditions,
    )
)


def _name_or_selector(reference: Field) -> None:
    name, selector = reference["name"], reference["selector"]
    if name and selector.is_set:
        for field in (name, selector):
            field.forbidden("name and selector are mutually exclusive")
    elif not name and not selector.is_set:
        reference.missing("one of name or selector must be specified")


binding = fields(
    spec=fields(
        policyName=required(named(dns_subdomain)),
        paramRef=fields(
            _name_or_selector,
            name=named(path_segment),
            selector=label_selector,
            parameterNotFoundAction=required(one_of("Deny", "Allow")),
        ),
        matchResources=match_resources,
        validationActions=required(
            each(one_of("Audit", "Deny", "Warn")),
            unique(),
            must(lambda actions: not {"Deny", "Warn"} <= set(actions), "must not contain both Deny and Warn"),
            detail="at least one validation action is required",
        ),
    )
)
