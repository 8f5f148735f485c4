"""Reads manifests in the forms that people have them in."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from kubette.api.objects import Object, clone, dig, put
from kubette.api.request import APPLY_PATCH, Options, Request
from kubette.schema.bodies import parse_yaml_documents
from kubette.schema.decode import DecodeError
from kubette.testing.names import Served

Manifest: TypeAlias = "Mapping[str, Any] | str | os.PathLike[str] | Sequence[Manifest]"

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")
"""The kinds that other objects need, and that are applied first."""
_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifest(manifest: Manifest) -> list[Object]:
    """Raises ValueError, with the file's name where there is one."""
    return list(_read(manifest))


def _read(manifest: Manifest) -> Iterator[Object]:
    if isinstance(manifest, Mapping):
        yield from _objects(clone(dict(manifest)), "the manifest")
    elif isinstance(manifest, str):
        if "\n" not in manifest and manifest.endswith((*_SUFFIXES, "/")):
            raise ValueError(f"{manifest!r} was read as YAML text. For a file or folder, pass Path({manifest!r})")
        yield from parse_manifest(manifest.encode(), "the manifest")
    elif isinstance(manifest, os.PathLike):
        for file in manifest_files(Path(manifest)):
            yield from parse_manifest(file.read_bytes(), str(file))
    elif isinstance(manifest, list | tuple):
        for part in manifest:
            yield from _read(part)
    else:
        raise TypeError(f"a manifest is a dict, YAML text, a Path or a list of those, not {type(manifest).__name__}")


def manifest_files(path: Path) -> list[Path]:
    """A file itself, or those below a folder."""
    files = sorted(each for each in path.rglob("*") if each.suffix in _SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")
    return files


def parse_manifest(text: bytes, source: str) -> list[Object]:
    try:
        return [obj for document in parse_yaml_documents(text) for obj in _objects(document, source)]
    except DecodeError as error:
        raise ValueError(f"{source}: {error}") from None


def _objects(document: Any, source: str) -> list[Object]:
    try:
        return [require_object(item) for _, item in items_of(document)]
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def items_of(document: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The document or, if it is a list, all that it holds. Each comes after its dotted path."""
    if str(dig(document, "kind")).endswith("List") and isinstance(document.get("items"), list):
        for number, item in enumerate(document["items"]):
            yield from items_of(item, f"{path}.items.{number}")
    else:
        yield path, document


def require_object(item: Any) -> Object:
    """Raises ValueError."""
    if not all(isinstance(dig(item, name), str) for name in ("apiVersion", "kind")):
        raise ValueError(f"an object needs an apiVersion and a kind, and this is {str(item)[:80]!r}")
    if not any(isinstance(dig(item, "metadata", name), str) for name in ("name", "generateName")):
        raise ValueError(f"a {item['kind']} has no metadata.name, or one that is not text")
    obj: Object = item
    return obj


def apply_request(obj: Object, served: Served, namespace: str, manager: str) -> Request:
    """Server-side apply, or a create for an object that leaves its name to the server."""
    meta = {name: value for name, value in obj["metadata"].items() if name != "managedFields"}
    key = served.key(str(meta.get("namespace") or namespace), meta.get("name") or "")
    put(meta, "namespace", key.namespace)
    body, options = obj | {"metadata": meta}, {"fieldManager": manager, "fieldValidation": "Strict"}
    if not key.name:
        return Request("create", served.id, key.namespace, options=Options.of(**options), body=body)
    return Request("patch", served.id, *key, "", Options.of(**options, force=True), body, APPLY_PATCH)
