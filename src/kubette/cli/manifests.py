"""Reads the manifests that a command is given, and traces an error back to its file and line."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kubette.api.objects import Object, dig
from kubette.api.status import ApiError
from kubette.base.errors import UserError
from kubette.schema.bodies import parse_yaml_documents
from kubette.schema.decode import DecodeError
from kubette.schema.lines import field_lines, line_of
from kubette.testing.manifests import FOUNDATIONS, items_of, manifest_files, require_object

# How the server's refusals name a field where they list no causes: that of apply, and that of strict decoding.
_NAMED_FIELD = re.compile(r'(?:\): |\n +)(\.\S+): |(?:unknown|duplicate) field "([^"]+)"')
_TYPED_PATCH = re.compile(r"failed to create typed patch object \(.*?\): ")
_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")


class Written(NamedTuple):
    """An object, and where it stands."""

    obj: Object
    source: str
    body: bytes
    document: int
    path: str
    """Within its document, if that is a list."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            causes = dig(error.details, "causes") or [{}]
            named = _NAMED_FIELD.search(error.message)
            field = causes[0].get("field") or (named and (named[1] or named[2])) or ""
            raise self._error(_by_position(self.obj, field), _TYPED_PATCH.sub("", error.message)) from None
        except LookupError as error:
            raise self._error(".kind", str(error)) from None
        except ValueError as error:
            raise self._error("", str(error)) from None

    def _error(self, field: str, cause: str) -> UserError:
        line = line_of(self.path + field, field_lines(self.body)[self.document])
        return UserError(f"{self.source}: line {line}: {cause}")


def read_manifests(names: Sequence[str | Path]) -> list[Written]:
    """Those of files, folders and `-`, with the objects that others need first."""
    found = []
    for name in names:
        if name == "-":
            found += _parse(sys.stdin.buffer.read(), "the input")
        else:
            found += [each for file in manifest_files(Path(name)) for each in _parse(file.read_bytes(), str(file))]
    return sorted(found, key=lambda each: each.obj["kind"] not in FOUNDATIONS)


def _parse(body: bytes, source: str) -> list[Written]:
    try:
        documents = parse_yaml_documents(body)
    except DecodeError as error:
        raise UserError(f"{source}: {str(error).removeprefix('yaml: ')}. Write it as YAML or JSON, in UTF-8") from None
    found = [
        Written(item, source, body, number, path)
        for number, document in enumerate(documents)
        for path, item in items_of(document)
    ]
    for each in found:
        with each.blamed():
            require_object(each.obj)
    return found


def _by_position(value: Any, field: str) -> str:
    """Apply names an item of a list by its keys, as in `containers[name="web"]`."""
    path = ""
    for bracketed, name in _STEP.findall(field):
        step: Any = name or bracketed
        if isinstance(value, list):
            keys = dict(pair.replace('"', "").partition("=")[::2] for pair in step.split(","))
            matching = (n for n, item in enumerate(value) if step == str(n) or _has_keys(item, keys))
            if (step := next(matching, None)) is None:
                break
        path, value = f"{path}.{step}", value[step] if isinstance(value, list) else dig(value, step)
    return path


def _has_keys(item: Any, keys: dict[str, str]) -> bool:
    """A key that has a default, such as a port's protocol, may be left out."""
    given = keys.keys() & item.keys() if isinstance(item, dict) else set()
    return bool(given) and all(str(item[key]) == keys[key] for key in given)
