"""`url('https://example.com/path')`: an absolute URL, or an absolute path."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from urllib.parse import parse_qs, quote, unquote, unquote_to_bytes

from kubette.cel.budget import Meter
from kubette.cel.overloads import Overload, first_size, function, method, scan, succeeds
from kubette.cel.types import BOOL, STRING, list_of, map_of, opaque
from kubette.cel.values import Opaque

URL = opaque("kubernetes.URL")
_PARTS = r"(?s)(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?"
_BAD_ESCAPE = "%(?![0-9a-fA-F]{2})"


@dataclass(frozen=True, slots=True)
class Url(Opaque):
    cel_type = URL
    scheme: str
    user: str
    host: str
    hostname: str
    port: str
    path: str
    query: str
    fragment: str


def _split_host(host: str) -> tuple[str, str]:
    if host.startswith("[") and "]" not in host:
        raise ValueError("missing ']' in host")
    if bad := re.search(r"[ \\^`{|}#]|%(?!25|[89a-fA-F])", host):
        raise ValueError(f'invalid character "{bad[0]}" in host name')
    end = host.rfind("]") + 1 if host.startswith("[") else host.rfind(":") if ":" in host else len(host)
    if not re.fullmatch("(:[0-9]*)?", host[end:]):
        raise ValueError(f'invalid port "{host[end:]}" after host')
    return unquote(host[:end].strip("[]")), host[end + 1 :]


def _parse(text: str) -> Url:
    if not text:
        raise ValueError("empty url")
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("net/url: invalid control character in URL")
    parts = re.fullmatch(_PARTS, text)
    if not parts or not (parts[1] or text.startswith("/") or text == "*"):
        raise ValueError("missing protocol scheme" if text[0] == ":" else "invalid URI for request")
    scheme, authority, path, query, fragment = parts.groups("")
    if scheme and not path.startswith("/"):
        path, fragment = "", path + fragment  # As in mailto:a@example.com, which has no path.
    if re.search(_BAD_ESCAPE, authority + path):
        raise ValueError("invalid URL escape")
    if authority and text.startswith("#", parts.end(2)) and scheme:
        raise ValueError('invalid character "#" in host name')
    user, _, host = authority.rpartition("@")
    if not re.fullmatch(r"[\w.:~!$&'()*+,;=%@-]*", user, re.ASCII):
        raise ValueError("net/url: invalid userinfo")
    if not re.fullmatch(r"[\w/.:~!$&'()*+,;=%@\[\]-]*", path, re.ASCII):
        path = quote(unquote_to_bytes(path), safe="/$&+,:;=@")
    return Url(scheme.lower(), user, unquote(host), *_split_host(host), path, query, fragment)


def parse_url(text: str) -> Url:
    try:
        return _parse(text)
    except ValueError as error:
        raise ValueError(f'URL parse error during conversion from string: parse "{text}": {error}') from None


def _query(meter: Meter, url: Url) -> dict[str, list[str]]:
    meter.charge(len(url.query))
    pairs = (pair for pair in url.query.split("&") if not re.search(f";|{_BAD_ESCAPE}", pair))
    return parse_qs("&".join(pairs), keep_blank_values=True)


def overloads() -> Iterator[Overload]:
    yield function("url", [STRING], URL, parse_url, cost=scan, size=first_size)
    yield function("isURL", [STRING], BOOL, succeeds(parse_url), cost=scan)
    for name in ("Scheme", "Host", "Hostname", "Port"):
        yield method(f"get{name}", [URL], STRING, attrgetter(name.lower()), size=first_size)
    yield method("getEscapedPath", [URL], STRING, attrgetter("path"), size=first_size)
    yield method("getQuery", [URL], map_of(STRING, list_of(STRING)), _query, size=first_size, metered=True)
