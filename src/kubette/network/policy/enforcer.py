"""Keeps a node's policy table in step with policies, pods and namespaces."""

import asyncio
import os
from collections.abc import Iterable, Sequence

from kubette.api.ids import NAMESPACES, NETWORK_POLICIES, PODS, SERVICES
from kubette.api.ips import Address
from kubette.api.objects import Key, Object, dig, key_of, labels_of, uid_of
from kubette.base.netns import NetworkNamespace
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.dns.server import answered_addresses
from kubette.network.frontends import addresses_in
from kubette.network.interception import run_script
from kubette.network.policy.model import Member, member_of, named_ports, policy_of
from kubette.network.policy.table import PolicyTable
from kubette.rules.cluster_network import DNS_LABELS, DNS_PORTS, DNS_SERVICE
from kubette.rules.pods import is_finished

LINES_WITHOUT_ROOT = 120
"""In a user namespace, nft cannot enlarge the buffer that a transaction must fit in."""

_TABLE = Key("", "nftables")


class PolicyEnforcer(Reconciler):
    """Pods go by their UIDs. What the node says of its own pods' addresses counts for more than any status."""

    name = "network-policy"

    def __init__(self, context: Context, node: str, namespace: NetworkNamespace, concealed: Sequence[Address]) -> None:
        super().__init__(context)
        self._node, self._namespace, self._concealed = node, namespace, concealed
        self._table, self._turn = PolicyTable(), asyncio.Lock()
        self._published: dict[str, Member] = {}
        self._covered: dict[str, Member] = {}
        self._holders: dict[Address, str] = {}
        self._table.set_intercepted(concealed)
        for resource, observer in (
            (NAMESPACES, self._see_namespace),
            (PODS, self._see_pod),
            (SERVICES, self._see_service),
            (NETWORK_POLICIES, self._see_policy),
        ):
            self.informers[resource].observe(observer)

    def triggers(self) -> Iterable[Trigger]:
        return ()

    async def cover(self, pod: Object, addresses: Sequence[str]) -> None:
        """On return the kernel knows this pod of the node's, whose status may not have its addresses yet."""
        await self.informers.synced()
        uid, member = uid_of(pod), member_of(pod, addresses_in(addresses), self._node)
        self._uncover(uid)
        for address in member.addresses:
            self._uncover(self._holders.get(address, ""))
            self._holders[address] = uid
        self._covered[uid] = member
        self._tell(uid)
        # After the machine restarts, other pods still show the addresses that they had before.
        for other, published in self._published.items():
            if published.here and not set(published.addresses).isdisjoint(member.addresses):
                self._tell(other)
        await self.reconcile(_TABLE)

    async def reconcile(self, key: Key) -> None:
        async with self._turn:
            try:
                for script in self._table.next_scripts(LINES_WITHOUT_ROOT if os.geteuid() else None):
                    await run_script(self._namespace, script)
            except BaseException:
                self._table.start_over()
                self.queue.wake_at(_TABLE, self.clock.now() + 1)
                raise

    def _uncover(self, uid: str) -> None:
        if member := self._covered.pop(uid, None):
            for address in member.addresses:
                del self._holders[address]
            self._tell(uid)

    def _tell(self, uid: str) -> None:
        member = self._published.get(uid)
        if covered := self._covered.get(uid):
            member = (member or covered)._replace(addresses=covered.addresses, here=True)
        elif member:
            member = member._replace(addresses=tuple(each for each in member.addresses if each not in self._holders))
        self._table.set_member(uid, member)
        self.queue.add(_TABLE)

    def _see_pod(self, old: Object | None, new: Object | None) -> None:
        if new and (is_finished(new) or new["spec"].get("hostNetwork")):
            old, new = old or new, None
        if old and not (new and uid_of(new) == uid_of(old)):
            self._published.pop(uid_of(old), None)
            self._uncover(uid_of(old))
            self._tell(uid_of(old))
        if new:
            addresses = addresses_in(each["ip"] for each in dig(new, "status", "podIPs", default=()))
            self._published[uid_of(new)] = member_of(new, addresses, self._node)
            self._tell(uid_of(new))

    def _see_namespace(self, old: Object | None, new: Object | None) -> None:
        self._table.set_namespace(key_of(new or old or {}).name, labels_of(new) if new else None)
        self.queue.add(_TABLE)

    def _see_policy(self, old: Object | None, new: Object | None) -> None:
        self._table.set_policy(key_of(new or old or {}), policy_of(new) if new else None)
        self.queue.add(_TABLE)

    def _see_service(self, old: Object | None, new: Object | None) -> None:
        """To policies the name server is the pod that it is on other clusters."""
        if new and key_of(new) == DNS_SERVICE:
            addresses = tuple(answered_addresses(new))
            stand_in = Member(DNS_SERVICE.namespace, DNS_LABELS, addresses, named_ports(DNS_PORTS, "port"), here=False)
            self._table.set_member(DNS_SERVICE, stand_in)
            self._table.set_intercepted([*addresses, *self._concealed])
            self.queue.add(_TABLE)
