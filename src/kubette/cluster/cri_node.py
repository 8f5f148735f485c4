"""Builds the node of a machine whose containers are run by containerd, or by another runtime that speaks CRI."""

import hashlib
import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from ipaddress import ip_address
from pathlib import Path

from kubette.api.timestamps import parse_duration
from kubette.base import formats
from kubette.base.clock import Clock, RealClock
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.base.netns import NetworkNamespace
from kubette.cluster.addresses import default_route_address
from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings
from kubette.node.cri.link import About, Link, dial_of
from kubette.node.cri.runtime import CriNode, CriRuntime
from kubette.node.cri.system import System
from kubette.node.images.access import Access
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.oci.support import search_path
from kubette.node.runtime import RuntimeFailure

_CHECK_SECONDS = 10


def _system(address: str, about: About) -> System:
    if sys.platform == "win32":
        from kubette.node.cri.windows import Windows
        from kubette.node.windows.machine import processor_count

        return Windows(processor_count())
    from kubette.node.cri.linux import Linux

    return Linux(address, systemd=about.uses_systemd)


def _unreachable(endpoint: str, error: RuntimeFailure) -> UserError:
    advice = "Is the runtime running, with its CRI plugin enabled, and may this user open its socket?"
    return UserError(f"cannot use the container runtime at {endpoint}: {error}. {advice}")


async def check_runtime(endpoint: str) -> About:
    with closing(Link(dial_of(endpoint), _CHECK_SECONDS)) as link:
        try:
            return await About.of(link)
        except RuntimeFailure as error:
            raise _unreachable(endpoint, error) from None


def node_address(settings: Settings, address: str) -> str:
    """`address` is where other machines reach this one, if any do."""
    return address or default_route_address() or ("127.0.0.1" if ip_address(settings.bind).version == 4 else "::1")


def _marker(data_dir: DataDir) -> Path:
    """It is there as long as containers may run, and says where."""
    return data_dir.cri / "runtime.json"


def endpoint_in_use(data_dir: DataDir) -> str:
    if not (path := _marker(data_dir)).exists():
        return ""
    try:
        formats.refuse_newer(path, (record := json.loads(path.read_bytes()))["version"], formats.CRI_RUNTIME)
        return str(record["endpoint"])
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} is damaged. Remove it, and end the node's containers in their runtime") from None


@asynccontextmanager
async def cri_runtime(
    endpoint: str, data_dir: DataDir, addresses: Sequence[str], access: Access, config: KubeletConfig, clock: Clock
) -> AsyncIterator[CriRuntime]:
    """On leaving, every container of the node ends."""
    about, directory = await check_runtime(endpoint), data_dir.cri.resolve()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    node = CriNode(directory, hashlib.sha256(bytes(directory)).hexdigest()[:16], addresses, access)
    write_atomically(_marker(data_dir), json.dumps({"version": formats.CRI_RUNTIME, "endpoint": endpoint}).encode())

    def forget_if_idle() -> None:
        if runtime and runtime.is_idle:
            _marker(data_dir).unlink(missing_ok=True)

    runtime = None
    async with AsyncExitStack() as stack:
        link = stack.enter_context(closing(Link(dial_of(endpoint), parse_duration(config.runtime_request_timeout))))
        stack.callback(forget_if_idle)
        try:
            running = CriRuntime.running(link, about, _system(addresses[0], about), node, clock)
            runtime = await stack.enter_async_context(running)
        except RuntimeFailure as error:
            raise _unreachable(endpoint, error) from None
        yield runtime


@asynccontextmanager
async def firewall(data_dir: DataDir, *, wanted: bool) -> AsyncIterator[NetworkNamespace | None]:
    """The machine's network, if kubette may put tables in it. They go on leaving, as do those that a crash left."""
    marker = data_dir.cri / "firewall"
    if not (wanted or marker.exists()):
        yield None
        return
    from kubette.network.host import HostNamespace, remove_tables

    async def clear() -> None:
        await remove_tables(namespace)
        marker.unlink()

    namespace = HostNamespace(search_path())
    if not wanted:
        await clear()
        yield None
        return
    if not default_route_address():
        raise UserError("--cri-services needs an IPv4 default route, by which this machine's packets find a Service")
    try:
        tables = (await namespace.run(["nft", "list", "tables"], b"")).decode().splitlines()
    except OSError as error:
        raise UserError(f"--cri-services needs root, and the program nft: {error}") from None
    if "table inet kubette" in tables and not marker.exists():
        advice = "Stop it, or if it is gone run `nft delete table inet kubette`"
        raise UserError(f"another kubette serves Services on this machine. {advice}")
    data_dir.cri.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.touch()
    try:
        yield namespace
    finally:
        await clear()


async def stop_abandoned(data_dir: DataDir) -> bool:
    """End the containers that a crash left running, and tell whether there may have been any."""
    async with firewall(data_dir, wanted=False):
        if not (endpoint := endpoint_in_use(data_dir)):
            return False
    try:
        async with cri_runtime(endpoint, data_dir, ["127.0.0.1"], Access(), KubeletConfig(), RealClock()):
            return True
    except UserError as error:
        raise UserError(f"{error} If it is gone for good, remove {_marker(data_dir)}") from None
