"""`semver('1.2.3')`, by semver.org's rules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from kubette.cel.overloads import Overload, function, method, ordering, scan, succeeds
from kubette.cel.types import BOOL, INT, STRING, opaque
from kubette.cel.values import MAX_INT, Opaque

SEMVER = opaque("kubernetes.Semver")
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_LONGEST = 1000


@dataclass(frozen=True, slots=True, order=True)
class Semver(Opaque):
    """Its fields are in order of precedence."""

    cel_type = SEMVER
    major: int
    minor: int
    patch: int
    is_release: bool
    #: (is a word, number, word): numbers come before words.
    prerelease: tuple[tuple[bool, int, str], ...]


def _number(text: str, role: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f'Invalid character(s) found in {role} number "{text}"')
    if text != str(int(text)):
        raise ValueError(f'{role.capitalize()} number must not contain leading zeroes "{text}"')
    if int(text) > MAX_INT:
        raise ValueError(f'{role.capitalize()} number is out of range "{text}"')
    return int(text)


def _normalized(text: str) -> str:
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and re.search("[+-]", parts[-1]):
        raise ValueError("short version cannot contain PreRelease/Build meta data")
    return ".".join([*parts, "0", "0"][:3])


def parse_semver(text: str, normalize: bool = False) -> Semver:
    """Raises ValueError. To normalize is to accept a leading `v`, leading zeros, and missing numbers."""
    if len(text) > _LONGEST:
        raise ValueError(f"a version must have at most {_LONGEST} characters")
    if not text:
        raise ValueError("Version string empty")
    parts = (_normalized(text) if normalize else text).split(".", 2)
    if len(parts) < 3:
        raise ValueError("No Major.Minor.Patch elements found")
    rest, plus, build = parts[2].partition("+")
    patch, dash, prerelease = rest.partition("-")
    numbers = _number(parts[0], "major"), _number(parts[1], "minor"), _number(patch, "patch")
    for role, mark, words in (("prerelease", dash, prerelease), ("build meta data", plus, build)):
        if mark and not re.fullmatch(_WORDS, words):
            raise ValueError(f'Invalid character(s) found in {role} "{words}"')
    words_in_order = tuple(
        (False, _number(word, "prerelease"), "") if word.isdigit() else (True, 0, word)
        for word in prerelease.split(".")
    )
    return Semver(*numbers, not dash, words_in_order)


def overloads() -> Iterator[Overload]:
    for takes in ([STRING], [STRING, BOOL]):
        yield function("semver", takes, SEMVER, parse_semver, cost=scan)
        yield function("isSemver", takes, BOOL, succeeds(parse_semver), cost=scan)
    for part in ("major", "minor", "patch"):
        yield method(part, [SEMVER], INT, attrgetter(part))
    yield from ordering(SEMVER)
