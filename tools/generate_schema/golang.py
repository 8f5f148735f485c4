"""Reads the struct types of a 64-bit Go program from the data that its runtime keeps for reflection."""

import re
import struct
from dataclasses import dataclass

_KINDS = {1: "bool", 5: "int32", 6: "int64", 8: "uint8", 14: "float64"}
_KINDS |= {21: "map", 22: "pointer", 23: "slice", 24: "string", 25: "struct"}
_HEADER_SIZE = 48
_IS_NAMED, _HAS_EXTRA_STAR = 4, 2


class Program:
    """A position-independent ELF file, laid out and relocated as it is in memory."""

    def __init__(self, elf: bytes) -> None:
        (table,) = struct.unpack_from("<Q", elf, 0x28)
        size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
        headers = [struct.unpack_from("<I12xQQQ", elf, table + size * index) for index in range(count)]
        names = headers[names_index][2]
        sections = {elf[names + name : elf.index(0, names + name)].decode(): rest for name, *rest in headers}

        def content(section: str) -> bytes:
            _, offset, length = sections[section]
            return elf[offset : offset + length]

        self.base = sections[".data.rel.ro"][0]
        self.data = bytearray(content(".data.rel.ro"))
        for address, _, target in struct.iter_unpack("<QQq", content(".rela")):
            if 0 <= address - self.base < len(self.data):
                struct.pack_into("<q", self.data, address - self.base, target - self.base)
        self._links = [offset for (offset,) in struct.iter_unpack("<i", content(".data.rel.ro.typelink"))]

    def read(self, layout: str, offset: int) -> int:
        return struct.unpack_from(f"<{layout}", self.data, offset)[0]

    def text(self, offset: int) -> tuple[str, int]:
        """A string that follows its length (one or two bytes), and where it ends."""
        length, start = self.data[offset], offset + 1
        if length & 0x80:
            length, start = length & 0x7F | self.data[start] << 7, start + 1
        return self.data[start : start + length].decode(), start + length

    def structs(self) -> dict[str, "GoType"]:
        """Named structs by their full name, such as `k8s.io/api/core/v1.Pod`."""
        pointers = (GoType(self, offset) for offset in self._links)
        targets = (pointer.element for pointer in pointers if pointer.kind == "pointer")
        return {target.full_name: target for target in targets if target.kind == "struct" and target.is_named}


@dataclass(frozen=True)
class GoField:
    name: str
    type: "GoType"
    tags: dict[str, list[str]]


@dataclass(frozen=True)
class GoType:
    program: Program
    offset: int

    @property
    def kind(self) -> str:
        return _KINDS.get(self.program.read("B", self.offset + 23) & 31, "other")

    @property
    def is_named(self) -> bool:
        return bool(self.program.read("B", self.offset + 20) & _IS_NAMED)

    @property
    def name(self) -> str:
        """As Go prints it, such as `[]v1.Container`."""
        name, _ = self.program.text(self.program.read("i", self.offset + 40) + 1)
        return name[1:] if self.program.read("B", self.offset + 20) & _HAS_EXTRA_STAR else name

    @property
    def full_name(self) -> str:
        package, _ = self.program.text(self.program.read("i", self.offset + _HEADER_SIZE + 32) + 1)
        return f"{package}.{self.name.partition('.')[2]}"

    @property
    def element(self) -> "GoType":
        """What a pointer, slice or map holds."""
        after_key = 8 if self.kind == "map" else 0
        return GoType(self.program, self.program.read("q", self.offset + _HEADER_SIZE + after_key))

    @property
    def fields(self) -> list[GoField]:
        first, count = (self.program.read("q", self.offset + _HEADER_SIZE + at) for at in (8, 16))
        return [self._field(first + 24 * index) for index in range(count)]

    def _field(self, offset: int) -> GoField:
        flags = self.program.read("q", offset)
        name, end = self.program.text(flags + 1)
        tag = self.program.text(end)[0] if self.program.read("B", flags) & 2 else ""
        tags = {key: value.split(",") for key, value in re.findall(r'(\w+):"([^"]*)"', tag)}
        return GoField(name, GoType(self.program, self.program.read("q", offset + 8)), tags)
