"""`authorizer.group('apps').resource('deployments').check('get').allowed()`."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeAlias

from kubette.api import names
from kubette.cel.errors import EvaluationError
from kubette.cel.overloads import Overload, method, scan
from kubette.cel.types import BOOL, STRING, opaque
from kubette.cel.values import Opaque

AUTHORIZER, RESOURCE_CHECK, _PATH_CHECK, _GROUP_CHECK, _DECISION = (
    opaque(f"kubernetes.authorization.{name}")
    for name in ("Authorizer", "ResourceCheck", "PathCheck", "GroupCheck", "Decision")
)
# At this price an expression can ask twice.
_CHECK_COST = 350_000


@dataclass(frozen=True, slots=True)
class Decision(Opaque):
    cel_type = _DECISION
    allowed: bool
    reason: str = ""
    error: str = ""


#: Takes a UserInfo in its wire shape, and attributes: `verb` with either `path`, or `group`, `resource` and
#: perhaps `subresource`, `namespace`, `name`, `fieldSelector` and `labelSelector`.
Decide: TypeAlias = Callable[[Mapping[str, Any], Mapping[str, str]], Decision]


@dataclass(frozen=True, slots=True, eq=False)
class Authorizer(Opaque):
    cel_type = AUTHORIZER
    decide: Decide
    user: Mapping[str, Any]

    def resource_check(self, group: str, resource: str, **attributes: str) -> "_Check":
        return _ResourceCheck(self, {"group": group, "resource": resource, **attributes})


@dataclass(frozen=True, slots=True, eq=False)
class _Check(Opaque):
    authorizer: Authorizer
    attributes: Mapping[str, str]


class _PathCheck(_Check):
    cel_type = _PATH_CHECK


class _GroupCheck(_Check):
    cel_type = _GROUP_CHECK


class _ResourceCheck(_Check):
    cel_type = RESOURCE_CHECK


def _filled(attribute: str, text: str) -> str:
    if not text or text.isspace():
        raise EvaluationError(f"{attribute} must not be empty")
    return text


def _service_account(authorizer: Authorizer, namespace: str, name: str) -> Authorizer:
    if names.dns_subdomain(name[:254]):
        raise EvaluationError("Invalid service account name")
    if names.dns_label(namespace[:64]):
        raise EvaluationError("Invalid service account namespace")
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    return replace(authorizer, user={"username": f"system:serviceaccount:{namespace}:{name}", "groups": groups})


def _resource(check: _Check, resource: str) -> _Check:
    return check.authorizer.resource_check(check.attributes["group"], _filled("resource", resource))


def _narrowed(attribute: str, check: _Check, text: str) -> _Check:
    return replace(check, attributes={**check.attributes, attribute: text})


def _ask(check: _Check, verb: str) -> Decision:
    return check.authorizer.decide(check.authorizer.user, {**check.attributes, "verb": verb})


def overloads() -> Iterator[Overload]:
    yield method(
        "path", [AUTHORIZER, STRING], _PATH_CHECK, lambda a, path: _PathCheck(a, {"path": _filled("path", path)})
    )
    yield method("group", [AUTHORIZER, STRING], _GROUP_CHECK, lambda a, group: _GroupCheck(a, {"group": group}))
    yield method("serviceAccount", [AUTHORIZER, STRING, STRING], AUTHORIZER, _service_account)
    yield method("resource", [_GROUP_CHECK, STRING], RESOURCE_CHECK, _resource)
    for name in ("subresource", "namespace", "name", "fieldSelector", "labelSelector"):
        cost = (lambda _, selector: scan(selector)) if name.endswith("Selector") else None
        yield method(name, [RESOURCE_CHECK, STRING], RESOURCE_CHECK, functools.partial(_narrowed, name), cost=cost)
    for check in (_PATH_CHECK, RESOURCE_CHECK):
        yield method("check", [check, STRING], _DECISION, _ask, cost=lambda *_: _CHECK_COST)
    yield method("allowed", [_DECISION], BOOL, attrgetter("allowed"))
    yield method("reason", [_DECISION], STRING, attrgetter("reason"))
    yield method("error", [_DECISION], STRING, attrgetter("error"))
    yield method("errored", [_DECISION], BOOL, lambda decision: bool(decision.error))
