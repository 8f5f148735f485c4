"""Lays operations and definitions out as OpenAPI v3 and v2."""

from collections.abc import Callable, Sequence

from kubette.api.objects import Object, put
from kubette.schema.openapi.definitions import KIND, Definitions, in_v2
from kubette.schema.openapi.operations import Operation, operations_of
from kubette.schema.openapi.served import Served

_REPLY_TYPES = ["application/json", "application/yaml"]
_CODES = {"200": "OK", "201": "Created", "202": "Accepted"}


def v3_document(resources: Sequence[Served], server_version: str) -> Object:
    """The document of one group and version, given its resources. It shares parts with them: do not change it."""
    paths, schemas = _collect(resources, _v3_operation, _v3_parameter)
    return {"openapi": "3.0.0", "info": _info(server_version), "paths": paths, "components": {"schemas": schemas}}


def v2_document(resources: Sequence[Served], server_version: str) -> Object:
    paths, schemas = _collect(resources, _v2_operation, _v2_parameter)
    definitions = {name: in_v2(schema) for name, schema in schemas.items()}
    return {"swagger": "2.0", "info": _info(server_version), "paths": paths, "definitions": definitions}


def _info(server_version: str) -> Object:
    return {"title": "Kubernetes", "version": server_version}


def _collect(
    resources: Sequence[Served], lay_out: Callable[[Operation], Object], parameter: Callable[[str, str, str], Object]
) -> tuple[Object, Object]:
    definitions = Definitions()
    paths: Object = {}
    for served in resources:
        if served.custom_schema is not None:
            definitions.add_custom(served, served.custom_schema)
        for operation in operations_of(served, definitions):
            item = paths.setdefault(operation.path, {})
            names = [name for name in ("name", "namespace") if f"{{{name}}}" in operation.path]
            put(item, "parameters", [parameter(name, "path", "string") | {"required": True} for name in names])
            entry = item[operation.method] = {"operationId": operation.id, **lay_out(operation)}
            query = [parameter(name, "query", kind) for name, kind in sorted(operation.query.items())]
            put(entry, "parameters", entry.get("parameters", []) + query)
            entry |= {"x-kubernetes-action": operation.action, KIND: operation.kind}
    return dict(sorted(paths.items())), dict(sorted(definitions.schemas.items()))


def _v3_parameter(name: str, place: str, kind: str) -> Object:
    return {"name": name, "in": place, "schema": {"type": kind}}


def _v2_parameter(name: str, place: str, kind: str) -> Object:
    return {"name": name, "in": place, "type": kind}


def _v3_operation(operation: Operation) -> Object:
    content = {media_type: {"schema": operation.reply} for media_type in _REPLY_TYPES}
    entry: Object = {"responses": {code: {"description": _CODES[code], "content": content} for code in operation.codes}}
    if operation.body is not None:
        accepted = {media_type: {"schema": operation.body} for media_type in operation.body_types}
        entry["requestBody"] = {"content": accepted, "required": operation.method != "delete"}
    return entry


def _v2_operation(operation: Operation) -> Object:
    reply = in_v2(operation.reply)
    responses = {code: {"description": _CODES[code], "schema": reply} for code in operation.codes}
    entry: Object = {"produces": _REPLY_TYPES, "responses": responses}
    if operation.body is not None:
        body = {"name": "body", "in": "body", "required": operation.method != "delete", "schema": in_v2(operation.body)}
        entry |= {"consumes": list(operation.body_types), "parameters": [body]}
    return entry
