"""Turns what a client sent into an object of one kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kubette.api.objects import Object
from kubette.schema.builtin import schema_of
from kubette.schema.decode import decode
from kubette.schema.model import Schema


def _no_defaults(_: Object) -> None:
    pass


class Form(NamedTuple):
    """A kind at one version."""

    api_version: str
    kind: str
    default: Callable[[Object], None] = _no_defaults
    custom_schema: Schema | None = None
    older_api_version: str = ""
    """One with the same shape, which a body may name instead."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def schema(self) -> Schema:
        return self.custom_schema or schema_of(self.api_version, self.kind)

    def decode(self, value: Any, unknown: list[str] | None = None, *, keep_nulls: bool = False) -> Object:
        obj = decode(self.schema, value, unknown, keep_nulls=keep_nulls)
        obj["kind"], obj["apiVersion"] = self.kind, self.api_version
        obj.setdefault("metadata", {})
        return obj

    def normalize(self, value: Any, unknown: list[str] | None = None, *, keep_nulls: bool = False) -> Object:
        """A decoded and defaulted copy. Raises DecodeError."""
        self.default(obj := self.decode(value, unknown, keep_nulls=keep_nulls))
        return obj
