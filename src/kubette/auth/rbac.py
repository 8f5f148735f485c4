"""The RBAC authorizer. It looks only at the bindings that name the user or one of their groups."""

from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubette.api.objects import Key, Object, name_of, namespace_of
from kubette.api.request import Request, User
from kubette.control.informers import Informers
from kubette.rules.access import Access, Decision
from kubette.rules.identities import account_name
from kubette.rules.rbac import GROUP, allows

_Holder = tuple[str, str, str]
"""The namespace of a binding, `User` or `Group`, and a name."""

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 16_384, 2048


class _Grant(NamedTuple):
    rules: list[Object]
    decision: Decision
    """What it gives when a rule matches or, if the role is missing, the problem."""
    namespace: str


class Rbac:
    def __init__(self, informers: Informers) -> None:
        self._roles = {"Role": informers[ROLES], "ClusterRole": informers[CLUSTER_ROLES]}
        self._in_cluster = informers[CLUSTER_ROLE_BINDINGS].index(_holders)
        self._in_namespace = informers[ROLE_BINDINGS].index(_holders)
        self._resolved: dict[_Holder, list[_Grant]] = {}
        self._granted: set[tuple[object, ...]] = set()
        """What has been allowed for any name, in a namespace or in all. It holds until a role or a binding changes."""
        for resource in (ROLES, CLUSTER_ROLES, ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS):
            informers[resource].observe(self._forget)

    def _forget(self, *_: object) -> None:
        self._resolved.clear()
        self._granted.clear()

    def has_granted(self, request: Request) -> bool:
        """Whether it has allowed the like before. If not, `decide` may still allow it."""
        user, (group, _, plural) = request.user, request.resource
        wish = user.name, user.groups, request.verb, group, plural, request.subresource
        return wish in self._granted or (wish, request.namespace) in self._granted

    def _remember(self, access: Access, namespace: str) -> None:
        user = access.user
        wish = user.name, user.groups, access.verb, access.group, access.resource, access.subresource
        # With a wildcard in a rule, callers can make these up.
        if len(self._granted) >= _MOST_REMEMBERED:
            self._granted.clear()
        if sum(map(len, (*wish, *user.groups))) <= _LONGEST_REMEMBERED:
            self._granted.add((wish, namespace) if namespace else wish)

    def decide(self, access: Access) -> Decision:
        for rules, decision, namespace in self._grants(access.user, access.namespace):
            for rule in rules:
                if allows(rule, access):
                    if access.path is None and not rule.get("resourceNames"):
                        self._remember(access, namespace)
                    return decision
        problems = self.rules_for(access.user, access.namespace)[1]
        summary = problems[0] if len(problems) == 1 else f"[{', '.join(problems)}]"
        return Decision(False, f"RBAC: {summary}" if problems else "")

    def rules_for(self, user: User, namespace: str) -> tuple[list[Object], list[str]]:
        grants = list(self._grants(user, namespace))
        problems = dict.fromkeys(decision.reason for _, decision, _ in grants if not decision.allowed)
        # One role may come by way of several groups.
        return [rule for rules in {id(rules): rules for rules, *_ in grants}.values() for rule in rules], list(problems)

    def _grants(self, user: User, namespace: str) -> Iterator[_Grant]:
        for scope in ("", namespace) if namespace else ("",):
            yield from self._held_by((scope, "User", user.name))
            for group in user.groups:
                yield from self._held_by((scope, "Group", group))

    def _held_by(self, holder: _Holder) -> list[_Grant]:
        index = self._in_namespace if holder[0] else self._in_cluster
        if holder not in self._resolved and index.count(holder):
            one_per_role = {(each["roleRef"]["kind"], each["roleRef"]["name"]): each for each in index.objects(holder)}
            self._resolved[holder] = [self._resolve(binding, holder) for binding in one_per_role.values()]
        return self._resolved.get(holder, [])

    def _resolve(self, binding: Object, holder: _Holder) -> _Grant:
        kind, name, namespace = binding["roleRef"]["kind"], binding["roleRef"]["name"], namespace_of(binding)
        role = self._roles[kind].get(Key(namespace if kind == "Role" else "", name))
        if role is None:
            return _Grant([], Decision(False, f'{kind.lower()}.{GROUP} "{name}" not found'), namespace)
        subject = next(each for each in binding["subjects"] if _holder(each, namespace) == holder)
        to = subject["name"]
        if subject["kind"] == "ServiceAccount":
            to += f"/{subject.get('namespace') or namespace}"
        by = f"{name_of(binding)}/{namespace}" if namespace else name_of(binding)
        reason = f'RBAC: allowed by {binding["kind"]} "{by}" of {kind} "{name}" to {subject["kind"]} "{to}"'
        return _Grant(role.get("rules") or [], Decision(True, reason), namespace)


def _holders(binding: Object) -> list[_Holder]:
    return [_holder(subject, namespace_of(binding)) for subject in binding.get("subjects", ())]


def _holder(subject: Object, namespace: str) -> _Holder:
    if subject["kind"] == "ServiceAccount":
        return namespace, "User", account_name(Key(subject.get("namespace") or namespace, subject["name"]))
    return namespace, subject["kind"], subject["name"]
