"""The value validations of OpenAPI. They ratchet: what an update leaves unchanged is not checked again."""

import math
from typing import Any

from kubette.api.fields import Field, FieldError, Findings, quote
from kubette.api.objects import Object, identical
from kubette.api.patterns import compile_pattern
from kubette.kinds.custom.instances.effort import Effort
from kubette.kinds.custom.instances.formats import conforms
from kubette.kinds.custom.instances.places import inner_places, is_unchanged
from kubette.kinds.custom.keywords import INT_OR_STRING

_TYPES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}
# Matching may run every instruction of a pattern on every character.
_INSTRUCTIONS_PER_STEP = 500
_COMPARISONS_PER_STEP = 50


def check_values(schema: Object, place: Field, effort: Effort) -> None:
    """Raises TooCostly."""
    _Checker(place.path, effort).check(schema, place)


def _invalid(place: Field, detail: str) -> None:
    place.invalid(f"{place.path} in body {detail}")


def _mistyped(place: Field, expected: str, found: str) -> None:
    place.report("FieldValueTypeInvalid", f"{place.path} in body must be of type {expected}: {quote(found)}", found)


class _Checker:
    def __init__(self, root_path: str, effort: Effort) -> None:
        self._root_path, self._effort = root_path, effort

    def check(self, schema: Object, place: Field) -> None:
        self._effort.spend(1)
        if is_unchanged(place):
            return
        value, found = place.value, _TYPES[type(place.value)]
        if found == "integer" and not -(2**63) <= value < 2**63:
            found = "number"
        expected = ("integer", "string") if INT_OR_STRING in schema else (schema.get("type", found),)
        widened = found == "integer" and "number" in expected
        if not (found in expected or widened or (value is None and "nullable" in schema)):
            _mistyped(place, ",".join(expected), found)
        if value is not None:
            self._clauses(schema, place)
        if found == "string":
            self._string(schema, place)
        elif found in ("integer", "number"):
            _number(schema, place)
        if "enum" in schema:
            self._enum(schema["enum"], place)
        if found == "array":
            _size(place, schema.get("minItems"), schema.get("maxItems"), "items")
        elif found == "object":
            self._object(schema, place)
        else:
            return
        for inner_schema, inner in inner_places(schema, place, dotted_keys=True):
            self.check(inner_schema, inner)

    def _string(self, schema: Object, place: Field) -> None:
        text = place.value
        if len(text) > schema.get("maxLength", len(text)):
            place.too_long(schema["maxLength"])
        elif len(text) < schema.get("minLength", 0):
            _invalid(place, f"should be at least {schema['minLength']} chars long")
        elif "pattern" in schema:
            pattern, data = compile_pattern(schema["pattern"]), text.encode()
            self._effort.spend((len(data) + 1) * pattern.programsize / _INSTRUCTIONS_PER_STEP)
            if not pattern.search(data):
                _invalid(place, f"should match '{schema['pattern']}'")
        if "format" in schema:
            self._effort.spend(len(text) / _COMPARISONS_PER_STEP)
            if not conforms(text, schema["format"]):
                _mistyped(place, schema["format"], text)

    def _enum(self, choices: list[Any], place: Field) -> None:
        self._effort.spend(len(choices) / _COMPARISONS_PER_STEP)
        value = place.value
        if type(value) is str and value in choices:
            return
        self._effort.spend(len(choices))
        if value is None or not any(identical(value, choice) for choice in choices):
            place.unsupported(choice if isinstance(choice, str) else quote(choice) for choice in choices)

    def _object(self, schema: Object, place: Field) -> None:
        _size(place, schema.get("minProperties"), schema.get("maxProperties"), "properties")
        if schema.get("additionalProperties") is False:
            for key in place.value:
                place.holding(key).invalid(f"{place.path}.{key} in body is a forbidden property")
        for name in schema.get("required", ()):
            self._effort.spend(1)
            if name not in place.value:
                place.holding(place.value)[name].missing()

    def _clauses(self, schema: Object, place: Field) -> None:
        if "anyOf" in schema:
            trials = [self._trial(clause, place) for clause in schema["anyOf"]]
            if all(errors for _, errors in trials):
                self._fail(place, "must validate at least one schema (anyOf)", _nearest(trials))
        if "oneOf" in schema:
            trials = [self._trial(clause, place) for clause in schema["oneOf"]]
            passed = [index for index, (_, errors) in enumerate(trials) if not errors]
            if len(passed) != 1:
                found = f"Found {len(passed)} valid alternatives" if passed else "Found none valid"
                detail = f"must validate one and only one schema (oneOf). {found}"
                self._fail(place, detail, [] if passed else _nearest(trials))
        if "allOf" in schema:
            failures = [errors for clause in schema["allOf"] if (errors := self._trial(clause, place)[1])]
            if failures:
                none = ". None validated" * (len(failures) == len(schema["allOf"]))
                causes = [error for errors in failures for error in errors]
                self._fail(place, f"must validate all the schemas (allOf){none}", causes)
        if "not" in schema and not self._trial(schema["not"], place)[1]:
            self._fail(place, "must not validate the schema (not)", [])

    def _trial(self, clause: Object, place: Field) -> tuple[int, list[FieldError]]:
        """How much of the value a clause speaks of, and what it finds wrong."""
        aside = place.holding(place.value)
        aside.findings = Findings()
        self.check(clause, aside)
        return sum(1 for _ in inner_places(clause, aside)), aside.findings.errors

    def _fail(self, place: Field, detail: str, causes: list[FieldError]) -> None:
        summary = FieldError("FieldValueInvalid", self._root_path, f"{quote(place.path)} {detail}", "")
        place.findings.errors += [summary, *causes]


def _nearest(trials: list[tuple[int, list[FieldError]]]) -> list[FieldError]:
    """The errors of the alternative that was most likely meant."""
    return max(trials, key=lambda trial: trial[0])[1]


def _size(place: Field, least: int | None, most: int | None, unit: str) -> None:
    if least is not None and len(place.value) < least:
        _invalid(place.holding(len(place.value)), f"should have at least {least} {unit}")
    if most is not None and len(place.value) > most:
        place.too_many(most)


def _number(schema: Object, place: Field) -> None:
    number = place.value
    if (factor := schema.get("multipleOf")) is not None:
        if factor <= 0:
            place.holding(factor).invalid(f"factor MultipleOf declared for {place.path} must be positive: {factor}")
        elif not _is_multiple(number, factor):
            _invalid(place, f"should be a multiple of {factor}")
    if (least := schema.get("minimum")) is not None:
        exclusive = "exclusiveMinimum" in schema
        if number < least or (exclusive and number == least):
            _invalid(place, f"should be greater than {'' if exclusive else 'or equal to '}{least}")
    if (most := schema.get("maximum")) is not None:
        exclusive = "exclusiveMaximum" in schema
        if number > most or (exclusive and number == most):
            _invalid(place, f"should be less than {'' if exclusive else 'or equal to '}{most}")


def _is_multiple(number: float, factor: float) -> bool:
    if isinstance(number, int) and isinstance(factor, int):
        return number % factor == 0
    try:
        return math.isclose(times := number / factor, round(times), rel_tol=1e-9)
    except OverflowError:
        return False
