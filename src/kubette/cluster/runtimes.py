"""Decides whether pods are real or simulated, and starts what real ones need."""

import logging
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kubette.base.deputy import remove_tree, temporary_directory
from kubette.base.netns import NodeNetwork
from kubette.base.tasks import Tasks
from kubette.cluster.addresses import local_address
from kubette.cluster.data_dir import DataDir
from kubette.cluster.identities import SERVICE_PROXY
from kubette.cluster.presence import Presence
from kubette.cluster.settings import Settings
from kubette.cluster.site import Site
from kubette.network.settings import NetworkSettings
from kubette.node.images import ImageStore
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.oci.support import Unavailable, limitations, why_unavailable
from kubette.node.runtime import Runtime
from kubette.node.volumes.mounted import unmount_below

if TYPE_CHECKING:
    from kubette.node.volumes.disk import Disk

log = logging.getLogger(__name__)


class Started(NamedTuple):
    runtime: Runtime
    network: NodeNetwork | None


@asynccontextmanager
async def real_runtimes(
    settings: Settings, site: Site, presence: Presence, names: Sequence[str], config: KubeletConfig
) -> AsyncIterator[dict[str, Started]]:
    """The runtime of each node by its name, or none at all if pods are to be simulated."""
    async with AsyncExitStack() as stack:
        wanted = bool(names) and settings.runtime != "simulated"
        runtimes: dict[str, Started] = {}
        if settings.data_dir or wanted or settings.image_archives:
            data_dir = DataDir(settings.data_dir or stack.enter_context(temporary_directory()))
            images = ImageStore(data_dir.images, settings.registries.access(data_dir.hosts, site.clock))
            for archive in settings.image_archives:
                await images.load_archive(archive)
            is_cri = wanted and settings.runtime == "cri"
            if not is_cri and await _stop_abandoned_cri_node(data_dir):
                _drop_memory(data_dir)
            try:
                if is_cri:
                    runtimes = {names[0]: await _start_cri(stack, site, presence, data_dir, names[0], config)}
                elif wanted:
                    runtimes = await _start(stack, site, presence, data_dir, images, names, config)
            except Unavailable as reason:
                if settings.runtime == "oci":
                    raise Unavailable(f"cannot use --runtime oci: {reason}") from None
                log.warning("pods are simulated, because %s", reason)
            if not runtimes:
                await stop_abandoned_nodes(data_dir)
        yield runtimes


async def _start(
    stack: AsyncExitStack,
    site: Site,
    presence: Presence,
    data_dir: DataDir,
    images: ImageStore,
    names: Sequence[str],
    config: KubeletConfig,
) -> dict[str, Started]:
    settings = site.settings
    if reason := why_unavailable(data_dir.path):
        raise Unavailable(reason)
    cidrs = [str(cidr) for cidr in (*settings.service_cidrs, *settings.pod_cidrs)]

    from kubette.cluster.node_network import start_node_network
    from kubette.cluster.real_nodes import real_nodes

    nodes = await stack.enter_async_context(
        real_nodes(
            data_dir.real_nodes, names, images, site.clock, cidrs, numbers=presence.numbers, cdi=settings.cdi_spec_dirs
        )
    )
    for limitation in limitations():
        log.warning("%s", limitation)
    drop_volumes(data_dir, keep=names)
    tasks = await stack.enter_async_context(Tasks())
    context = site.context(SERVICE_PROXY, "kube-proxy", tasks)
    network = _network_settings(site, config)
    await presence.connect(context, nodes)
    started = {}
    for node in nodes:
        node_network = await start_node_network(context, node.name, node.namespace, network, node.fabric)
        started[node.name] = Started(node.runtime, node_network)
    return started


def _network_settings(site: Site, config: KubeletConfig) -> NetworkSettings:
    settings = site.settings
    return NetworkSettings(
        settings.service_cidrs,
        settings.pod_cidrs,
        cluster_domain=config.cluster_domain,
        resolv_conf=config.resolv_conf,
        publish_address=settings.publish_address,
        concealed=tuple(map(ip_address, dict.fromkeys(settings.conceal_metadata))),
        reports_balancers=site.is_entrance,
        api_loopback=local_address(settings),
    )


async def _start_cri(
    stack: AsyncExitStack, site: Site, presence: Presence, data_dir: DataDir, name: str, config: KubeletConfig
) -> Started:
    from kubette.cluster import cri_node

    settings = site.settings
    if await _stop_abandoned_oci_nodes(data_dir):
        _drop_memory(data_dir)
    if cri_node.endpoint_in_use(data_dir) not in ("", settings.cri_endpoint):
        await _stop_abandoned_cri_node(data_dir)
    address = cri_node.node_address(settings, presence.address)
    access = settings.registries.access(data_dir.hosts, site.clock)
    namespace = await stack.enter_async_context(cri_node.firewall(data_dir, wanted=settings.cri_services))
    running = cri_node.cri_runtime(settings.cri_endpoint, data_dir, [address], access, config, site.clock)
    runtime = await stack.enter_async_context(running)
    drop_volumes(data_dir, keep=[name])
    if namespace is None:
        remedy = "" if sys.platform == "win32" else "--cri-services, or "
        log.warning("pods here reach no Service or cluster DNS without %sa service proxy of your own", remedy)
        return Started(runtime, None)

    from kubette.cluster.node_network import start_host_network

    context = site.context(SERVICE_PROXY, "kube-proxy", await stack.enter_async_context(Tasks()))
    return Started(
        runtime, await start_host_network(context, name, namespace, _network_settings(site, config), address)
    )


async def _stop_abandoned_cri_node(data_dir: DataDir) -> bool:
    if not data_dir.cri.exists():
        return False
    from kubette.cluster.cri_node import stop_abandoned

    return await stop_abandoned(data_dir)


async def _stop_abandoned_oci_nodes(data_dir: DataDir) -> bool:
    if not data_dir.real_nodes.exists():
        return False
    from kubette.cluster.real_nodes import stop_other_nodes

    return await stop_other_nodes(data_dir.real_nodes)


async def stop_abandoned_nodes(data_dir: DataDir) -> bool:
    """End the containers that a crash left running, and tell whether there were real nodes to stop."""
    stopped = await _stop_abandoned_oci_nodes(data_dir) | await _stop_abandoned_cri_node(data_dir)
    _drop_memory(data_dir)
    return stopped


def _drop_memory(data_dir: DataDir) -> None:
    for disk in _disks(data_dir):
        disk.close()


def disk_at(directory: Path) -> "Disk":
    if sys.platform == "win32":
        from kubette.node.windows.disk import WindowsDisk

        return WindowsDisk(directory)
    from kubette.node.volumes.disk import Disk

    return Disk(directory)


def _disks(data_dir: DataDir) -> list["Disk"]:
    """A data directory may be a project's own, with other folders in `volumes`."""
    return [disk_at(pods.parent) for pods in data_dir.volumes.glob("*/pods")]


def drop_volumes(data_dir: DataDir, keep: Sequence[str]) -> None:
    """Those of the nodes that are no longer run."""
    for disk in _disks(data_dir):
        if disk.directory.name not in keep:
            disk.close()
            unmount_below(disk.directory)
            remove_tree(disk.directory, ignore_errors=True)
