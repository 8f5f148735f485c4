"""Starts all that the network runs for one real node, on this machine or on one that has joined."""

from kubette.base.netns import NetworkNamespace
from kubette.control.reconciler import Context
from kubette.network.fabric import Fabric
from kubette.network.services import ServiceProxy
from kubette.network.settings import NetworkSettings


async def start_node_network(
    context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings, fabric: Fabric | None = None
) -> None:
    """It all stops with `context.tasks`. The context is that of `system:kube-proxy`.

    The first node of a machine brings the `fabric`, and runs what a machine has once: whatever listens on the host.
    """
    ServiceProxy(context, node, namespace, next(str(c) for c in settings.service_cidrs if c.version == 4)).start()
