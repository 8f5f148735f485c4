"""JSONPath as kubectl and printer columns write it, such as `.status.conditions[?(@.type=="Ready")].status`."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

_Step: TypeAlias = Callable[[Any], Iterable[Any]]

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
# Each `..` and each union multiplies what a path finds.
MOST_MATCHES = 100_000


class JsonPath:
    """One expression, with or without the braces around it. Raises ValueError if it is not well formed."""

    def __init__(self, text: str) -> None:
        text = text.strip()
        self._steps = list(_parse(text[1:-1].strip() if text.startswith("{") and text.endswith("}") else text))

    def find(self, value: Any) -> list[Any]:
        """Every match, in order. What is missing matches nothing. Raises ValueError past MOST_MATCHES."""
        found = [value]
        for step in self._steps:
            sources, found = found, []
            for source in sources:
                found += step(source)
                if len(found) > MOST_MATCHES:
                    raise ValueError(f"the JSONPath matches more than {MOST_MATCHES} values")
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
    return lambda value: (value[name],) if isinstance(value, dict) and name in value else ()


def _members(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _containers(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for member in _members(value):
            yield from _containers(member)


def _union(steps: list[_Step]) -> _Step:
    if not steps:
        raise ValueError("invalid JSONPath: the brackets are empty")
    return lambda value: [found for step in steps for found in step(value)]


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
    return lambda value: value[span] if isinstance(value, list) else ()


def _filter(text: str) -> _Step:
    sides = re.fullmatch(r"(?s)([^!<>=]+)(?:([!<>=]+)(.+))?", text)
    if not sides or (sides[2] and sides[2] not in _COMPARISONS):
        raise ValueError(f"invalid JSONPath: {text!r} is not a comparison")
    left, right = _operand(sides[1].strip()), _operand((sides[3] or "").strip())

    def holds(item: Any) -> bool:
        if not sides[2]:
            return bool(left(item))
        match left(item), right(item):
            case [first], [second] if type(first) is type(second) and isinstance(first, str | int | float):
                return bool(_COMPARISONS[sides[2]](first, second))
        return False

    return lambda value: filter(holds, value) if isinstance(value, list) else ()


def _operand(text: str) -> Callable[[Any], list[Any]]:
    if re.fullmatch(_QUOTED, text):
        constant = _unescaped(text[1:-1])
    elif re.fullmatch(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?", text):
        constant = msgspec.json.decode(text)
    else:
        return JsonPath(text).find
    return lambda _: [constant]
