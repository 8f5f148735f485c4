"""The text of a node's nftables table. Only addresses, numbers and our own words go into it.

The rules are fixed, and Services are elements of sets, so neither a packet nor a change costs more when there are many.
A new connection finds its frontend in `services`, which names the chooser for that many backends. The chooser draws a
slot, `slots` gives the identity of the backend in it, and `backends` its address. `affinity`, which packets fill,
remembers an identity for each client. All these numbers travel in the packet's mark.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubette.network.frontends import Backends, Frontend, Route
from kubette.network.netlink import Network

TABLE = "inet kubette"
_EARLIER_TABLE = "ip kubette"
_MASQUERADE = 0x4000
_OUTSIDE_SLOTS = 1 << 24
_MOST_REMEMBERED_CLIENTS = 1 << 16
_KEY = "{ip} daddr . meta l4proto . th dport"
_KEY_TYPE = "{address} . inet_proto . inet_service"
_FAMILIES = {4: {"ip": "ip", "address": "ipv4_addr"}, 6: {"ip": "ip6", "address": "ipv6_addr"}}

_SETS = {
    "services": "map services{v} {{ type {key_type} : mark; }}",
    "outside": "map outside{v} {{ type {key_type} : mark; }}",
    "slots": "map slots{v} {{ type {key_type} . mark : mark; }}",
    "backends": "map backends{v} {{ type {key_type} . mark : {address} . inet_service; }}",
    "unserved": "set unserved{v} {{ type {key_type}; }}",
    "masqueraded": "set masqueraded{v} {{ type {key_type}; }}",
    "guarded": "map guarded{v} {{ type {key_type} : mark; }}",
    "allowed": "set allowed{v} {{ type mark . {address}; flags interval; }}",
    "cluster_ips": "set cluster_ips{v} {{ type {address}; }}",
    "hairpins": "set hairpins{v} {{ type {address} . {address}; }}",
    "choosers": "map choosers{v} {{ type mark : verdict; }}",
}
_AFFINITY = "map affinity{v} {{ type classid : mark; size {size}; flags dynamic, timeout; }}"
_CHAINS = {
    "arriving": "type filter hook prerouting priority -110;",
    "leaving": "type filter hook output priority -110;",
    "translate_arriving": "type nat hook prerouting priority -100;",
    "translate_leaving": "type nat hook output priority -100;",
    "unserved_input": "type filter hook input priority 0;",
    "unserved_forward": "type filter hook forward priority 0;",
    "unserved_output": "type filter hook output priority 0;",
    "disguise": "type nat hook postrouting priority 100;",
    "guard": "",
    "translate": "",
    "unserved": "",
    "refuse": "",
}


class Element(NamedTuple):
    set: str
    key: str
    value: str = ""


class Chooser(NamedTuple):
    """A chain, shared by all frontends that are alike in these."""

    version: int
    size: int
    first_slot: int
    affinity: int


def _words(version: int) -> dict[str, object]:
    family = _FAMILIES[version]
    return {"v": version, "key": _KEY.format(**family), "key_type": _KEY_TYPE.format(**family), **family}


def _rules(chain: str, *rules: str) -> str:
    return "".join(f"add rule {TABLE} {chain} {rule}\n" for rule in rules)


def empty_table(service_cidrs: Sequence[Network], pod_cidrs: Sequence[Network], *, keep_affinity: bool) -> str:
    """Until `refusing` is added, a connection that finds no backend is only delayed."""
    script = "".join(
        f"add table {table}\ndelete table {table}\n" for table in (_EARLIER_TABLE, *([] if keep_affinity else [TABLE]))
    )
    script += f"add table {TABLE}\nflush table {TABLE}\n"
    script += "".join(f"add chain {TABLE} {name}{f' {{ {hook} }}' if hook else ''}\n" for name, hook in _CHAINS.items())
    script += _rules("refuse", "drop")
    # The node routes 127.0.0.0/8 for the sake of its own ports, which must not open its loopback to others.
    script += _rules("arriving", 'iifname != "lo" ip daddr 127.0.0.0/8 drop')
    # IPv6 has no rp_filter to keep a pod to its own address.
    script += _rules("arriving", 'iifname "pod*" ip6 saddr != fe80::/10 fib saddr . iif oif missing drop')
    script += _rules("translate_leaving", "goto translate")
    script += "".join(
        _rules(f"unserved_{hook}", "ct state new goto unserved") for hook in ("input", "forward", "output")
    )
    script += _rules(
        "disguise",
        f"ct mark & {_MASQUERADE} != 0 masquerade fully-random",
        # The reply has to come back through this node.
        'ct status dnat iifname "eth0" oifname "eth0" masquerade fully-random',
        "ct status dnat ip saddr 127.0.0.0/8 masquerade fully-random",
    )
    for version in sorted({cidr.version for cidr in (*service_cidrs, *pod_cidrs)} | {4}):
        ranges = ([cidr for cidr in cidrs if cidr.version == version] for cidrs in (service_cidrs, pod_cidrs))
        script += _family(version, *ranges)
    return script + _rules("translate_arriving", "goto translate") + _rules("guard", "drop")


def _family(version: int, service_cidrs: Sequence[Network], pod_cidrs: Sequence[Network]) -> str:
    words = _words(version)
    ip, key, v = words["ip"], words["key"], version
    script = f"add {_AFFINITY.format(size=_MOST_REMEMBERED_CLIENTS, **words).replace(' ', f' {TABLE} ', 1)}\n"
    for name, template in _SETS.items():
        kind, declaration = template.format(**words).split(" ", 1)
        script += f"add {kind} {TABLE} {declaration}\nflush {kind} {TABLE} {name}{v}\n"
    for chain in ("arriving", "leaving"):
        script += _rules(chain, f"ct state new meta mark set {key} map @guarded{v} goto guard")
    script += _rules("guard", f"meta mark . {ip} saddr @allowed{v} accept")
    stranger = "".join(f"{ip} saddr != {cidr} " for cidr in pod_cidrs)
    choose = f"meta mark vmap @choosers{v}"
    script += _rules("translate_arriving", f"{stranger}meta mark set {key} map @outside{v} {choose}")
    script += _rules(
        "translate",
        f"{key} @masqueraded{v} ct mark set ct mark | {_MASQUERADE}",
        f"meta mark set {key} map @services{v} {choose}",
    )
    # A packet that still has a Service's address after NAT found no backend.
    script += _rules("unserved", f"{key} @unserved{v} goto refuse", "ct status dnat return")
    for addresses in (f"@cluster_ips{v}", *service_cidrs):
        script += _rules("unserved", f"{ip} daddr {addresses} fib daddr type != local goto refuse")
    return script + _rules("disguise", f"ct status dnat {ip} saddr . {ip} daddr @hairpins{v} masquerade fully-random")


def refusing() -> str:
    return f"flush chain {TABLE} refuse\n" + _rules("refuse", "meta l4proto tcp reject with tcp reset", "reject")


def chooser_chain(chooser: Chooser, number: int) -> str:
    v, words = chooser.version, _words(chooser.version)
    ip, key, chain = words["ip"], words["key"], f"chooser{number}"
    draw = f"meta mark set numgen random mod {chooser.size} offset {chooser.first_slot}"
    draw += f" meta mark set {key} . meta mark map @slots{v}"
    send = f"meta l4proto {{ tcp, udp, sctp }} dnat {ip} addr . port to {key} . meta mark map @backends{v}"
    # nft 1.0.6 lets a packet write only short keys, so a client goes by a hash, kept in the packet's priority.
    client, identify = "meta priority", f"meta priority set jhash {ip} saddr . {key} mod {2**32 - 1} seed 1"
    recall = f"meta mark set {client} map @affinity{v}"
    remember = f"update @affinity{v} {{ {client} timeout {chooser.affinity}s : meta mark }}"
    if not chooser.size:
        rules = []
    elif chooser.affinity:
        # Each step has a rule of its own: a full map costs a client its affinity, and not its connection.
        forget = f"delete @affinity{v} {{ {client} : meta mark }}"
        rules = [identify, f"{recall} {remember} {send}", f"{recall} {forget}", draw, remember, send]
    else:
        rules = [f"{draw} {send}"]
    # A packet can also fall through by meeting half of a change. Sent again, it finds the whole.
    script = f"add chain {TABLE} {chain}\n" + _rules(chain, *rules, "drop")
    return script + f"add element {TABLE} choosers{v} {{ {number} : goto {chain} }}\n"


def choices(frontend: Frontend, route: Route) -> Iterator[tuple[str, Chooser, Backends]]:
    """For each kind of client: the map that it looks in, its chooser and its backends."""
    for name, first_slot, backends in (("services", 0, route.backends), ("outside", _OUTSIDE_SLOTS, route.outside)):
        if route.served and backends is not None:
            yield name, Chooser(frontend.address.version, len(backends), first_slot, route.affinity), backends


def elements(frontend: Frontend, route: Route, choosers: dict[Chooser, int], guard: int) -> Iterator[Element]:
    """`guard` stands for the route's sources, and for no other's."""
    v, key = frontend.address.version, f"{frontend.address} . {frontend.protocol.value} . {frontend.port:d}"
    if route.cluster_ip:
        yield Element(f"cluster_ips{v}", str(frontend.address))
    if not route.served:
        yield Element(f"unserved{v}", key)
    elif route.masquerade:
        yield Element(f"masqueraded{v}", key)
    if route.sources is not None:
        yield Element(f"guarded{v}", key, str(guard))
        yield from (Element(f"allowed{v}", f"{guard} . {source}") for source in route.sources)
    identities: set[int] = set()
    for name, chooser, backends in choices(frontend, route):
        yield Element(f"{name}{v}", key, str(choosers[chooser]))
        for slot, (address, port) in enumerate(backends, chooser.first_slot):
            # An identity stays the same while others come and go, and across restarts.
            identity = zlib.crc32(target := f"{address} . {port:d}".encode(), chooser.first_slot)
            while identity in identities:
                identity = zlib.crc32(target, identity + 1)
            identities.add(identity)
            yield Element(f"slots{v}", f"{key} . {slot}", str(identity))
            yield Element(f"backends{v}", f"{key} . {identity}", target.decode())
            yield Element(f"hairpins{v}", f"{address} . {address}")
