"""Carries packets between the fabrics of different machines, in VXLAN.

The link and its routes are in the fabric. All that the host has of it is a UDP socket, which the kernel holds, so
traffic goes on while kubette does not run.
"""

import os
import secrets
import socket
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network

from kubette.api.ids import NODES
from kubette.api.ips import parse_ip
from kubette.api.objects import Key, Object, annotations_of, dig, name_of
from kubette.base.netns import NetworkNamespace, family_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network import netlink, vxlan
from kubette.network.interception import replace_table
from kubette.network.netlink import Network
from kubette.network.vxlan import OVERLAY, End
from kubette.rules import machines

_ALL = Key("", "overlay")
_POD_MTU, _LEAST_IPV6_MTU = 1500, 1280
_WRAPPING_BYTES = {4: 50, 6: 70}
_TCP_HEADER_BYTES = {"ipv4": 40, "ipv6": 60}
_PATH_MTU_OPTIONS = {4: (socket.IPPROTO_IP, 14), 6: (socket.IPPROTO_IPV6, 24)}
_TABLE = "kubette_overlay"


def new_end(host: str, port: int) -> End:
    """Its VNI is random, so that a packet from outside the cluster is unlikely to have it."""
    return End(ip_address(host), port, 4096 + secrets.randbelow(2**24 - 8192))


def format_end(end: End) -> str:
    return f"{end.host if end.host.version == 4 else f'[{end.host}]'}:{end.port}/{end.vni}"


def parse_end(text: str) -> End | None:
    place, _, vni = text.partition("/")
    host, _, port = place.rpartition(":")
    if (address := parse_ip(host.strip("[]"))) is None:
        return None
    with suppress(ValueError):
        end = End(address, int(port), int(vni))
        usable = machines.LOWEST_OVERLAY_PORT <= end.port < 2**16 and 0 < end.vni < 2**24
        if usable and not (end.host.is_multicast or end.host.is_unspecified):
            return end
    return None


def _claims(node: Object) -> tuple[str, list[str]]:
    addresses = [each["address"] for each in dig(node, "status", "addresses") or () if each["type"] == "InternalIP"]
    return annotations_of(node).get(machines.OVERLAY, ""), [*(dig(node, "spec", "podCIDRs") or ()), *addresses]


def wanted_routes(
    nodes: Iterable[Object], own: End, local: Collection[str], ranges: Sequence[Network]
) -> dict[Network, End]:
    """A node gets nothing outside `ranges`, and nothing that a local node or an older one has."""
    routes: dict[Network, End] = {}
    ends = {own.vni: own}
    for node in sorted(nodes, key=lambda node: (name_of(node) not in local, node["metadata"]["creationTimestamp"])):
        annotation, claimed = _claims(node)
        end = own if name_of(node) in local else parse_end(annotation)
        if end is None or end.host.version != own.host.version or ends.setdefault(end.vni, end) != end:
            continue
        for text in claimed:
            with suppress(ValueError):
                to = ip_network(text)
                inside = any(to.prefixlen >= each.prefixlen and to.network_address in each for each in ranges)
                # The narrower route would win over the owner's.
                owners = (routes.get(to.supernet(new_prefix=length), end) for length in range(to.prefixlen))
                if inside and all(owner == end for owner in owners):
                    routes.setdefault(to, end)
    return {to: end for to, end in routes.items() if end != own}


def _room(end: End) -> int:
    """The largest packet that reaches that end in one piece."""
    with socket.socket(family_of(str(end.host)), socket.SOCK_DGRAM) as asking, suppress(OSError):
        asking.connect((str(end.host), end.port))
        path = asking.getsockopt(*_PATH_MTU_OPTIONS[end.host.version])
        return min(_POD_MTU, path - _WRAPPING_BYTES[end.host.version])
    return _POD_MTU - _WRAPPING_BYTES[end.host.version]


def _rules(room: int, ports: Iterable[int]) -> str:
    """TCP is told to send what fits. What arrives may go on only to this machine's nodes.

    A pod that could send to an overlay's port could choose the sender of the packet inside.
    """
    fitting = "\n".join(
        f'{side} "{OVERLAY.name}" meta nfproto {family} tcp flags & syn == syn '
        f"tcp option maxseg size > {room - headers} tcp option maxseg size set {room - headers}"
        for side in ("iifname", "oifname")
        for family, headers in _TCP_HEADER_BYTES.items()
    )
    return f"""
    chain passing {{
        type filter hook forward priority -150
        iifname "{OVERLAY.name}" oifname != "node*" drop
        oifname "egress" udp dport {{ {", ".join(map(str, sorted(ports)))} }} drop
        {fitting}
    }}
    chain arriving {{ type filter hook input priority -150; iifname "{OVERLAY.name}" ct state new drop; }}
    """


async def why_no_overlay() -> str:
    try:
        await netlink.apply(None, vxlan.try_link())
    except OSError as error:
        need = "root" if isinstance(error, PermissionError) else "a kernel with VXLAN"
        return f"traffic between machines needs {need} ({error.strerror})"
    return ""


class Overlay(Reconciler):
    """Its port is open only while another machine has real nodes."""

    name = "overlay"

    def __init__(
        self, context: Context, fabric: NetworkNamespace, own: End, local: Collection[str], ranges: Sequence[Network]
    ) -> None:
        super().__init__(context)
        self._fabric, self._own, self._local, self._ranges = fabric, own, local, ranges
        self._routes: dict[Network, End] | None = None
        """None while what the kernel holds is unknown."""
        self._rules = ""
        self.queue.add(_ALL)

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(NODES, lambda _: (_ALL,), when=lambda old, new: _claims(old) != _claims(new)),)

    async def reconcile(self, key: Key) -> None:
        wanted = wanted_routes(self.informers[NODES].all(), self._own, self._local, self._ranges)
        held, self._routes = self._routes, None
        if held is None or (held and not wanted):
            await netlink.apply(self._fabric, netlink.delete_link(OVERLAY))
        if wanted:
            room = min(map(_room, set(wanted.values())))
            rules = _rules(room, {end.port for end in (self._own, *wanted.values())})
            if not held or rules != self._rules:
                await replace_table(self._fabric, _TABLE, rules)
                self._rules = rules
            if not held:
                await self._open(room)
            await netlink.apply(self._fabric, *_changes(held or {}, wanted))
        self._routes = wanted

    async def _open(self, room: int) -> None:
        descriptor = await self._fabric.open()
        try:
            await netlink.apply(None, vxlan.add_link(self._own, max(room, _LEAST_IPV6_MTU), descriptor))
        finally:
            os.close(descriptor)
        await netlink.apply(self._fabric, netlink.set_up(OVERLAY.number))


def _changes(held: dict[Network, End], wanted: dict[Network, End]) -> list[netlink.Request]:
    def gateways(routes: dict[Network, End]) -> set[tuple[End, int]]:
        return {(end, to.version) for to, end in routes.items()}

    requests = []
    for before, after, present in ((held, wanted, False), (wanted, held, True)):
        requests += [vxlan.set_peer(end, present=present) for end in {*before.values()} - {*after.values()}]
        requests += [vxlan.set_gateway(*each, present=present) for each in gateways(before) - gateways(after)]
        requests += [vxlan.set_route(*each, present=present) for each in before.items() - after.items()]
    return requests
