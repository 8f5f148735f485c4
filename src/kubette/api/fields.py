"""Field errors, and the cursor with which validation walks an object."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from kubette.api.objects import Object

_NO_VALUE = object()
_NO_ITEMS: "Iterator[Field]" = iter(())
_TITLES = {
    "FieldValueRequired": "Required value",
    "FieldValueInvalid": "Invalid value",
    "FieldValueTypeInvalid": "Invalid value",
    "FieldValueNotSupported": "Unsupported value",
    "FieldValueDuplicate": "Duplicate value",
    "FieldValueNotFound": "Not found",
    "FieldValueForbidden": "Forbidden",
    "FieldValueTooLong": "Too long",
    "FieldValueTooMany": "Too many",
    "InternalError": "Internal error",
}


def quote(value: object) -> str:
    """A value as error messages show it."""
    return msgspec.json.encode(value).decode()


@dataclass(frozen=True, slots=True)
class FieldError:
    """One cause of an Invalid answer."""

    reason: str
    path: str
    detail: str = ""
    value: Any = _NO_VALUE

    @property
    def message(self) -> str:
        shown = "" if self.value is _NO_VALUE else quote(self.value)
        return ": ".join(part for part in (_TITLES[self.reason], shown, self.detail) if part)

    def cause(self) -> Object:
        return {"reason": self.reason, "message": self.message, "field": self.path}

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class Findings(msgspec.Struct):
    """What one validation has found so far, and what it may know beyond the object."""

    updating: bool = False
    gates: frozenset[str] = frozenset()
    errors: list[FieldError] = []


class Field(msgspec.Struct, eq=False, gc=False):
    """A place in an object: its value (None if absent), its value before an update, and its path.

    Rules report through it, as in `spec["replicas"].invalid("must be positive")`.
    A write makes a hundred of them, which is why it is a Struct.
    """

    value: Any
    old: Any
    findings: Findings
    parent: "Field | None" = None
    _step: Any = ""

    @classmethod
    def root(cls, obj: Any, old: Any = None, gates: frozenset[str] = frozenset()) -> "Field":
        return cls(obj, old, Findings(old is not None, gates))

    def __getitem__(self, name: str) -> "Field":
        value, old = self.value, self.old
        return Field(value.get(name) if value else None, old.get(name) if old else None, self.findings, self, name)

    def __iter__(self) -> Iterator["Field"]:
        """The items of a list, each beside the old item at its position."""
        return self._items() if self.value else _NO_ITEMS

    def _items(self) -> Iterator["Field"]:
        old = self.old or ()
        for index, item in enumerate(self.value):
            yield Field(item, old[index] if index < len(old) else None, self.findings, self, [index])

    def __bool__(self) -> bool:
        """Whether the value is there and not empty or zero."""
        return bool(self.value)

    def entries(self) -> Iterator[tuple[str, "Field"]]:
        """The entries of a map, with paths such as `data[key]`."""
        for key, value in (self.value or {}).items():
            yield key, Field(value, self.old.get(key) if self.old else None, self.findings, self, [key])

    def entry(self, key: str) -> "Field":
        """One entry of a map, which may be absent."""
        return Field((self.value or {}).get(key), (self.old or {}).get(key), self.findings, self, [key])

    def holding(self, value: Any, old: Any = None) -> "Field":
        """This path with another value, for errors that upstream reports away from where the value is."""
        return Field(value, old, self.findings, self.parent, self._step)

    @property
    def is_set(self) -> bool:
        return self.value is not None

    @property
    def updating(self) -> bool:
        return self.findings.updating

    @property
    def changed(self) -> bool:
        """Whether this is an update that gives the field another value."""
        return self.findings.updating and self.value != self.old

    @property
    def path(self) -> str:
        above = self.parent.path if self.parent is not None else ""
        if isinstance(self._step, list):
            return f"{above}[{self._step[0]}]"
        return f"{above}.{self._step}" if above else str(self._step)

    def report(self, reason: str, detail: str = "", value: Any = _NO_VALUE) -> None:
        self.findings.errors.append(FieldError(reason, self.path, detail, value))

    def missing(self, detail: str = "") -> None:
        self.report("FieldValueRequired", detail)

    def invalid(self, detail: str) -> None:
        self.report("FieldValueInvalid", detail, self.value)

    def forbidden(self, detail: str) -> None:
        self.report("FieldValueForbidden", detail)

    def duplicate(self) -> None:
        self.report("FieldValueDuplicate", value=self.value)

    def not_found(self) -> None:
        self.report("FieldValueNotFound", value=self.value)

    def unsupported(self, supported: Iterable[object]) -> None:
        self.report("FieldValueNotSupported", f"supported values: {', '.join(map(quote, supported))}", self.value)

    def too_long(self, most: int) -> None:
        self.report("FieldValueTooLong", f"may not be more than {most} byte{'s' * (most != 1)}")

    def too_many(self, most: int) -> None:
        self.report("FieldValueTooMany", f"must have at most {most} item{'s' * (most != 1)}", len(self.value))
