"""Starts all that the network runs for one real node, on this machine or on one that has joined."""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.objects import Object
from kubette.base.netns import NetworkNamespace, NodeNetwork
from kubette.control.reconciler import Context
from kubette.network.dns.server import NameServer
from kubette.network.fabric import Fabric
from kubette.network.policy.guard import PolicyGuard
from kubette.network.services import ServiceProxy
from kubette.network.settings import NetworkSettings
from kubette.node.resolver import read_resolv_conf


class _ForPods(NamedTuple):
    dns: NameServer
    policies: PolicyGuard

    async def name_servers(self) -> Sequence[str]:
        return await self.dns.addresses()

    async def cover(self, pod: Object, addresses: Sequence[str]) -> None:
        await self.policies.cover(pod, addresses)


async def start_node_network(
    context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings, fabric: Fabric | None = None
) -> NodeNetwork:
    """It all stops with `context.tasks`, which is that of `system:kube-proxy`. The result goes in the NodeSpec.

    The first node of a machine brings the `fabric`, and runs what a machine has once: whatever listens on the host.
    """
    ServiceProxy(context, node, namespace, next(str(c) for c in settings.service_cidrs if c.version == 4)).start()
    dns = NameServer(
        context, namespace, settings.cluster_domain, lambda: read_resolv_conf(settings.resolv_conf).servers
    )
    policies = PolicyGuard(context, node, namespace, settings.concealed)
    dns.start()
    policies.start()
    return _ForPods(dns, policies)
