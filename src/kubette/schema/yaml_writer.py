"""Writes YAML that kubectl and PyYAML both read back unchanged."""

from typing import Any

import yaml

from kubette.schema.yaml_scalars import read_plain

_NO_FOLDING = 2**30


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    try:
        needs_quotes = not isinstance(read_plain(text), str)
    except ValueError:
        needs_quotes = True
    style = '"' if needs_quotes else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_string)


class _Output(list[bytes]):
    def write(self, data: bytes) -> None:
        """In Python, because other threads get their turn only while the C writer calls back."""
        self.append(data)


def write_document(value: Any) -> bytes:
    yaml.dump(value, output := _Output(), Dumper=_Dumper, encoding="utf-8", allow_unicode=True, width=_NO_FOLDING)
    return b"".join(output)
