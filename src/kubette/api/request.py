"""A call to the API, with nothing of HTTP in it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kubette.api.ids import ResourceId
from kubette.api.objects import Key
from kubette.api.status import BadRequest

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


class User(NamedTuple):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: Mapping[str, list[str]] = {}


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))


class Options:
    """A request's options under their names on the wire, such as `labelSelector` and `dryRun`."""

    __slots__ = ("_values",)

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in pairs:
            self._values.setdefault(name, []).append(value)

    @classmethod
    def of(cls, **values: object) -> "Options":
        """From those values that are not None or empty."""
        return cls((name, str(value)) for name, value in values.items() if value not in (None, ""))

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def pairs(self) -> list[tuple[str, str]]:
        return [(name, value) for name, values in self._values.items() for value in values]

    def firsts(self) -> dict[str, str]:
        return {name: values[0] for name, values in self._values.items()}

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str:
        return self._values[name][0] if name in self._values else ""

    def flag(self, name: str) -> bool:
        return name in self._values and self.text(name).lower() not in ("0", "false")

    def number(self, name: str) -> int | None:
        if name not in self._values:
            return None
        if not re.fullmatch(r"[-+]?[0-9]{1,19}", text := self.text(name)):
            raise BadRequest(f'{name}: parsing "{text}": invalid syntax')
        if not -(2**63) <= int(text) < 2**63:
            raise BadRequest(f'{name}: parsing "{text}": value out of range')
        return int(text)


@dataclass(slots=True)
class Request:
    verb: str
    """One of get, list, watch, create, update, patch, delete and deletecollection."""
    resource: ResourceId
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    options: Options = field(default_factory=Options)
    body: Any = None
    """Parsed, but not yet checked against a schema. The pipeline never changes it."""
    patch_type: str = ""
    user: User = ANONYMOUS
    agent: str = ""
    """The calling program, which owns the fields that it writes unless it names a field manager."""
    in_process: bool = False
    remainder: str = ""
    """What the path has after the subresource, for a proxy."""
    size: int = 0
    """In bytes: of a body that came over the network, or of the object that it changes if that is larger."""
    duplicate_fields: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What the pipeline has to tell the caller, whether the request succeeds or not."""
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    """What the pipeline calls once the request has succeeded or failed."""
    audit_annotations: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def is_large(self) -> bool:
        return self.size > 64 * 1024

    @property
    def dry_run(self) -> bool:
        return "dryRun" in self.options

    @property
    def path(self) -> str:
        group, version, plural = self.resource
        prefix = ("apis", group, version) if group else ("api", version)
        scope = ("namespaces", self.namespace) if self.namespace else ()
        return "/" + "/".join(part for part in (*prefix, *scope, plural, self.name, self.subresource) if part)
