"""Resource quantities such as `500m`, `1.5Gi` and `1e3`."""

import functools
import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

Style: TypeAlias = Literal["decimal", "binary", "exponent"]

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_DECIMAL_SUFFIX = {power: suffix for suffix, power in _DECIMAL.items()}
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")
_EXPONENT = re.compile(r"[eE]([-+]?[0-9]+)")
_LARGEST_BINARY = (2**63 - 1) * _NANO
# Arithmetic on a number such as 1e999999999 would take minutes.
_MOST_DIGITS = 1000


@dataclass(frozen=True, order=True, slots=True)
class Quantity:
    """An exact amount, which prints in the canonical form of the style that it was written in."""

    nanos: int = 0
    style: Style = field(default="decimal", compare=False)

    @classmethod
    def of(cls, units: int, style: Style = "decimal") -> "Quantity":
        return cls(units * _NANO, style)

    @classmethod
    def of_millis(cls, millis: int, style: Style = "decimal") -> "Quantity":
        return cls(millis * 10**6, style)

    @property
    def units(self) -> int:
        """Whole units, rounded up."""
        return -(-self.nanos // _NANO)

    @property
    def millis(self) -> int:
        """Thousandths, rounded up."""
        return -(-self.nanos // 10**6)

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, self.style if self else other.style)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return self + Quantity(-other.nanos, other.style)

    def __str__(self) -> str:
        if not self:
            return "0"
        if self.style == "binary" and self.nanos % _NANO == 0 and abs(self.units) >= 1024:
            number, step = self.units, 0
            while number % 1024 == 0 and step + 1 < len(_BINARY):
                number, step = number // 1024, step + 1
            return f"{number}{_BINARY[step]}"
        number, power = self.nanos, -9
        while number % 1000 == 0 and (self.style == "exponent" or power + 3 in _DECIMAL_SUFFIX):
            number, power = number // 1000, power + 3
        return f"{number}e{power}" if self.style == "exponent" and power else f"{number}{_DECIMAL_SUFFIX[power]}"


def parse_quantity(written: str | float) -> Quantity:
    """Read a quantity, or raise ValueError with upstream's message."""
    text = str(written)
    if len(text) > _MOST_DIGITS:
        raise ValueError(f"quantities must have at most {_MOST_DIGITS} digits")
    return _parse(text)


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Quantity:
    if not text or not (parts := _SYNTAX.fullmatch(text)):
        raise ValueError("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")
    sign, whole, fraction, suffix = parts.groups("")
    style, scale = _read_suffix(suffix)
    nanos = math.ceil(Fraction(int(f"0{whole}{fraction}"), 10 ** len(fraction)) * scale * _NANO)
    if style == "binary":
        nanos = min(nanos, _LARGEST_BINARY)
    quantity = Quantity(-nanos if sign == "-" else nanos, style)
    # The canonical form is what gets stored and read again. It may have more digits, or a larger exponent.
    if nanos.bit_length() > _MOST_DIGITS:
        canonical = str(quantity)
        if max(len(canonical), int(canonical.partition("e")[2] or 0)) > _MOST_DIGITS:
            raise ValueError(f"quantities must have at most {_MOST_DIGITS} digits, and an exponent of at most that")
    return quantity


def _read_suffix(suffix: str) -> tuple[Style, Fraction]:
    if suffix in _DECIMAL:
        return "decimal", Fraction(10) ** _DECIMAL[suffix]
    if suffix in _BINARY:
        return "binary", Fraction(1024 ** _BINARY.index(suffix))
    if (exponent := _EXPONENT.fullmatch(suffix)) and abs(power := int(exponent[1])) <= _MOST_DIGITS:
        return "exponent", Fraction(10) ** power
    raise ValueError("unable to parse quantity's suffix")
