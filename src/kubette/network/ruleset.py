"""Services as an nftables table, and the smallest script that brings the kernel's copy up to date.

The rules are fixed, and Services are elements of maps, so neither a packet nor a change costs more when there are many.
A new connection finds its frontend in `services`, which leads to the chain for that many backends. That chain draws a
number, and finds the backend under it in `backends`. Only addresses, numbers and our own words go into a script.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from enum import Enum
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple, TypeAlias

TABLE = "ip kubette"
_DESTINATION = "ip daddr . meta l4proto . th dport"
_SETS = ("services", "backends", "cluster_ips", "hairpins")


class Protocol(Enum):
    TCP = 6
    UDP = 17
    SCTP = 132


class Frontend(NamedTuple):
    address: IPv4Address
    protocol: Protocol
    port: int


class Backend(NamedTuple):
    address: IPv4Address
    port: int


Routes: TypeAlias = Mapping[Frontend, tuple[Backend, ...]]


class _Element(NamedTuple):
    set: str
    key: str
    value: str = ""


def _elements(frontend: Frontend, backends: tuple[Backend, ...]) -> list[_Element]:
    key = f"{frontend.address} . {frontend.protocol.value} . {frontend.port:d}"
    elements = [_Element("cluster_ips", str(frontend.address))]
    if backends:
        elements.append(_Element("services", key, f"goto one_of_{len(backends)}"))
    for number, (address, port) in enumerate(backends):
        elements.append(_Element("backends", f"{key} . {number}", f"{address} . {port:d}"))
        elements.append(_Element("hairpins", f"{address} . {address}"))
    return elements


def _empty_table(service_cidr: IPv4Network) -> str:
    # A packet that still has a Service's address after NAT found no backend.
    refuse = f"ip daddr {service_cidr} goto refuse; ip daddr @cluster_ips goto refuse"
    return f"""\
add table {TABLE}
delete table {TABLE}
table {TABLE} {{
    map services {{ type ipv4_addr . inet_proto . inet_service : verdict; }}
    map backends {{ type ipv4_addr . inet_proto . inet_service . mark : ipv4_addr . inet_service; }}
    set cluster_ips {{ type ipv4_addr; }}
    set hairpins {{ type ipv4_addr . ipv4_addr; }}
    chain refuse {{ meta l4proto tcp reject with tcp reset; reject; }}
    chain from_pods {{ type nat hook prerouting priority -100; {_DESTINATION} vmap @services; }}
    chain from_node {{ type nat hook output priority -100; {_DESTINATION} vmap @services; }}
    chain unserved_from_pods {{ type filter hook forward priority 0; {refuse}; }}
    chain unserved_from_node {{ type filter hook output priority 0; {refuse}; }}
    chain hairpin {{ type nat hook postrouting priority 100; ct status dnat ip saddr . ip daddr @hairpins masquerade; }}
}}
"""


def _chooser(count: int) -> str:
    chain = f"{TABLE} one_of_{count}"
    choice = f"meta mark set numgen random mod {count} dnat ip addr . port to {_DESTINATION} . meta mark map @backends"
    return f"add chain {chain}\nadd rule {chain} meta l4proto {{ tcp, udp, sctp }} {choice}\n"


class Ruleset:
    """The wanted routes, and what the kernel was last told. It does no I/O."""

    def __init__(self, service_cidr: IPv4Network) -> None:
        self._service_cidr = service_cidr
        self._owned: dict[Hashable, Routes] = {}
        # An address can pass from a deleted Service to a new one, and the two changes can be seen in either order.
        self._claims: dict[Frontend, dict[Hashable, tuple[Backend, ...]]] = {}
        self.start_over()

    def start_over(self) -> None:
        """Make the next script replace the whole table, whose state is unknown."""
        self._table_exists = False
        self._choosers: set[int] = set()
        self._told: dict[Frontend, list[_Element]] = {}
        self._uses: Counter[_Element] = Counter()
        self._changed = dict.fromkeys(self._claims)

    def set_routes(self, owner: Hashable, routes: Routes) -> None:
        before = self._owned.pop(owner, {})
        for frontend in before:
            del self._claims[frontend][owner]
            if not self._claims[frontend]:
                del self._claims[frontend]
        for frontend, backends in routes.items():
            self._claims.setdefault(frontend, {})[owner] = backends
        if routes:
            self._owned[owner] = routes
        self._changed.update(dict.fromkeys([*before, *routes]))

    def next_script(self) -> str:
        """One transaction for `nft -f`, empty if nothing changed. If it fails, call `start_over`."""
        script = [] if self._table_exists else [_empty_table(self._service_cidr)]
        self._table_exists = True
        difference: Counter[_Element] = Counter()
        for frontend in self._changed:
            difference.subtract(self._told.pop(frontend, ()))
            if claims := self._claims.get(frontend):
                backends = next(reversed(claims.values()))
                self._told[frontend] = _elements(frontend, backends)
                difference.update(self._told[frontend])
                if backends and len(backends) not in self._choosers:
                    self._choosers.add(len(backends))
                    script.append(_chooser(len(backends)))
        self._changed = {}

        entries: dict[tuple[str, str], list[str]] = {(verb, name): [] for verb in ("delete", "add") for name in _SETS}
        for element, change in difference.items():
            before = self._uses.pop(element, 0)
            if before + change:
                self._uses[element] = before + change
            if change and not before:
                entries["add", element.set].append(f"{element.key} : {element.value}" if element.value else element.key)
            elif before and not before + change:
                entries["delete", element.set].append(element.key)
        for (verb, name), texts in entries.items():
            if texts:
                script.append(f"{verb} element {TABLE} {name} {{ {', '.join(texts)} }}\n")
        return "".join(script)
