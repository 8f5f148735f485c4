"""Starts the controllers and the scheduler, each when there is first something for it to do."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from kubette.api.ids import PODS
from kubette.api.objects import Object, annotations_of
from kubette.api.replies import Reply
from kubette.api.request import Request, User
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.data_dir import DataDir
from kubette.cluster.identities import CONTROLLER_MANAGER, SCHEDULER, controller_user, reporting_denials
from kubette.cluster.supervision import supervise
from kubette.control.on_demand import when_needed
from kubette.control.reconciler import Context
from kubette.controllers.roster import Entry, chosen_controllers
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.node.simulated.runtime import SimulatedRuntime
from kubette.store.guards import Guard, guarded

_Clients: TypeAlias = Callable[[User], Client]

CONTROLLERS_NAME, SCHEDULER_NAME = "kube-controller-manager", "kube-scheduler"
_FOR_A_FIRST_POD = (
    "node-ipam-controller",
    "node-lifecycle-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
)


def _is_real(node: Object) -> bool:
    return annotations_of(node).get(RUNTIME_ANNOTATION) not in (None, SimulatedRuntime.name)


def _run(plane: ControlPlane, tasks: Tasks, name: str, user: User, start: Callable[[Context, _Clients], None]) -> None:
    """Keep a component running: here and now or, on a shared store, whenever this server is its leader."""

    def lead(term: Tasks, *guards: Guard) -> None:
        def client_of(user: User) -> Client:
            return _guarding(reporting_denials(plane.client(user, name)), guards)

        def begin(tasks: Tasks) -> None:
            start(plane.context(user, name, tasks)._replace(client=client_of(user)), client_of)

        supervise(name, begin, term, plane.clock)

    if plane.storage.store.shared:
        from kubette.cluster.election import Election

        client = reporting_denials(plane.client(user, name))
        Election(name, server_id(plane.settings.data_dir), client, plane.clock, lead).start(tasks)
    else:
        lead(tasks)
    plane.running.add(name.removeprefix("kube-"))


def server_id(data_dir: Path | None) -> str:
    """The same after a restart, so that a server need not wait for its own Leases to run out."""

    def make() -> bytes:
        return os.urandom(8).hex().encode()

    return (DataDir(data_dir).secret("election-id", make) if data_dir else make()).decode(errors="replace").strip()


def _guarding(client: Client, guards: Sequence[Guard]) -> Client:
    async def transport(request: Request) -> Reply:
        with guarded(*guards):
            return await client.send(request)

    return Client(transport) if guards else client


def start_controllers(plane: ControlPlane, tasks: Tasks, ready: asyncio.Event | None = None) -> None:
    chosen = chosen_controllers(plane.settings.controllers)
    _run(plane, tasks, CONTROLLERS_NAME, CONTROLLER_MANAGER, partial(_start_controllers, plane, chosen, ready))


def _start_controllers(
    plane: ControlPlane, chosen: Sequence[Entry], ready: asyncio.Event | None, context: Context, client_of: _Clients
) -> None:
    """Those that a first pod does not need wait until the cluster is `ready`, and then start between requests."""
    keys, tasks = plane.keys, context.tasks
    # What some controllers need besides the context.
    needs: dict[str, tuple[object, ...]] = {
        "certificatesigningrequest-signing-controller": (keys.authority,),
        "serviceaccount-token-controller": (keys.tokens, keys.authority.certificate),
        "cluster-dns-controller": (_is_real,),
        "ingress-controller": (_is_real,),
        "local-path-provisioner": (plane.settings.data_dir and DataDir(plane.settings.data_dir).claims, _is_real),
        "node-ipam-controller": (plane.settings.pod_cidrs,),
        "root-ca-certificate-publisher-controller": (keys.authority.certificate,),
    }

    def start(entry: Entry) -> None:
        # The informers stay those of the controller manager, which all share.
        client = client_of(controller_user(entry.name))
        entry.load()(context._replace(client=client), *needs.get(entry.name, ())).start()

    async def start_the_rest(entries: list[Entry]) -> None:
        if ready:
            await ready.wait()
        for entry in entries:
            when_needed(context, entry.needed_for, partial(start, entry))
            await asyncio.sleep(0)

    for entry in chosen:
        if entry.name in _FOR_A_FIRST_POD:
            start(entry)
    rest = [entry for entry in chosen if entry.name not in _FOR_A_FIRST_POD]
    context.clock.count(tasks.spawn(start_the_rest(rest), "controllers"), "starting the controllers")


def start_scheduler(plane: ControlPlane, tasks: Tasks) -> None:
    configuration: Object = {}
    if path := plane.settings.scheduler_config:
        from kubette.scheduler.configuration import read_configuration

        # Now, since a mistake in it has to stop the cluster's start.
        configuration = read_configuration(path)

    def start(context: Context) -> None:
        from kubette.scheduler.scheduler import Scheduler

        Scheduler(context, configuration, plane.storage.random).start()

    def start_at_first_pod(context: Context, _: _Clients) -> None:
        when_needed(context, (PODS,), partial(start, context))

    _run(plane, tasks, SCHEDULER_NAME, SCHEDULER, start_at_first_pod)
