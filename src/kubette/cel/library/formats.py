"""`format.dns1123Label().validate(text)`."""

import base64
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kubette.api import names
from kubette.cel.library.urls import parse_url
from kubette.cel.overloads import Overload, function, method, scan, succeeds
from kubette.cel.times import parse_timestamp
from kubette.cel.types import STRING, list_of, opaque, optional_of
from kubette.cel.values import NOTHING, Maybe, Opaque

FORMAT = opaque("kubernetes.NamedFormat")


@dataclass(frozen=True, slots=True)
class Format(Opaque):
    cel_type = FORMAT
    name: str


def _prefix(whole: names.NameFormat) -> names.NameFormat:
    """A generateName may end in a dash, since letters will follow."""
    return lambda text: whole(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _unless(conforms: Callable[[str], Any], problem: str) -> names.NameFormat:
    return lambda text: [] if conforms(text) else [problem]


def _is_uuid(text: str) -> bool:
    return bool(re.fullmatch(r"(?ai)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", text))


def _decode_base64(text: str) -> None:
    if not base64.b64decode(text, validate=True):
        raise ValueError


_FORMATS: dict[str, names.NameFormat] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
    "dns1123LabelPrefix": _prefix(names.dns_label),
    "dns1123SubdomainPrefix": _prefix(names.dns_subdomain),
    "dns1035LabelPrefix": _prefix(names.dns_1035_label),
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
    "uri": _unless(succeeds(parse_url), "invalid URI"),
    "uuid": _unless(_is_uuid, "does not match the UUID format"),
    "byte": _unless(succeeds(_decode_base64), "invalid base64"),
    "date": _unless(succeeds(lambda text: parse_timestamp(f"{text}T00:00:00Z")), "invalid date"),
    "datetime": _unless(succeeds(lambda text: parse_timestamp(text.upper())), "invalid datetime"),
}


def _validate(named: Format, text: str) -> Maybe:
    problems = _FORMATS[named.name](text)
    return Maybe(problems) if problems else NOTHING


def _named(name: str) -> Maybe:
    return Maybe(Format(name)) if name in _FORMATS else NOTHING


def overloads() -> Iterator[Overload]:
    for name in _FORMATS:
        yield function(f"format.{name}", [], FORMAT, functools.partial(Format, name))
    yield function("format.named", [STRING], optional_of(FORMAT), _named)
    problems = optional_of(list_of(STRING, max_size=4))
    yield method("validate", [FORMAT, STRING], problems, _validate, cost=lambda _, text: 8 * scan(text))
