"""The limits on what a body may hold."""

from kubette.schema.model import DecodeError

MOST_DEPTH = 128
"""Levels of objects and lists. A walk may spend six Python frames on each and stay within the recursion limit."""
MOST_ALIASED_BYTES = 3 * 2**20
"""How much the aliases of a YAML file may add to it. Each value counts as its text and 8 bytes more."""


def too_deep() -> DecodeError:
    return DecodeError(f"exceeded max depth of {MOST_DEPTH}")
