"""How commands print tables, JSON and sizes."""

import sys
from collections.abc import Sequence

import msgspec


def printable(text: str) -> str:
    """What others wrote into an object must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_aligned(rows: Sequence[Sequence[str]]) -> None:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_json(value: object) -> None:
    """In UTF-8, whatever the terminal has."""
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=4) + b"\n")


def in_units(size: float) -> str:
    """Bytes, as Docker counts them."""
    units = ["B", "kB", "MB", "GB", "TB"]
    while size >= 999.5 and len(units) > 1:
        size, units = size / 1000, units[1:]
    return f"{size:.3g} {units[0]}"
