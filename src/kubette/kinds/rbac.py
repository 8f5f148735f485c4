"""Role, ClusterRole and their bindings."""

from collections.abc import Callable, Sequence

from kubette.api.checks import Rule, always, each, fields, label_selector, named, one_of, required
from kubette.api.fields import Field
from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, ResourceId
from kubette.api.names import dns_subdomain, path_segment
from kubette.api.objects import Object
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.escalation import Escalation
from kubette.registry.columns import AGE, NAME, Column, column
from kubette.registry.resource import Resource, Strategy
from kubette.rules.rbac import GROUP

_SUBJECT_GROUPS = {"ServiceAccount": "", "User": GROUP, "Group": GROUP}


def _policy_rule(*, namespaced: bool) -> Rule:
    def check(rule: Field) -> None:
        if not rule["verbs"]:
            rule["verbs"].missing("verbs must contain at least one value")
        if paths := rule["nonResourceURLs"]:
            if namespaced:
                paths.invalid("namespaced rules cannot apply to non-resource URLs")
            if rule["apiGroups"] or rule["resources"] or rule["resourceNames"]:
                paths.invalid("rules cannot apply to both regular resources and non-resource URLs")
            return
        for name, what in (("apiGroups", "api group"), ("resources", "resource")):
            if not rule[name]:
                rule[name].missing(f"resource rules must supply at least one {what}")

    return check


def _aggregation(rule: Field) -> None:
    if not rule["clusterRoleSelectors"]:
        rule["clusterRoleSelectors"].missing("at least one clusterRoleSelector required if aggregationRule is non-nil")
    for selector in rule["clusterRoleSelectors"]:
        before = len(rule.findings.errors)
        label_selector(selector)
        if len(rule.findings.errors) > before:
            selector.invalid("invalid label selector")


def _subject(*, namespaced: bool) -> Rule:
    def check(subject: Field) -> None:
        kind, name, group = subject["kind"].value, subject["name"], subject["apiGroup"]
        if not name:
            name.missing()
        if kind not in _SUBJECT_GROUPS:
            subject["kind"].unsupported(_SUBJECT_GROUPS)
            return
        one_of(_SUBJECT_GROUPS[kind])(group.holding(group.value or ""))
        if kind == "ServiceAccount":
            if name:
                named(dns_subdomain)(name)
            if not namespaced and not subject["namespace"]:
                subject["namespace"].missing()

    return check


def _binding(*role_kinds: str) -> Rule:
    return fields(
        roleRef=(
            fields(
                apiGroup=always(one_of(GROUP)), kind=always(one_of(*role_kinds)), name=required(named(path_segment))
            ),
            lambda reference: reference.invalid("cannot change roleRef") if reference.changed else None,
        ),
        subjects=each(_subject(namespaced="Role" in role_kinds)),
    )


def _default_binding(binding: Object) -> None:
    binding["roleRef"]["apiGroup"] = binding["roleRef"].get("apiGroup") or GROUP
    for subject in binding.get("subjects", ()):
        if group := _SUBJECT_GROUPS.get(subject.get("kind")):
            subject.setdefault("apiGroup", group)


def _subjects_of(kind: str) -> Callable[[Object], str]:
    def shown(subject: Object) -> str:
        return f"{subject.get('namespace', '')}/{subject['name']}" if kind == "ServiceAccount" else str(subject["name"])

    return lambda binding: ", ".join(shown(each) for each in binding.get("subjects", ()) if each["kind"] == kind)


_ROLE = fields(rules=each(_policy_rule(namespaced=True)))
_CLUSTER_ROLE = fields(rules=each(_policy_rule(namespaced=False)), aggregationRule=_aggregation)
_BINDING_COLUMNS = (
    NAME,
    column("Role", lambda binding: "{kind}/{name}".format(**binding["roleRef"])),
    AGE,
    *(column(f"{kind}s", _subjects_of(kind), wide=True) for kind in ("User", "Group", "ServiceAccount")),
)


def resources(dependencies: Dependencies) -> list[Resource]:
    escalation = Escalation(dependencies)
    role = Strategy(around=escalation.of_role, name_format=path_segment, create_on_update=True)
    binding = role._replace(around=escalation.of_binding, default=_default_binding)

    def declare(resource: ResourceId, kind: str, strategy: Strategy, validate: Rule) -> Resource:
        columns: Sequence[Column] = _BINDING_COLUMNS if strategy is binding else Resource.columns
        namespaced = not kind.startswith("Cluster")
        return Resource(resource, kind, strategy._replace(validate=validate), namespaced, columns=columns)

    return [
        declare(ROLES, "Role", role, _ROLE),
        declare(CLUSTER_ROLES, "ClusterRole", role, _CLUSTER_ROLE),
        declare(ROLE_BINDINGS, "RoleBinding", binding, _binding("Role", "ClusterRole")),
        declare(CLUSTER_ROLE_BINDINGS, "ClusterRoleBinding", binding, _binding("ClusterRole")),
    ]
