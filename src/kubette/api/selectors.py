"""Label and field selectors, in their text and object forms."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from kubette.api.names import label_value, qualified_name
from kubette.api.objects import Object

_TOKEN = re.compile(r"!=|==|[=!(),<>]|[^\s=!(),<>]+")
_SYMBOLS = frozenset(("!=", "==", "=", "!", "(", ")", ",", "<", ">"))
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", "in": "In", "notin": "NotIn"}
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_FIELD_TERM = re.compile(r"(?:\\.?|[^\\,])+", re.DOTALL)
_FIELD_OPERATOR = re.compile("!=|==|=")


class Requirement(NamedTuple):
    """One term of a selector. The operators are those of LabelSelector and NodeSelector."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    as_set: bool = False
    """Whether even one value is written as `key in (value)`."""

    def accepts(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return f"{'!' * (self.operator != 'Exists')}{self.key}"
        if len(self.values) == 1 and not (self.as_set and self.operator in ("In", "NotIn")):
            symbol = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[self.operator]
            return f"{self.key}{symbol}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(sorted(self.values))})"


class Selector(NamedTuple):
    """Requirements that must all hold. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of_labels(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in labels.items()))

    @classmethod
    def of_expressions(cls, expressions: Iterable[Object]) -> "Selector":
        return cls(tuple(Requirement(e["key"], e["operator"], tuple(e.get("values") or ()), True) for e in expressions))

    @classmethod
    def of(cls, spec: Object | None) -> "Selector":
        """From a LabelSelector. An absent one selects nothing, and an empty one everything."""
        if spec is None:
            return cls((Requirement("", "In"),))
        by_label = cls.of_labels(spec.get("matchLabels") or {})
        return cls(by_label.requirements + cls.of_expressions(spec.get("matchExpressions") or ()).requirements)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.accepts(labels.get(requirement.key)) for requirement in self.requirements)

    def pinned(self) -> dict[str, str]:
        """The keys that must have one exact value, by which an index can narrow a search."""
        return {r.key: r.values[0] for r in self.requirements if r.operator == "In" and len(r.values) == 1}

    def __str__(self) -> str:
        return ",".join(map(str, sorted(self.requirements, key=lambda requirement: requirement.key)))


class Matcher:
    """A selector arranged for many objects: a match costs no more than their labels, however many terms it has."""

    def __init__(self, selector: Selector) -> None:
        by_key: dict[str, list[Requirement]] = {}
        for requirement in selector.requirements:
            by_key.setdefault(requirement.key, []).append(requirement)
        self.tests = {key: _as_one_test(requirements) for key, requirements in by_key.items()}
        self._needed = {key for key, accepts in self.tests.items() if not accepts(None)}

    def matches(self, labels: Mapping[str, str]) -> bool:
        tests = self.tests
        return self._needed <= labels.keys() and all(tests[key](labels[key]) for key in labels if key in tests)


def _as_one_test(requirements: list[Requirement]) -> Callable[[str | None], bool]:
    """None stands for an absent value."""
    allowed: set[str | None] | None = None
    refused: set[str | None] = set()
    bounds: dict[str, Requirement] = {}
    for each in requirements:
        values: set[str | None] = {None} if each.operator in ("Exists", "DoesNotExist") else set(each.values)
        if each.operator in ("In", "DoesNotExist"):
            allowed = values if allowed is None else allowed & values
        elif each.operator in ("NotIn", "Exists"):
            refused |= values
        elif bounds.setdefault(each.operator, each).accepts(each.values[0]):
            bounds[each.operator] = each
    return lambda value: (
        (allowed is None or value in allowed)
        and value not in refused
        and all(bound.accepts(value) for bound in bounds.values())
    )


def parse_label_selector(text: str) -> Selector:
    """Read `app=web,tier in (a,b),!canary`, or raise ValueError."""
    tokens = ["", *reversed(_TOKEN.findall(text))]  # A stack, with an end mark at the bottom.
    requirements = []
    while tokens[-1]:
        try:
            requirements.append(_take_requirement(tokens))
        except ValueError as error:
            raise ValueError(f"unable to parse requirement: {error}") from None
        if tokens[-1]:
            _take(tokens, ",")
            if not tokens[-1]:
                raise ValueError("found '', expected: identifier after ','")
    return Selector(tuple(requirements))


def _take(tokens: list[str], *expected: str) -> str:
    if tokens[-1] not in expected:
        raise ValueError(f"found '{tokens[-1]}', expected: {', '.join(map(repr, expected))}")
    return tokens.pop()


def _take_value(tokens: list[str]) -> str:
    value = tokens.pop() if tokens[-1] and tokens[-1] not in _SYMBOLS else ""
    if problems := label_value(value):
        raise ValueError(f'values: Invalid value: "{value}": {"; ".join(problems)}')
    return value


def _take_requirement(tokens: list[str]) -> Requirement:
    negated = tokens[-1] == "!" and tokens.pop()
    if not tokens[-1] or tokens[-1] in _SYMBOLS:
        raise ValueError(f"found '{tokens[-1]}', expected: identifier")
    key = tokens.pop()
    if problems := qualified_name(key):
        raise ValueError(f'key: Invalid value: "{key}": {"; ".join(problems)}')
    if negated or tokens[-1] in ("", ","):
        return Requirement(key, "DoesNotExist" if negated else "Exists")
    symbol = _take(tokens, *_OPERATORS)
    if symbol not in ("in", "notin"):
        value = _take_value(tokens)
        if symbol in "<>" and not _INTEGER.fullmatch(value):
            raise ValueError(f"values: Invalid value: \"{value}\": for 'Gt', 'Lt' operators, it must be an integer")
        return Requirement(key, _OPERATORS[symbol], (value,))
    _take(tokens, "(")
    values = [_take_value(tokens)]
    while _take(tokens, ",", ")") == ",":
        values.append(_take_value(tokens))
    return Requirement(key, _OPERATORS[symbol], tuple(values))


def parse_field_selector(text: str) -> Selector:
    r"""Read `status.phase!=Running,spec.nodeName=a\,b`, or raise ValueError."""
    requirements = []
    for term in _FIELD_TERM.findall(text):
        if not (symbol := _FIELD_OPERATOR.search(term)):
            raise ValueError(f"invalid selector: '{text}'; can't understand '{term}'")
        value = re.sub(r"\\.?|=", _unescape, term[symbol.end() :], flags=re.DOTALL)
        if term != symbol[0]:
            requirements.append(Requirement(term[: symbol.start()], _OPERATORS[symbol[0]], (value,)))
    return Selector(tuple(requirements))


def _unescape(found: re.Match[str]) -> str:
    if found[0] not in (r"\\", r"\,", r"\="):
        problem = "unescaped character in value" if found[0] == "=" else "invalid escape sequence"
        raise ValueError(f"invalid field selector: {problem}: {found[0]}")
    return found[0][1]
