"""The access reviews, and SelfSubjectRulesReview."""

import re
from collections.abc import Awaitable, Callable

from kubette.api import ids
from kubette.api.checks import Rule, all_of, each, fields, label_requirement
from kubette.api.fields import Field
from kubette.api.objects import Object, dig, put
from kubette.api.request import User
from kubette.api.selectors import parse_field_selector, parse_label_selector
from kubette.api.status import BadRequest, Invalid
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.reviews import review
from kubette.registry.resource import Resource, Write
from kubette.rules.access import Access
from kubette.rules.identities import node_of, user_from

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_PARSERS = {"fieldSelector": parse_field_selector, "labelSelector": parse_label_selector}


def _requirement(*, of_labels: bool) -> Rule:
    def check(requirement: Field) -> None:
        # An operator from a later version is let through, and ignored.
        operator, values = requirement["operator"].value, requirement["values"]
        if of_labels:
            known = requirement.value | ({} if operator in _OPERATORS else {"operator": "In" if values else "Exists"})
            label_requirement(requirement.holding(known))
            return
        if not requirement["key"]:
            requirement["key"].missing("must be specified")
        if operator in ("In", "NotIn") and not values:
            values.missing("must be specified when `operator` is 'In' or 'NotIn'")
        if operator in ("Exists", "DoesNotExist") and values:
            values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")

    return check


def _one_form(selector: Field) -> None:
    if selector["rawSelector"] and selector["requirements"]:
        selector["rawSelector"].invalid("may not specified at the same time as requirements")
    if not selector["rawSelector"] and not selector["requirements"]:
        selector["requirements"].missing(f"when {selector.path} is specified, requirements or rawSelector is required")


def _one_question(spec: Field) -> None:
    resource, other = spec["resourceAttributes"], spec["nonResourceAttributes"]
    if resource.is_set and other.is_set:
        other.invalid("cannot be specified in combination with resourceAttributes")
    if not resource.is_set and not other.is_set:
        resource.invalid("exactly one of nonResourceAttributes or resourceAttributes must be specified")


def _names_someone(spec: Field) -> None:
    if not spec["user"] and not spec["groups"]:
        spec["user"].holding("").invalid("at least one of user or group must be specified")


def _no_metadata(meta: Field) -> None:
    if meta.value.keys() - {"managedFields", "namespace"}:
        meta.invalid("must be empty except for namespace" if meta["namespace"] else "must be empty")


def _stays_local(root: Field) -> None:
    attributes = root["spec"]["resourceAttributes"]
    if attributes.is_set and attributes["namespace"].value != root["metadata"]["namespace"].value:
        attributes["namespace"].invalid("must match metadata.namespace")
    if root["spec"]["nonResourceAttributes"].is_set:
        root["spec"]["nonResourceAttributes"].invalid("disallowed on this kind of request")


_ATTRIBUTES = fields(
    fieldSelector=fields(_one_form, requirements=each(_requirement(of_labels=False))),
    labelSelector=fields(_one_form, requirements=each(_requirement(of_labels=True))),
)
_ABOUT_SELF = fields(spec=fields(_one_question, resourceAttributes=_ATTRIBUTES), metadata=_no_metadata)
_ABOUT_ANYONE = all_of(_ABOUT_SELF, fields(spec=_names_someone))


def _access(user: User, spec: Object) -> Access:
    if (asked := spec.get("resourceAttributes")) is None:
        asked = spec["nonResourceAttributes"]
        return Access(user, asked.get("verb", ""), path=asked.get("path", ""))
    terms = [
        "=".join(re.sub(r"([\\,=])", r"\\\1", text) for text in (term["key"], term["values"][0]))
        for term in dig(asked, "fieldSelector", "requirements", default=())
        if term["operator"] == "In" and len(term["values"]) == 1
    ]
    selector = dig(asked, "fieldSelector", "rawSelector", default=",".join(terms))
    named = {name: asked.get(name, "") for name in ("verb", "group", "resource", "subresource", "namespace", "name")}
    return Access(user, **named, field_selector=selector)


def _unreadable_selectors(spec: Object) -> str:
    problems = []
    for name, parse in _PARSERS.items():
        try:
            parse(dig(spec, "resourceAttributes", name, "rawSelector", default=""))
        except ValueError:
            problems.append(f"spec.resourceAttributes.{name} ignored due to parse error")
    return "; ".join(problems)


def resources(dependencies: Dependencies) -> list[Resource]:
    authorizer = dependencies.authorizer

    def deciding(valid: Rule) -> Callable[[Write], Awaitable[Object]]:
        async def run(write: Write) -> Object:
            valid(root := Field.root(write.obj))
            if root.findings.errors:
                raise Invalid.of(write.form.group, "", "", root.findings.errors)
            spec = write.obj["spec"]
            user = write.request.user if valid is _ABOUT_SELF else user_from(spec, "user")
            allowed, reason = await authorizer.decide(_access(user, spec))
            status: Object = {"allowed": allowed}
            put(status, "reason", reason)
            put(status, "evaluationError", _unreadable_selectors(spec))
            return status

        return run

    async def list_rules(write: Write) -> Object:
        if not (namespace := write.obj["spec"].get("namespace")):
            raise BadRequest("no namespace on request")
        write.obj |= {"metadata": {}, "spec": {}}
        rules, problems = authorizer.rules_for(write.request.user, namespace)
        if is_node := node_of(write.request.user) is not None:
            problems.insert(0, "node authorizer does not support user rule resolution")
        status: Object = {
            "resourceRules": [rule for rule in rules if "resources" in rule],
            "nonResourceRules": [rule for rule in rules if "nonResourceURLs" in rule],
            "incomplete": is_node,
        }
        put(status, "evaluationError", f"[{', '.join(problems)}]" if len(problems) > 1 else "".join(problems))
        return status

    local = deciding(all_of(_ABOUT_ANYONE, _stays_local))
    return [
        review(ids.SUBJECT_ACCESS_REVIEWS, "SubjectAccessReview", deciding(_ABOUT_ANYONE)),
        review(ids.SELF_SUBJECT_ACCESS_REVIEWS, "SelfSubjectAccessReview", deciding(_ABOUT_SELF)),
        review(ids.LOCAL_SUBJECT_ACCESS_REVIEWS, "LocalSubjectAccessReview", local, namespaced=True),
        review(ids.SELF_SUBJECT_RULES_REVIEWS, "SelfSubjectRulesReview", list_rules),
    ]
