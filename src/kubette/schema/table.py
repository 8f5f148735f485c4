"""The table of built-in types, which `python -m tools.generate_schema` writes.

`kinds` maps `apps/v1/Deployment` to a type's name. In `types`, a struct has `fields`, and a type with an encoding of
its own has its `openapi` definition. A field has:

- `type`: `string`, `bool`, `int32`, `int64`, `float64`, `bytes` or a type's name, after any `[]` (list) or `{}` (map)
- `pointer`: Go tells its zero value from an absent one
- `always`: Go writes it even when it is empty
- `proto`: its protobuf number, after those of the embedded structs that it lies in
- `default`, `enum` (of the innermost type), and the keys of EXTENSIONS
"""

import functools
from pathlib import Path

import msgspec

from kubette.api.objects import Object

VERSION = 1
PATH = Path(__file__).with_name("builtin.json")
PREFIX = "io.k8s."
"""Turns a type's name into that of its OpenAPI definition."""
META = "apimachinery.pkg.apis.meta.v1."
CRD = "apiextensions-apiserver.pkg.apis.apiextensions.v1."
QUANTITY = "apimachinery.pkg.api.resource.Quantity"
INT_OR_STRING = "apimachinery.pkg.util.intstr.IntOrString"
RAW_TYPES = ("apimachinery.pkg.runtime.RawExtension", f"{META}FieldsV1", f"{CRD}JSON")
"""These hold any JSON."""
EXTENSIONS = {
    "list": "x-kubernetes-list-type",
    "keys": "x-kubernetes-list-map-keys",
    "map": "x-kubernetes-map-type",
    "patch": "x-kubernetes-patch-strategy",
    "mergeKey": "x-kubernetes-patch-merge-key",
}


class _Table(msgspec.Struct):
    kinds: dict[str, str]
    types: dict[str, msgspec.Raw]


@functools.cache
def _table() -> _Table:
    return msgspec.json.decode(PATH.read_bytes(), type=_Table)


def type_name(api_version: str, kind: str) -> str | None:
    return _table().kinds.get(f"{api_version}/{kind}")


def all_kinds() -> list[tuple[str, str]]:
    """The apiVersion and kind of every built-in kind."""
    return [(api_version, kind) for api_version, _, kind in (key.rpartition("/") for key in _table().kinds)]


@functools.cache
def entry_of(name: str) -> Object:
    """What the table says of a type. Callers share it, and must not change it."""
    entry: Object = msgspec.json.decode(_table().types[name])
    return entry
