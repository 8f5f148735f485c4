"""The parts that say which requests a webhook or policy is for."""

from collections.abc import Iterable

from kubette.api.checks import Rule, each, fields, label_selector, named, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.names import path_segment
from kubette.api.objects import Object


def default_matching(holder: Object | None, *rule_lists: str) -> None:
    if holder is not None:
        holder.setdefault("matchPolicy", "Equivalent")
        holder.setdefault("namespaceSelector", {})
        holder.setdefault("objectSelector", {})
        for name in rule_lists or ("resourceRules", "excludeResourceRules"):
            for rule in holder.get(name) or ():
                rule.setdefault("scope", "*")


def _wildcard_alone(what: str) -> Rule:
    def check(listed: Field) -> None:
        if len(listed.value) > 1 and "*" in listed.value:
            listed.invalid(f"if '*' is present, must not specify other {what}")

    return check


def _covering(name: str) -> Iterable[str]:
    resource, slash, subresource = name.partition("/")
    return (f"{resource}/*", f"*/{subresource}") if slash else ()


def _resources(listed: Field) -> None:
    earlier: set[str] = set()
    for item in listed:
        if not item:
            item.missing()
        for wildcard in _covering(item.value):
            if wildcard in earlier:
                item.invalid(f"if '{wildcard}' is present, must not specify {item.value}")
        earlier.add(item.value)
    if len(listed.value) > 1 and "*/*" in earlier:
        listed.invalid("if '*/*' is present, must not specify other resources")
    # Upstream looks only at the last of them.
    whole = [name for name in listed.value if name and "/" not in name]
    if "*" in whole and whole[-1] != "*":
        listed.invalid("if '*' is present, must not specify other resources without subresources")


rule_with_operations = fields(
    operations=required(_wildcard_alone("operations"), each(one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE"))),
    apiGroups=required(_wildcard_alone("API groups")),
    apiVersions=required(_wildcard_alone("API versions"), each(required())),
    resources=required(_resources),
    scope=one_of("*", "Cluster", "Namespaced"),
)
failure_policy = one_of("Fail", "Ignore")
selection = fields(
    matchPolicy=one_of("Equivalent", "Exact"), namespaceSelector=label_selector, objectSelector=label_selector
)
_NAMED_RULES = each(fields(rule_with_operations, resourceNames=(each(named(path_segment)), unique())))
match_resources = fields(selection, resourceRules=_NAMED_RULES, excludeResourceRules=_NAMED_RULES)
