"""Gives each node its ranges of pod addresses."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeAlias

from kubette.api.ids import NODES
from kubette.api.ips import parse_cidr
from kubette.api.objects import Key, Object, dig, key_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own

Network: TypeAlias = IPv4Network | IPv6Network

_NODE_PREFIX = {4: 24, 6: 64}


def _cidrs(node: Object | None) -> list[str]:
    cidrs: list[str] = dig(node, "spec", "podCIDRs", default=[])
    return cidrs


class Blocks:
    """The node-sized blocks of one cluster range. They are handed out in turn, so a freed one rests for a while.

    A network of any size holds each block that it touches: a span of 2**n blocks, which starts at a multiple of that.
    """

    def __init__(self, network: Network) -> None:
        self._network, self._prefix = network, max(network.prefixlen, _NODE_PREFIX[network.version])
        self._size = 1 << network.max_prefixlen - self._prefix
        self._span_sizes = [1 << bits for bits in range(self._prefix - network.prefixlen + 1)]
        self._held: Counter[range] = Counter()
        self._line = deque([range(self._span_sizes[-1])])
        """Every free block is in here. Held ones are dropped when they reach the front."""

    def hold(self, network: Network) -> None:
        if span := self._span(network):
            self._held[span] += 1
            # That takes it off the front of the line, so that it will come back at the end.
            self.first_free()

    def release(self, network: Network) -> None:
        if span := self._span(network):
            self._held[span] -= 1
            if not self._held[span]:
                del self._held[span]
                self._line.append(span)

    def first_free(self) -> Network | None:
        while self._line:
            index, stop = self._line[0].start, self._line[0].stop
            around = (range(index - index % size, index - index % size + size) for size in self._span_sizes)
            if not (held := next((span for span in around if span in self._held), None)):
                return ip_network((self._network[index * self._size], self._prefix))
            self._line.popleft()
            if held.stop < stop:
                self._line.appendleft(range(held.stop, stop))
        return None

    def _span(self, network: Network) -> range:
        if network.version != self._network.version or not network.overlaps(self._network):
            return range(0)
        inside, base = max(network, self._network, key=lambda each: each.prefixlen), int(self._network[0])
        return range((int(inside[0]) - base) // self._size, (int(inside[-1]) - base) // self._size + 1)


class NodeIpam(Reconciler):
    name = "node-ipam-controller"

    def __init__(self, context: Context, pod_cidrs: Sequence[Network]) -> None:
        super().__init__(context)
        self._nodes, self._ranges = self.informers[NODES], [Blocks(network) for network in pod_cidrs]
        self._holdings: dict[Key, list[Network]] = {}
        """What each node has, or has been promised."""
        self._left_out: dict[Key, None] = {}

    def triggers(self) -> Iterable[Trigger]:
        self._nodes.observe(self._node_changed)
        return (own(NODES, lambda old, new: _cidrs(old) != _cidrs(new)),)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None or _cidrs(old) != _cidrs(new):
            key = key_of(new or old or {})
            self._left_out.pop(key, None)
            self._assign(key, [cidr.network for cidr in map(parse_cidr, _cidrs(new)) if cidr])

    def _assign(self, key: Key, networks: list[Network]) -> None:
        earlier = self._holdings.pop(key, [])
        if networks:
            self._holdings[key] = networks
        for blocks in self._ranges:
            for network in networks:
                blocks.hold(network)
            for network in earlier:
                blocks.release(network)
        if earlier and earlier != networks:
            for waiting in self._left_out:
                self.queue.add(waiting)

    async def reconcile(self, key: Key) -> None:
        node = self._nodes.get(key)
        if node is None or _cidrs(node):
            return
        if key not in self._holdings:
            free = [block for blocks in self._ranges if (block := blocks.first_free())]
            if len(free) < len(self._ranges):
                self._left_out[key] = None
                self.events.normal(node, "CIDRNotAvailable", f"Node {key} status is now: CIDRNotAvailable")
                return
            self._assign(key, free)
        cidrs = [str(network) for network in self._holdings[key]]
        await self.client.patch(NODES, key, {"spec": {"podCIDR": cidrs[0], "podCIDRs": cidrs}})
