"""JSONPath as kubectl and printer columns write it, such as `.status.conditions[?(@.type=="Ready")].status`."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

_Step: TypeAlias = Callable[[Any, "_Tally"], Iterable[Any]]

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NAME = r"(?:\\.|[^\\\s.,\[\]$@{}])"
_STEP = (
    rf"(?s)\s*(?:(?P<below>\.\.)(?P<first>{_NAME}*)|\.(?P<name>{_NAME}*)|[$@]"
    rf"""|\[\?\((?P<test>(?:{_QUOTED}|[^)'"])*)\)\]|\[(?P<choice>(?:{_QUOTED}|[^\]'"])*)\])"""
)
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# Each `..`, union and filter multiplies what a path looks at.
MOST_MATCHES = 100_000
_MOST_LOOKS = 5 * MOST_MATCHES


class _Tally:
    """Of the values that one search has looked at, in all its steps and filters."""

    looks = 0

    def add(self, count: int) -> None:
        self.looks += count
        if self.looks > _MOST_LOOKS:
            raise ValueError(f"the JSONPath matches more than {_MOST_LOOKS} values on its way")


class JsonPath:
    """One expression, with or without the braces around it. Raises ValueError if it is not well formed."""

    def __init__(self, text: str) -> None:
        text = text.strip()
        self._steps = list(_parse(text[1:-1].strip() if text.startswith("{") and text.endswith("}") else text))

    def find(self, value: Any) -> list[Any]:
        """Every match, in order. What is missing matches nothing. Raises ValueError past MOST_MATCHES."""
        return self._find(value, _Tally())

    def _find(self, value: Any, tally: _Tally) -> list[Any]:
        found = [value]
        for step in self._steps:
            sources, found = found, []
            for source in sources:
                found += step(source, tally)
                if len(found) > MOST_MATCHES:
                    raise ValueError(f"the JSONPath matches more than {MOST_MATCHES} values")
            tally.add(len(found) + 1)
        return found


def as_text(value: Any) -> str:
    """A match as kubectl prints it."""
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()


def _parse(text: str) -> Iterator[_Step]:
    position, pattern = 0, re.compile(_STEP)
    while position < len(text):
        if not (step := pattern.match(text, position)):
            raise ValueError(f"invalid JSONPath {text!r}: cannot read it from {text[position:]!r}")
        position = step.end()
        if step["below"]:
            yield _containers
        if name := step["first"] or step["name"]:
            yield _members if name == "*" else _member(_unescaped(name))
        elif step["test"] is not None:
            yield _filter(step["test"])
        elif step["choice"] is not None:
            yield _union([_choice(part.strip()) for part in re.findall(rf"(?:{_QUOTED}|[^,])+", step["choice"])])


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)


def _member(name: str) -> _Step:
    return lambda value, _: (value[name],) if isinstance(value, dict) and name in value else ()


def _members(value: Any, _: _Tally) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _containers(value: Any, tally: _Tally) -> Iterator[Any]:
    if isinstance(value, dict | list):
        tally.add(len(value))
        yield value
        for member in _members(value, tally):
            yield from _containers(member, tally)


def _union(steps: list[_Step]) -> _Step:
    if not steps:
        raise ValueError("invalid JSONPath: the brackets are empty")

    def choose(value: Any, tally: _Tally) -> Iterator[Any]:
        for step in steps:
            tally.add(len(found := list(step(value, tally))) + 1)
            yield from found

    return choose if steps[1:] else steps[0]


def _choice(text: str) -> _Step:
    if re.fullmatch(_QUOTED, text):
        return _member(_unescaped(text[1:-1]))
    if text == "*":
        span = slice(None)
    elif re.fullmatch(r"-?[0-9]+", text):
        span = slice(int(text), int(text) + 1 or None)
    elif bounds := re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?(?::([1-9][0-9]*)?)?", text):
        span = slice(*(bound and int(bound) for bound in bounds.groups()))
    else:
        raise ValueError(f"invalid JSONPath: {text!r} is not an index, a range or a quoted name")
    return lambda value, _: value[span] if isinstance(value, list) else ()


def _filter(text: str) -> _Step:
    sides = re.fullmatch(r"(?s)([^!<>=]+)(?:([!<>=]+)(.+))?", text)
    if not sides or (sides[2] and sides[2] not in _COMPARISONS):
        raise ValueError(f"invalid JSONPath: {text!r} is not a comparison")
    left, right = _operand(sides[1].strip()), _operand((sides[3] or "").strip())

    def holds(item: Any, tally: _Tally) -> bool:
        tally.add(1)
        if not sides[2]:
            return bool(left(item, tally))
        match left(item, tally), right(item, tally):
            case [first], [second] if type(first) is type(second) and isinstance(first, str | int | float):
                return bool(_COMPARISONS[sides[2]](first, second))
        return False

    return lambda value, tally: [item for item in value if holds(item, tally)] if isinstance(value, list) else ()


def _operand(text: str) -> Callable[[Any, _Tally], list[Any]]:
    if re.fullmatch(_QUOTED, text):
        constant = _unescaped(text[1:-1])
    elif re.fullmatch(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?", text):
        constant = msgspec.json.decode(text)
    else:
        return JsonPath(text)._find
    return lambda *_: [constant]
