"""The machine's resolv.conf."""

from contextlib import suppress
from pathlib import Path

from kubette.node.runtime import DnsConfig


def read_resolv_conf(path: str) -> DnsConfig:
    """Read at each use, since it changes when the machine moves to another network."""
    with suppress(FileNotFoundError):
        if path:
            return parse_resolv_conf(Path(path).read_text("utf-8-sig", errors="replace"))
    return DnsConfig()


def parse_resolv_conf(text: str) -> DnsConfig:
    entries: dict[str, list[str]] = {"nameserver": [], "search": [], "options": []}
    for line in text.splitlines():
        keyword, *values = line.partition("#")[0].split() or [""]
        if keyword in entries:
            entries[keyword] = values if keyword == "search" else entries[keyword] + values
    searches = [domain.removesuffix(".") for domain in entries["search"] if domain != "."]
    return DnsConfig(entries["nameserver"], searches, entries["options"])
