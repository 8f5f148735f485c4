"""Formats of names. Each returns what is wrong with a text, which is nothing if it conforms."""

import re
from collections.abc import Callable
from random import Random
from typing import TypeAlias

NameFormat: TypeAlias = Callable[[str], list[str]]

SUFFIX_LENGTH = 5
# No vowels, so that no word appears by chance.
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_WORD = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "must start and end with an alphanumeric character"


def name_suffix(random: Random) -> str:
    """What makes a generated name unique."""
    return "".join(random.choices(_SUFFIX_LETTERS, k=SUFFIX_LENGTH))


def name_format(pattern: str, most: int, rule: str, *examples: str) -> NameFormat:
    """A format with a pattern and a greatest length, which explains itself as upstream's do."""
    shown = " or ".join(f"'{example}', " for example in examples)
    message = f"{rule} (e.g. {shown}regex used for validation is '{pattern}')"
    matches = re.compile(pattern).fullmatch

    def problems(text: str) -> list[str]:
        found = [f"must be no more than {most} characters"] if len(text) > most else []
        return found if matches(text) else [*found, message]

    return problems


_label = name_format(
    _LABEL,
    63,
    f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and {_ENDS}",
    "my-name",
    "123-abc",
)
dns_subdomain = name_format(
    rf"{_LABEL}(\.{_LABEL})*",
    253,
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and {_ENDS}",
    "example.com",
)
dns_1035_label = name_format(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', "
    "start with an alphabetic character, and end with an alphanumeric character",
    "my-name",
    "abc-123",
)
label_value = name_format(
    f"({_WORD})?",
    63,
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    "MyValue",
    "my_value",
    "12345",
)
_name_part = name_format(
    _WORD, 63, f"must consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}", "MyName", "my.name", "123-abc"
)
_key_characters = name_format(
    "[-._a-zA-Z0-9]+",
    253,
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    "key.name",
    "KEY_NAME",
    "key-name",
)


def dns_label(text: str) -> list[str]:
    found = _label(text)
    return [*found[:-1], "must not contain dots"] if "." in text and not dns_subdomain(text) else found


def qualified_name(text: str) -> list[str]:
    """A label key or the like: a name with an optional DNS prefix, as in `example.com/name`."""
    prefix, slash, name = text.rpartition("/")
    if "/" in prefix:
        return ["a qualified name must be a name with an optional DNS subdomain prefix and '/'"]
    if not _name_part(name) and not (slash and dns_subdomain(prefix)):
        return []
    found = []
    if slash:
        found += [f"prefix part {problem}" for problem in (dns_subdomain(prefix) if prefix else ["must be non-empty"])]
    if not name:
        found.append("name part must be non-empty")
    return found + [f"name part {problem}" for problem in _name_part(name)]


def path_segment(text: str) -> list[str]:
    """The least that any object's name must be: one step of a URL's path."""
    if text in (".", ".."):
        return [f"may not be '{text}'"]
    if "/" not in text and "%" not in text:
        return []
    return [f"may not contain '{character}'" for character in "/%" if character in text]


def config_key(text: str) -> list[str]:
    """A key of a ConfigMap or Secret, which becomes a file's name."""
    found = _key_characters(text)
    if text in (".", ".."):
        found.append(f"must not be '{text}'")
    elif text.startswith(".."):
        found.append("must not start with '..'")
    return found


def port_name(text: str) -> list[str]:
    rules = (
        (len(text) <= 15, "must be no more than 15 characters"),
        (re.fullmatch("[-a-z0-9]+", text), "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)"),
        (re.search("[a-z]", text), "must contain at least one letter (a-z)"),
        ("--" not in text, "must not contain consecutive hyphens"),
        (text.strip("-") == text, "must not begin or end with a hyphen"),
    )
    return [problem for holds, problem in rules if not holds]
