"""Nobody may grant what they do not hold, unless they have the verb `escalate` or `bind`."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from kubette.api.fields import quote
from kubette.api.ids import CLUSTER_ROLES, ROLES
from kubette.api.objects import Key, Object, dig, name_of
from kubette.api.status import ApiError, Forbidden
from kubette.kinds.dependencies import Dependencies
from kubette.registry.resource import Write
from kubette.rules.access import Access
from kubette.rules.identities import MASTERS
from kubette.rules.rbac import GROUP, permission_count, uncovered

MOST_COMPARED_PERMISSIONS = 20_000

_EVERYTHING: list[Object] = [
    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]},
    {"verbs": ["*"], "nonResourceURLs": ["*"]},
]
_ROLE_RESOURCES = {"Role": ROLES, "ClusterRole": CLUSTER_ROLES}
_BOOKKEEPING = dict.fromkeys(("ownerReferences", "finalizers", "managedFields", "selfLink"))
_TITLES = {
    "apiGroups": "APIGroups",
    "resources": "Resources",
    "resourceNames": "ResourceNames",
    "nonResourceURLs": "NonResourceURLs",
    "verbs": "Verbs",
}


class Escalation:
    def __init__(self, dependencies: Dependencies) -> None:
        self._storage, self._catalog, self._authorizer = (
            dependencies.storage,
            dependencies.catalog,
            dependencies.authorizer,
        )

    @asynccontextmanager
    async def of_role(self, write: Write) -> AsyncIterator[None]:
        if _grants(write) and not await self._may(write, "escalate", write.resource.id.plural, write.request.name):
            self._require_held(write, write.obj.get("rules") or [])
            # Aggregation could gather any permission at all.
            if any(dig(role, "aggregationRule", "clusterRoleSelectors") for role in (write.obj, write.old)):
                held, _ = self._authorizer.rules_for(write.request.user, "")
                if any(uncovered(held, _EVERYTHING)):
                    raise _refusal(write, "must have cluster-admin privileges to use the aggregationRule")
        yield

    @asynccontextmanager
    async def of_binding(self, write: Write) -> AsyncIterator[None]:
        kind, name = write.obj["roleRef"]["kind"], write.obj["roleRef"]["name"]
        if _grants(write):
            if not (roles := _ROLE_RESOURCES.get(kind)):
                raise ApiError(f"unsupported role reference kind: {quote(kind)}")
            if not await self._may(write, "bind", roles.plural, name):
                key = Key(write.request.namespace if roles == ROLES else "", name)
                role = await self._storage.get(self._catalog[roles], key)
                self._require_held(write, role.decode().get("rules") or [])
        yield

    async def _may(self, write: Write, verb: str, resource: str, name: str) -> bool:
        access = Access(write.request.user, verb, GROUP, resource, namespace=write.request.namespace, name=name)
        return (await self._authorizer.decide(access)).allowed

    def _require_held(self, write: Write, rules: list[Object]) -> None:
        if permission_count(rules) > MOST_COMPARED_PERMISSIONS:
            why = f"granting more than {MOST_COMPARED_PERMISSIONS} permissions at once takes the verb escalate or bind"
            raise _refusal(write, why)
        user = write.request.user
        held, problems = self._authorizer.rules_for(user, write.request.namespace)
        if missing := sorted(set(map(_describe, uncovered(held, rules)))):
            why = f"user {quote(user.name)} (groups={_listed(user.groups)}) is attempting to grant RBAC permissions "
            why += "not currently held:\n" + "\n".join(missing)
            raise _refusal(write, why + (f"; resolution errors: [{' '.join(problems)}]" if problems else ""))


def _grants(write: Write) -> bool:
    """Whether the write needs a check. The garbage collector's changes do not."""
    if write.operation == "DELETE" or MASTERS in write.request.user.groups:
        return False
    new, old = (obj and obj | {"metadata": obj["metadata"] | _BOOKKEEPING} for obj in (write.obj, write.old))
    return new != old


def _refusal(write: Write, why: str) -> Forbidden:
    return Forbidden.of(write.resource.id, name_of(write.obj), why)


def _listed(values: Iterable[str]) -> str:
    return f"[{' '.join(map(quote, values))}]"


def _describe(rule: Object) -> str:
    return "{" + ", ".join(f"{title}:{_listed(rule[name])}" for name, title in _TITLES.items() if name in rule) + "}"
