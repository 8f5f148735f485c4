"""What YAML scalars mean to kubectl, which differs from both YAML 1.1 and 1.2."""

import base64
import math
import re
from typing import Any

from kubette.schema.scalars import whole_if_possible

_WORDS: dict[str, Any] = {"": None, "~": None}
for _meaning, _words in ((True, "y yes on true"), (False, "n no off false"), (None, "null")):
    _WORDS |= {spell(word): _meaning for word in _words.split() for spell in (str.lower, str.title, str.upper)}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


def read_plain(text: str) -> Any:
    """The value of a scalar without quotes or a tag. Raises ValueError for those that JSON cannot hold."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"unsupported value: {text}")
    # After a leading point, underscores count only between digits.
    digits = re.sub(r"(?<=[0-9])_(?=[0-9])", "", text) if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if integer["octal"] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return whole_if_possible(number)
    return text


def read_tagged(tag: str, text: str) -> Any:
    name = tag.removeprefix(_TAG)
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    value = read_plain(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ValueError(f"cannot decode `{text}` as a !!{name}")
    return value


def as_key(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise ValueError("a key must be a string, a number or a boolean")
    return str(value).lower() if isinstance(value, bool) else str(value)
