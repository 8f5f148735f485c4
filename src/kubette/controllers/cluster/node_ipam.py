"""Gives each node its ranges of pod addresses."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from kubette.api.ids import NODES
from kubette.api.objects import Key, Object, key_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own

_NODE_PREFIX = {4: 24, 6: 64}


def _cidrs(node: Object) -> list[str]:
    cidrs: list[str] = node["spec"].get("podCIDRs", [])
    return cidrs


class _Blocks:
    """The node-sized blocks of one cluster range. They are handed out in turn, so a freed one rests for a while."""

    def __init__(self, network: IPv4Network | IPv6Network) -> None:
        self._network, self._prefix = network, max(network.prefixlen, _NODE_PREFIX[network.version])
        self._size, self._count = 2 ** (network.max_prefixlen - self._prefix), 2 ** (self._prefix - network.prefixlen)
        self._next = 0

    def in_turn(self) -> Iterable[str]:
        for _ in range(self._count):
            index, self._next = self._next, (self._next + 1) % self._count
            yield str(ip_network((self._network[index * self._size], self._prefix)))


class NodeIpam(Reconciler):
    name = "node-ipam-controller"

    def __init__(self, context: Context, pod_cidrs: Sequence[IPv4Network | IPv6Network]) -> None:
        super().__init__(context)
        self._nodes, self._ranges = self.informers[NODES], [_Blocks(network) for network in pod_cidrs]
        self._holders = self._nodes.index(_cidrs)
        self._promised: dict[Key, list[str]] = {}
        """Until the cache shows them on their node."""
        self._left_out: set[Key] = set()

    def triggers(self) -> Iterable[Trigger]:
        self._nodes.observe(self._node_changed)
        return (own(NODES, lambda old, new: _cidrs(old) != _cidrs(new)),)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if new is None or _cidrs(new):
            self._promised.pop(key_of(new or old or {}), None)
        while new is None and self._left_out:
            self.queue.add(self._left_out.pop())

    async def reconcile(self, key: Key) -> None:
        node = self._nodes.get(key)
        if node is None or _cidrs(node):
            return
        if key not in self._promised:
            free = [next(filter(self._is_free, blocks.in_turn()), "") for blocks in self._ranges]
            if not all(free):
                self._left_out.add(key)
                self.events.normal(node, "CIDRNotAvailable", f"Node {key} status is now: CIDRNotAvailable")
                return
            self._promised[key] = free
        cidrs = self._promised[key]
        await self.client.patch(NODES, key, {"spec": {"podCIDR": cidrs[0], "podCIDRs": cidrs}})

    def _is_free(self, cidr: str) -> bool:
        return not self._holders.count(cidr) and not any(cidr in cidrs for cidrs in self._promised.values())
