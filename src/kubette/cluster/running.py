"""A whole cluster, from start to stop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from kubette.api.request import User
from kubette.api.status import ApiError
from kubette.auth.audit import AuditLog
from kubette.base.clock import Clock
from kubette.base.errors import UserError
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.cluster.addresses import advertised_address, host_and_port, local_address
from kubette.cluster.components import start_controllers, start_scheduler
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.data_dir import DataDir
from kubette.cluster.head_start import head_start
from kubette.cluster.kubeconfig import read_kubeconfig, renew_kubeconfig, write_kubeconfig
from kubette.cluster.nodes import Nodes, running_nodes
from kubette.cluster.renewal import keep_renewed
from kubette.cluster.serving import bind, serving
from kubette.cluster.settings import Settings
from kubette.cluster.stores import measure_store, opened_store
from kubette.rules.identities import MASTERS

log = logging.getLogger(__name__)

ADMIN = User("kubette-admin", (MASTERS,))
# Whoever waits for the kubeconfig connects within this time, and need not queue behind the remaining controllers.
_FIRST_CLIENT_SECONDS = 0.03


class RunningCluster(NamedTuple):
    url: str
    client: Client
    """In-process, as the administrator."""
    plane: ControlPlane
    nodes: Nodes


@asynccontextmanager
async def running_cluster(settings: Settings, clock: Clock) -> AsyncIterator[RunningCluster]:
    """Parts stop in the reverse of the order that they start in."""
    async with AsyncExitStack() as stack:
        data_dir = DataDir(settings.data_dir) if settings.data_dir else None
        if data_dir:
            stack.enter_context(data_dir.claimed())
        if settings.kubeconfig:
            read_kubeconfig(settings.kubeconfig)  # To refuse it before anything runs.
        bound = stack.enter_context(bind(settings.port, settings.bind))
        host, port = advertised_address(settings), bound.getsockname()[1]
        url = f"https://{host_and_port(local_address(settings), port)}"
        if data_dir:
            await stack.enter_async_context(head_start(settings, data_dir))
        store, keys = await stack.enter_async_context(opened_store(settings))

        audit = stack.enter_context(AuditLog(settings.audit_log, clock)) if settings.audit_log else None
        plane = ControlPlane(settings, store, keys, clock, await stack.enter_async_context(Tasks()), audit)
        measure_store(plane.metrics, store, settings)
        try:
            await plane.start(host, port)
        except ApiError as error:  # Start-up writes too, so a full disk can stop it.
            raise UserError(f"cannot start: {error}") from error
        await stack.enter_async_context(serving(plane, bound))
        ready = asyncio.Event()
        if not settings.api_only:
            start_controllers(plane, tasks := await stack.enter_async_context(Tasks()), ready)
            start_scheduler(plane, tasks)
        admin = plane.client(ADMIN, "kubette")
        nodes = await stack.enter_async_context(running_nodes(plane, admin))

        if settings.kubeconfig:
            issue = partial(keys.authority.issue_client, ADMIN.name, ADMIN.groups)
            write_kubeconfig(settings.kubeconfig, url, keys.authority.certificate, first := issue())
            renew = partial(renew_kubeconfig, settings.kubeconfig, keys.authority.certificate)
            keep_renewed("the kubeconfig", first, issue, renew, await stack.enter_async_context(Tasks()))
        log.info("serving at %s, with %d node(s)", url, len(nodes.names))
        asyncio.get_running_loop().call_later(_FIRST_CLIENT_SECONDS, ready.set)
        yield RunningCluster(url, admin, plane, nodes)
