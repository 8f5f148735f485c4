"""Starts all that the network runs for one real node, on this machine or on one that has joined."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from kubette.api.ids import INGRESSES
from kubette.api.objects import Object
from kubette.base.netns import NetworkNamespace, NodeNetwork
from kubette.cluster.partition import Link, behind_link
from kubette.control.on_demand import when_needed
from kubette.control.reconciler import Context
from kubette.network.api_access import ApiAccess
from kubette.network.dns.server import NameServer
from kubette.network.egress import PROGRAM, provide_egress
from kubette.network.fabric import Fabric
from kubette.network.health_checks import HealthChecks
from kubette.network.interception import METADATA_TABLE, remove_table
from kubette.network.policy.guard import PolicyGuard
from kubette.network.publisher import Publisher
from kubette.network.services import ServiceProxy
from kubette.network.settings import NetworkSettings
from kubette.node.oci.support import find_program
from kubette.node.resolver import read_resolv_conf


class _Network(NamedTuple):
    dns: NameServer
    policies: PolicyGuard
    node: str
    fabric: Fabric | None
    link: Link

    async def name_servers(self) -> Sequence[str]:
        return await self.dns.addresses()

    async def cover(self, pod: Object, addresses: Sequence[str]) -> None:
        await self.policies.cover(pod, addresses)

    async def partition(self, cut: bool) -> None:
        (self.link.whole.clear if cut else self.link.whole.set)()
        if self.fabric:
            await self.fabric.partition(self.node, cut)


async def start_node_network(
    context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings, fabric: Fabric
) -> NodeNetwork:
    """It all stops with `context.tasks`, which is that of `system:kube-proxy`. The result goes in the NodeSpec.

    The first node of a machine also starts what a machine has once: whatever uses the host's own network.
    """
    if node == next(iter(fabric.nodes)):
        _start_for_machine(context, fabric, settings)
    return await _start_for_node(context, node, namespace, settings, fabric)


async def start_host_network(
    context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings, address: str
) -> NodeNetwork:
    """The same for a node that is the machine itself, at that address, and whose runtime connects its pods."""
    from kubette.network.host import HostNode, LoopbackApi

    LoopbackApi(context, namespace, address, settings).start()
    Publisher(context, HostNode(node, address, namespace), settings).start()
    return await _start_for_node(context, node, namespace, settings._replace(shares_host=True), None)


async def _start_for_node(
    context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings, fabric: Fabric | None
) -> NodeNetwork:
    context, link = behind_link(context)
    ServiceProxy(context, node, namespace, settings).start()
    dual = any(cidr.version == 6 for cidr in settings.service_cidrs)
    HealthChecks(context, node, namespace, "::" if dual else "0.0.0.0").start()
    dns = NameServer(
        context, namespace, settings.cluster_domain, lambda: read_resolv_conf(settings.resolv_conf).servers
    )
    policies = PolicyGuard(context, node, namespace, settings.concealed)
    dns.start()
    policies.start()
    when_needed(context, (INGRESSES,), lambda: _start_gateway(context, namespace))
    if settings.concealed:
        from kubette.network.metadata.proxy import conceal_metadata

        await conceal_metadata(namespace, settings.concealed, context.tasks)
    else:
        context.tasks.keep(partial(remove_table, namespace, METADATA_TABLE), "ending an earlier run's concealment")
    return _Network(dns, policies, node, fabric, link)


def _start_for_machine(context: Context, fabric: Fabric, settings: NetworkSettings) -> None:
    ApiAccess(context, fabric, settings).start()
    Publisher(context, fabric, settings).start()
    context.tasks.keep(partial(provide_egress, fabric, find_program(PROGRAM)), "egress")


def _start_gateway(context: Context, namespace: NetworkNamespace) -> None:
    async def start() -> None:
        from kubette.network.ingress.gateway import Gateway

        Gateway(context, namespace).start()

    context.clock.count(context.tasks.keep(start, label := "the start of the Ingress gateway"), label)
