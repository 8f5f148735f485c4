"""The string formats that are checked. Any other is ignored."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date
from ipaddress import IPv6Address

from kubette.api.ips import parse_cidr, parse_ip

_ATOM = r"[^\x00-\x20\x7f()<>\[\]:;@\\,.\"]+"
_ADDRESS = rf'(?:{_ATOM}(?:\.{_ATOM})*|"(?:[^"\\]|\\.)+")@(?:{_ATOM}(?:\.{_ATOM})*|\[[0-9a-fA-F.:]+\])'
_OCTET = r"\s*(?:0|[1-9][0-9]?|1[0-9][0-9]|2[0-4][0-9]|25[0-5])\s*"
_ISSUERS = "4.{12}(?:...)?|5[1-5].{14}|6(?:011|5..).{12}|3[47].{13}|3(?:0[0-5]|[68].).{11}|(?:2131|1800|35...).{11}"


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def _uuid(version: str = "[0-9a-f]", variant: str = "[0-9a-f]") -> Callable[[str], object]:
    return _matches(f"(?i)[0-9a-f]{{8}}-?[0-9a-f]{{4}}-?{version}[0-9a-f]{{3}}-?{variant}[0-9a-f]{{3}}-?[0-9a-f]{{12}}")


def _date(text: str) -> object:
    # The calendar repeats every 400 years, and Python's has no year 0.
    parts = re.fullmatch(r"([0-9]{4})-([0-9]{2})-([0-9]{2})", text)
    return parts and date(int(parts[1]) or 400, int(parts[2]), int(parts[3]))


def _date_time(text: str) -> object:
    day, _, time = text.lower().partition("t")
    return _date(day) and re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)", time, re.ASCII)


def _duration(text: str) -> object:
    from kubette.cel.times import parse_schema_duration

    return parse_schema_duration(text) is not None


def _uri(text: str) -> object:
    from kubette.cel.library.urls import parse_url

    return parse_url(text)


def _hostname(text: str) -> object:
    if len(text.encode()) > 255 or any(len(label.encode()) > 63 for label in text.split(".")):
        return False
    # Letters of any script count as "a", and symbols as digits do.
    plain = "".join({"L": "a", "S": "0"}.get(unicodedata.category(each)[0], each) for each in text)
    return re.fullmatch(r"[a0-9]-?[a0-9]*|([a0-9]([-a0-9]*[a0-9])?\.)+aa+", plain)


def _isbn10(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{9}[0-9X]", digits):
        return False
    return sum(place * "0123456789X".index(digit) for place, digit in enumerate(digits, 1)) % 11 == 0


def _isbn13(text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not re.fullmatch("[0-9]{13}", digits):
        return False
    return sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits)) % 10 == 0


def _credit_card(text: str) -> bool:
    digits = re.sub("[^0-9]", "", text)
    if not re.fullmatch(_ISSUERS, digits):
        return False
    weighted = (int(digit) * (2 if place % 2 else 1) for place, digit in enumerate(reversed(digits)))
    return sum(number // 10 + number % 10 for number in weighted) % 10 == 0


def _mac(text: str) -> bool:
    grouped = re.fullmatch(r"(?i)[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1)+[0-9a-f]{2}|(?:[0-9a-f]{4}\.)+[0-9a-f]{4}", text)
    return bool(grouped) and len(re.sub("[-:.]", "", text)) // 2 in (6, 8, 20)


_FORMATS: dict[str, Callable[[str], object]] = {
    "bsonobjectid": _matches("[0-9a-fA-F]{24}"),
    "byte": lambda text: len(text) % 4 == 0 and re.fullmatch("[A-Za-z0-9+/]+={0,2}", text),
    "cidr": parse_cidr,
    "creditcard": _credit_card,
    "date": _date,
    "datetime": _date_time,
    "duration": _duration,
    "email": _matches(rf"\s*+(?:{_ADDRESS}(?:\s*+\([^()]*\))?|[^<>@,]*+<{_ADDRESS}>)\s*"),
    "hexcolor": _matches("#?(?:[0-9a-fA-F]{3}){1,2}"),
    "hostname": _hostname,
    "ipv4": lambda text: "." in text and parse_ip(text),
    "ipv6": lambda text: "%" not in text and IPv6Address(text),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "mac": _mac,
    "password": lambda _: True,
    "rgbcolor": _matches(rf"rgb\({_OCTET},{_OCTET},{_OCTET}\)"),
    "ssn": _matches(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": _uri,
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}


def is_checked(name: str) -> bool:
    return name.replace("-", "") in _FORMATS


def conforms(text: str, name: str) -> bool:
    check = _FORMATS.get(name.replace("-", ""))
    try:
        return check is None or bool(check(text))
    except ValueError:
        return False
