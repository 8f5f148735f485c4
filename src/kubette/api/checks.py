"""Rules that combine into a kind's validation, so that it reads like a table:

    PORT = fields(name=named(port_name), port=required(between(1, 65535)), protocol=one_of("TCP", "UDP"))

A rule is any function of a `Field`, so what a table cannot say is a plain function beside it.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import msgspec

from kubette.api.fields import Field
from kubette.api.names import NameFormat, label_value, port_name, qualified_name

Rule: TypeAlias = Callable[[Field], None]

_MOST_ANNOTATION_BYTES = 256 * 1024
_MOST_REMEMBERED_BYTES = 4096


def all_of(*rules: Rule) -> Rule:
    if len(rules) == 1:
        return rules[0]

    def check(field: Field) -> None:
        for rule in rules:
            rule(field)

    return check


class _EvenIfAbsent:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def __call__(self, field: Field) -> None:
        self.rule(field)


def always(*rules: Rule) -> Rule:
    """Makes `fields` run these rules on an absent field too."""
    return _EvenIfAbsent(all_of(*rules))


def fields(*across: Rule, **rules: Rule | tuple[Rule, ...]) -> Rule:
    """An object: each named rule runs if its field is there, then those that look `across` fields."""
    table: list[tuple[str, Rule, bool]] = []
    for name, given in rules.items():
        for rule in given if isinstance(given, tuple) else (given,):
            table.append((name, rule.rule, True) if isinstance(rule, _EvenIfAbsent) else (name, rule, False))

    def check(field: Field) -> None:
        value, old = field.value or {}, field.old
        for name, rule, even_if_absent in table:
            if even_if_absent or (name in value and value[name] is not None):
                rule(Field(value.get(name), old.get(name) if old else None, field.findings, field, name))
        for rule in across:
            rule(field)

    return check


def remembered(rule: Rule) -> Rule:
    """For a costly rule that reads only its field's value and the gates: a value that has passed once is let through.

    The pods of a workload repeat most of their parts, and all pods share those that admission adds.
    """

    def check(field: Field) -> None:
        encoded = msgspec.json.encode(field.value)
        if len(encoded) > _MOST_REMEMBERED_BYTES or not _passes(rule, encoded, field.findings.gates):
            rule(field)

    return check


@functools.lru_cache(maxsize=512)
def _passes(rule: Rule, encoded: bytes, gates: frozenset[str]) -> bool:
    rule(alone := Field.root(msgspec.json.decode(encoded), gates=gates))
    return not alone.findings.errors


def required(*rules: Rule, detail: str = "") -> Rule:
    """The field must be there and not an empty string or list; then it must follow the rules."""
    then = all_of(*rules)

    def check(field: Field) -> None:
        if field.value in (None, "", []):
            field.missing(detail)
        else:
            then(field)

    return always(check)


def when(condition: Callable[[Field], object], *rules: Rule) -> Rule:
    then = all_of(*rules)
    return lambda field: then(field) if condition(field) else None


def unless_empty(*rules: Rule) -> Rule:
    return when(bool, *rules)


def each(*rules: Rule) -> Rule:
    """Every item of a list."""
    then = all_of(*rules)

    def check(field: Field) -> None:
        for item in field:
            then(item)

    return check


def each_value(*rules: Rule) -> Rule:
    """Every value of a map."""
    then = all_of(*rules)

    def check(field: Field) -> None:
        for _, entry in field.entries():
            then(entry)

    return check


def one_of(*supported: object) -> Rule:
    return lambda field: None if field.value in supported else field.unsupported(supported)


def must(condition: Callable[..., object], detail: str) -> Rule:
    """The value must meet the condition, or it is invalid."""
    return lambda field: None if condition(field.value) else field.invalid(detail)


def at_least(least: int) -> Rule:
    return must(lambda number: (number or 0) >= least, f"must be greater than or equal to {least}")


def between(least: int, most: int) -> Rule:
    return must(lambda number: least <= (number or 0) <= most, f"must be between {least} and {most}, inclusive")


def max_length(most: int) -> Rule:
    return lambda field: field.too_long(most) if len(field.value.encode()) > most else None


def max_items(most: int) -> Rule:
    return lambda field: field.too_many(most) if len(field.value) > most else None


def at_most(count: int, *rules: Rule) -> Rule:
    """A list whose items are not even looked at if there are too many."""
    return lambda items: (max_items(count) if len(items.value) > count else all_of(*rules))(items)


def named(name_format: NameFormat) -> Rule:
    """A text in one of the formats of `kubette.api.names`. An absent one counts as empty."""

    def check(field: Field) -> None:
        text = field.value or ""
        for problem in name_format(text):
            field.report("FieldValueInvalid", problem, text)

    return check


def forbidden(detail: str) -> Rule:
    return lambda field: field.forbidden(detail)


def unique(key: str = "", *, even_empty: bool = False) -> Rule:
    """No two items of a list are equal or, with `key`, have the same value there."""

    def check(field: Field) -> None:
        seen = set()
        for item in field:
            place = item[key] if key else item
            if place.value in seen:
                place.duplicate()
            elif even_empty or place.value not in (None, ""):
                seen.add(place.value)

    return check


immutable = always(lambda field: field.invalid("field is immutable") if field.changed else None)
non_negative = at_least(0)
port_number = between(1, 65535)


def port_number_or_name(port: Field) -> None:
    (named(port_name) if isinstance(port.value, str) else port_number)(port)


def label_set(field: Field) -> None:
    for key, value in (field.value or {}).items():
        for problem in qualified_name(key):
            field.report("FieldValueInvalid", problem, key)
        for problem in label_value(value):
            field.report("FieldValueInvalid", problem, value)


def annotation_set(field: Field) -> None:
    annotations = field.value or {}
    for key in annotations:
        for problem in qualified_name(key.lower()):
            field.report("FieldValueInvalid", problem, key)
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > _MOST_ANNOTATION_BYTES:
        field.too_long(_MOST_ANNOTATION_BYTES)


def operator_fits_values(expression: Field) -> None:
    operator, values = expression["operator"], expression["values"]
    if operator.value in ("In", "NotIn"):
        if not values:
            values.missing("must be specified when `operator` is 'In' or 'NotIn'")
    elif operator.value not in ("Exists", "DoesNotExist"):
        operator.invalid("not a valid selector operator")
    elif values:
        values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")


label_requirement = fields(operator_fits_values, key=always(named(qualified_name)), values=each(named(label_value)))
label_selector = fields(matchLabels=label_set, matchExpressions=each(label_requirement))
