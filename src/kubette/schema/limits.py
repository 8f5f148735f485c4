"""The limits on what a body may hold."""

from kubette.schema.model import DecodeError

MOST_DEPTH = 128
"""Levels of objects and lists. A walk may spend six Python frames on each and stay within the recursion limit."""
MOST_ALIASED_BYTES = 3 * 2**20
"""How much the aliases of a YAML file may add to it. Each value counts as its text and 8 bytes more."""
MOST_YAML_VALUES = 250_000
"""Keys and values in one YAML document that is not also JSON. Reading that many takes about a second."""
MOST_REPORTED_FIELDS = 100
"""Unknown fields, and duplicate ones, that are named. Upstream stops there too."""


def too_deep() -> DecodeError:
    return DecodeError(f"exceeded max depth of {MOST_DEPTH}")
