"""The canonical form of the scalars that have several spellings. Each function raises ValueError on a bad one."""

import base64
import functools
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_time

_ZERO_TIME = datetime.min.replace(tzinfo=UTC)


def whole_if_possible(value: Any) -> Any:
    """Go writes 2.0 as 2."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value


def canonical_quantity(written: str | float) -> str:
    text = str(written).strip()
    return _short_quantity(text) if len(text) < 32 else str(parse_quantity(text))


@functools.lru_cache(maxsize=1024)
def _short_quantity(text: str) -> str:
    return str(parse_quantity(text))


def canonical_base64(text: str) -> str:
    joined = text.replace("\r", "").replace("\n", "")
    valid = re.match(r"[A-Za-z0-9+/]*={0,2}", joined)
    end = valid.end() if valid else 0
    if end < len(joined) or end % 4:
        position = end if end < len(joined) else end - end % 4
        raise ValueError(f"illegal base64 data at input byte {position}")
    # Only the last group can have stray bits.
    return joined[:-4] + base64.b64encode(base64.b64decode(joined[-4:])).decode()


def canonical_time(text: str) -> str | None:
    """In UTC and whole seconds. None for Go's zero time."""
    # Nearly all are in that form already, and each write decodes a dozen.
    if len(text) == len("2006-01-02T15:04:05Z") and _is_after_1970(text):
        return text
    return _in_utc(text, "seconds")


@functools.lru_cache(maxsize=1024)
def _is_after_1970(text: str) -> bool:
    return parse_time(text) > 0


def canonical_micro_time(text: str) -> str | None:
    if len(text) == len("2006-01-02T15:04:05.000000Z") and text[19::7] == ".Z" and parse_time(text) > 0:
        return text
    if not re.search(r"[.,]\d{6}[Z+-]", text):
        raise ValueError(f'parsing time "{text}": not in the form 2006-01-02T15:04:05.000000Z')
    return _in_utc(text, "microseconds")


def _in_utc(text: str, precision: str) -> str | None:
    parse_time(text)
    try:
        moment = datetime.fromisoformat(text).astimezone(UTC)
    except OverflowError:
        raise ValueError(f'parsing time "{text}": year out of range') from None
    return None if moment == _ZERO_TIME else moment.isoformat(timespec=precision)[:-6] + "Z"


STRING_FORMATS: dict[str, Callable[[str], str | None]] = {
    "byte": canonical_base64,
    "date-time": canonical_time,
    "micro-time": canonical_micro_time,
}
