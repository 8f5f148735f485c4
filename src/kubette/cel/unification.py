"""Which types fit which, and what that makes of type variables."""

import itertools
from collections.abc import Sequence

from kubette.cel.overloads import Overload
from kubette.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, NULL, STRING, UINT, Type

# A short chain of macros can double a type at each step.
_MOST_PARTS = 200
_NEVER_NULL = frozenset({BOOL.name, BYTES.name, DOUBLE.name, INT.name, STRING.name, UINT.name, "list", "map", "type"})


class TypeTooLarge(Exception):
    pass


class Unifier:
    def __init__(self) -> None:
        self._bound: dict[str, Type] = {}
        self._undo: list[tuple[str, Type | None]] = []
        self._numbers = itertools.count()

    def fresh(self) -> Type:
        return Type(f"${next(self._numbers)}")

    def resolve(self, written: Type, *, finally_: bool = False) -> Type:
        """The type with its variables replaced by what is known of them, and in the end by dyn."""
        parts = itertools.count()

        def walk(part: Type) -> Type:
            if next(parts) > _MOST_PARTS:
                raise TypeTooLarge
            while part.name in self._bound:
                part = self._bound[part.name]
            if part.parameters:
                return Type(part.name, tuple(map(walk, part.parameters)))
            return DYN if finally_ and part.is_variable else part

        return walk(written) if written.parameters or written.is_variable else written

    def apply(self, overload: Overload, arguments: Sequence[Type]) -> Type | None:
        """The type of the overload's result, if it takes these arguments."""
        call = next(self._numbers)

        def rename(part: Type) -> Type:
            if part.parameters:
                return Type(part.name, tuple(map(rename, part.parameters)))
            return Type(f"{part.name}{call}") if part.is_variable else part

        if self.fit(arguments, [rename(parameter) for parameter in overload.parameters]):
            return self.resolve(rename(overload.result))
        return None

    def fit(self, given: Sequence[Type], wanted: Sequence[Type]) -> bool:
        """Whether each type fits its partner. Variables keep what they learned only if all do."""
        self._undo.clear()
        if all(map(self._fits, given, wanted)):
            return True
        for name, earlier in reversed(self._undo):
            if earlier:
                self._bound[name] = earlier
            else:
                del self._bound[name]
        return False

    def _fits(self, given: Type, wanted: Type) -> bool:
        if wanted.is_variable:
            return self._assign(wanted, given)
        if given.is_variable:
            return self._assign(given, wanted)
        if DYN.name in (given.name, wanted.name):
            return True
        if NULL.name in (given.name, wanted.name):
            return _NEVER_NULL.isdisjoint((given.name, wanted.name))
        if given.name != wanted.name:
            return False
        return given.name == "type" or all(map(self._fits, given.parameters, wanted.parameters))

    def _assign(self, variable: Type, value: Type) -> bool:
        value = self.resolve(value)
        if value == variable:
            return True
        if earlier := self._bound.get(variable.name):
            if not self._fits(value, earlier):
                return False
            value = most_general(self.resolve(earlier), self.resolve(value))
        if _mentions(value, variable):
            return False
        self._undo.append((variable.name, earlier))
        self._bound[variable.name] = value
        return True


def most_general(one: Type, other: Type) -> Type:
    """Of two types that fit each other, the one that says less."""
    if DYN in (one, other):
        return DYN
    if one.parameters and one.name == other.name:
        return Type(one.name, tuple(map(most_general, one.parameters, other.parameters)))
    return other if one == NULL else one


def _mentions(whole: Type, variable: Type) -> bool:
    return whole == variable or any(_mentions(part, variable) for part in whole.parameters)
