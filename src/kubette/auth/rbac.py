"""The RBAC authorizer. It looks only at the bindings that name the user or one of their groups."""

from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES
from kubette.api.objects import Key, Object, name_of, namespace_of
from kubette.api.request import User
from kubette.control.informers import Informers
from kubette.rules.access import Access, Decision
from kubette.rules.identities import account_name
from kubette.rules.rbac import GROUP, allows

_Holder = tuple[str, str, str]
"""The namespace of a binding, `User` or `Group`, and a name."""


class _Grant(NamedTuple):
    rules: list[Object]
    decision: Decision
    """What it gives when a rule matches or, if the role is missing, the problem."""


class Rbac:
    def __init__(self, informers: Informers) -> None:
        self._roles = {"Role": informers[ROLES], "ClusterRole": informers[CLUSTER_ROLES]}
        self._in_cluster = informers[CLUSTER_ROLE_BINDINGS].index(_holders)
        self._in_namespace = informers[ROLE_BINDINGS].index(_holders)
        self._resolved: dict[_Holder, list[_Grant]] = {}
        for resource in (ROLES, CLUSTER_ROLES, ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS):
            informers[resource].observe(lambda _old, _new: self._resolved.clear())

    def decide(self, access: Access) -> Decision:
        for rules, decision in self._grants(access.user, access.namespace):
            for rule in rules:
                if allows(rule, access):
                    return decision
        problems = self.rules_for(access.user, access.namespace)[1]
        summary = problems[0] if len(problems) == 1 else f"[{', '.join(problems)}]"
        return Decision(False, f"RBAC: {summary}" if problems else "")

    def rules_for(self, user: User, namespace: str) -> tuple[list[Object], list[str]]:
        grants = list(self._grants(user, namespace))
        problems = dict.fromkeys(decision.reason for _, decision in grants if not decision.allowed)
        # One role may come by way of several groups.
        return [rule for rules in {id(rules): rules for rules, _ in grants}.values() for rule in rules], list(problems)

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
            return _Grant([], Decision(False, f'{kind.lower()}.{GROUP} "{name}" not found'))
        subject = next(each for each in binding["subjects"] if _holder(each, namespace) == holder)
        to = subject["name"]
        if subject["kind"] == "ServiceAccount":
            to += f"/{subject.get('namespace') or namespace}"
        by = f"{name_of(binding)}/{namespace}" if namespace else name_of(binding)
        reason = f'RBAC: allowed by {binding["kind"]} "{by}" of {kind} "{name}" to {subject["kind"]} "{to}"'
        return _Grant(role.get("rules") or [], Decision(True, reason))


def _holders(binding: Object) -> list[_Holder]:
    return [_holder(subject, namespace_of(binding)) for subject in binding.get("subjects", ())]


def _holder(subject: Object, namespace: str) -> _Holder:
    if subject["kind"] == "ServiceAccount":
        return namespace, "User", account_name(Key(subject.get("namespace") or namespace, subject["name"]))
    return namespace, subject["kind"], subject["name"]
