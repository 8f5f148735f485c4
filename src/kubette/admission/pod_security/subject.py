"""A pod as the checks look at it, and the phrases in which they name its parts."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from kubette.api.objects import Object, dig
from kubette.rules.containers import all_containers

Violation: TypeAlias = tuple[str, str]
"""What is wrong, and the details. Without details there is nothing wrong."""


class Subject(NamedTuple):
    annotations: Object
    spec: Object
    minor: int
    """The release whose standards apply."""

    def setting(self, *path: str) -> Any:
        return dig(self.spec, "securityContext", *path)

    def containers(self, find: Callable[[Object], Iterable[Any]]) -> tuple[list[str], list[Any]]:
        """The names of the containers in which something is found, and all that was found."""
        found = [(container["name"], list(find(container))) for container in all_containers(self.spec)]
        return [name for name, values in found if values], [value for _, values in found for value in values]

    def setters(self, path: str, is_bad: Callable[[Any], object], *, of_pod: bool = True) -> tuple[str, list[Any]]:
        """Who has a bad value at this dotted path of a security context, in words, and those values."""
        steps = ("securityContext", *path.split("."))

        def bad(holder: Object) -> list[Any]:
            return [value] if is_bad(value := dig(holder, *steps)) else []

        own, (names, values) = bad(self.spec) if of_pod else [], self.containers(bad)
        return joined(" and ", "pod" * bool(own), listed("container", names)), own + values


Check: TypeAlias = Callable[[Subject], Violation]


def joined(separator: str, *phrases: str) -> str:
    return separator.join(filter(None, phrases))


def plural(noun: str, things: Iterable[object]) -> str:
    return noun + "s" * (len(set(things)) > 1)


def quoted(values: Iterable[str]) -> str:
    return ", ".join(f'"{value}"' for value in sorted(set(values)))


def listed(noun: str, names: list[str]) -> str:
    return f'{plural(noun, names)} "' + '", "'.join(names) + '"' if names else ""


def uses(noun: str, names: list[str], what: str) -> str:
    return f"{listed(noun, names)} {'use' if len(names) > 1 else 'uses'} {what}" if names else ""


def said_of(who: str, what: str) -> str:
    return who and f"{who} {what}"
