"""Schemas for configuration files, written as literals: `{"name": str, "ports": [int]}`."""

from kubette.schema.model import Schema, Type

_SCALARS: dict[object, Type] = {str: "string", int: "integer", bool: "boolean"}


def shape(literal: object) -> Schema:
    if isinstance(literal, Schema):
        return literal
    if isinstance(literal, dict):
        properties = {name: shape(value) for name, value in literal.items()}
        return Schema("object", properties=properties, go_type="object", pointer=True)
    if isinstance(literal, list):
        return Schema("array", items=shape(literal[0]), go_type="list")
    return Schema(_SCALARS[literal], go_type=_SCALARS[literal], pointer=True)
