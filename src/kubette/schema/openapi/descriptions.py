"""Descriptions of the built-in types, from the docstrings of `lightkube-models` where that is installed."""

import ast
import functools
import re
from pathlib import Path


@functools.cache
def _source() -> tuple[str, Path] | None:
    """The version of the models, and their directory."""
    from importlib import metadata

    try:
        found = metadata.distribution("lightkube-models")
    except metadata.PackageNotFoundError:
        return None
    return found.version, Path(str(found.locate_file("lightkube/models")))


def source_version() -> str:
    return source[0] if (source := _source()) else ""


def describe(type_name: str, field: str = "") -> str:
    """The description of a type or one of its fields, or an empty string."""
    *_, group, version, name = type_name.split(".")
    return _module(f"{group}_{version}").get((name, _spelling(field)), "")


@functools.cache
def _module(name: str) -> dict[tuple[str, str], str]:
    """Reads the source: an import would build hundreds of dataclasses, and load an HTTP client."""
    if not (source := _source()) or not (path := source[1] / f"{name}.py").is_file():
        return {}
    descriptions = {}
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            summary, _, parameters = (ast.get_docstring(node) or "").partition("**parameters**")
            descriptions[node.name, ""] = _unwrap(summary)
            _, *parts = re.split(r"^ *\* \*\*(\w+)\*\* ``.*?`` -", parameters, flags=re.MULTILINE)
            for field, text in zip(parts[::2], parts[1::2], strict=True):
                descriptions[node.name, _spelling(field)] = _unwrap(text)
    return descriptions


def _spelling(field: str) -> str:
    """The same for a JSON name and its Python name: `$ref` and `d_ref`, `not` and `not_`."""
    return field.replace("$", "d").replace("-", "").replace("_", "")


def _unwrap(text: str) -> str:
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text.strip()))
