"""The HTTP operations of a resource, in neither dialect of OpenAPI."""

from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.objects import Object
from kubette.schema.openapi.definitions import Definitions
from kubette.schema.openapi.served import Served

_SELECTING = {"continue": "string", "fieldSelector": "string", "labelSelector": "string", "limit": "integer"}
_SELECTING |= {"resourceVersion": "string", "resourceVersionMatch": "string", "timeoutSeconds": "integer"}
_WATCHING = {"allowWatchBookmarks": "boolean", "sendInitialEvents": "boolean", "watch": "boolean"}
_WRITING = {"dryRun": "string", "fieldManager": "string", "fieldValidation": "string"}
_DELETING = {"dryRun": "string", "gracePeriodSeconds": "integer", "orphanDependents": "boolean"}
_DELETING |= {"propagationPolicy": "string"}
_PATCH_TYPES = ("application/apply-patch+yaml", "application/json-patch+json", "application/merge-patch+json")
_STRATEGIC = "application/strategic-merge-patch+json"


class _Verb(NamedTuple):
    method: str
    action: str
    id_prefix: str
    query: dict[str, str]
    codes: tuple[str, ...] = ("200",)


_VERBS = {
    "get": _Verb("get", "get", "read", {}),
    "list": _Verb("get", "list", "list", _SELECTING | _WATCHING),
    "create": _Verb("post", "post", "create", _WRITING, ("200", "201", "202")),
    "update": _Verb("put", "put", "replace", _WRITING, ("200", "201")),
    "patch": _Verb("patch", "patch", "patch", _WRITING | {"force": "boolean"}, ("200", "201")),
    "delete": _Verb("delete", "delete", "delete", _DELETING, ("200", "202")),
    "deletecollection": _Verb("delete", "deletecollection", "delete", _SELECTING | _DELETING),
}


class Operation(NamedTuple):
    path: str
    method: str
    action: str
    id: str
    kind: Object
    query: dict[str, str]
    """The type of each parameter."""
    body: Object | None
    body_types: tuple[str, ...]
    codes: tuple[str, ...]
    reply: Object


def operations_of(served: Served, definitions: Definitions) -> Iterator[Operation]:
    scope, scope_id = ("/namespaces/{namespace}", "Namespaced") if served.namespaced else ("", "")
    collection = f"/{served.root}{scope}/{served.plural}"
    group_id = _camel_case(served.group.removesuffix(".k8s.io") or "core") + _camel_case(served.version)

    def operation(verb_name: str, path: str, noun: str, group: str, version: str, kind: str) -> Operation:
        verb = _VERBS[verb_name]
        identity = {"group": group, "version": version, "kind": kind}
        own = definitions.of_kind(group, version, kind)
        if own is None:
            name = f"connect{group_id}{verb.method.title()}{noun}"
            return Operation(path, verb.method, "connect", name, identity, {}, None, (), ("200",), {"type": "string"})
        body: Object | None = own if verb.method in ("post", "put") else None
        body_types: tuple[str, ...] = ("*/*",)
        reply = own
        if verb.method == "patch":
            body = definitions.of_meta("Patch")
            body_types = (*_PATCH_TYPES, _STRATEGIC) if served.custom_schema is None else _PATCH_TYPES
        elif verb.method == "delete":
            body, reply = definitions.of_meta("DeleteOptions"), definitions.of_meta("Status")
        elif verb_name == "list":
            reply = definitions.of_kind(group, version, served.kind_of_list) or {"type": "object"}
        name = f"{verb.id_prefix}{group_id}{'Collection' * (verb_name == 'deletecollection')}{noun}"
        return Operation(
            path, verb.method, verb.action, name, identity, verb.query, body, body_types, verb.codes, reply
        )

    own_kind = (served.group, served.version, served.kind)
    for verb in (verb for verb in _VERBS if verb in served.verbs):
        path = collection if verb in ("list", "create", "deletecollection") else f"{collection}/{{name}}"
        yield operation(verb, path, scope_id + served.kind, *own_kind)
    if served.namespaced and "list" in served.verbs:
        yield operation("list", f"/{served.root}/{served.plural}", f"{served.kind}ForAllNamespaces", *own_kind)
    for sub in served.subresources:
        noun = scope_id + served.kind + _camel_case(sub.name)
        for verb in (verb for verb in _VERBS if verb in sub.verbs):
            yield operation(verb, f"{collection}/{{name}}/{sub.name}", noun, sub.group, sub.version, sub.kind)


def _camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in name.replace("-", ".").split("."))
