"""Starts the controllers and the scheduler, each when there is first something for it to do."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from kubette.api.ids import PODS, ResourceId
from kubette.api.objects import Object, annotations_of
from kubette.base.tasks import Tasks
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.data_dir import DataDir
from kubette.cluster.identities import CONTROLLER_MANAGER, SCHEDULER, controller_user, reporting_denials
from kubette.control.reconciler import Context
from kubette.controllers.roster import Entry, chosen_controllers
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.node.simulated.runtime import SimulatedRuntime

_FOR_A_FIRST_POD = (
    "node-ipam-controller",
    "node-lifecycle-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
)


def _is_real(node: Object) -> bool:
    return annotations_of(node).get(RUNTIME_ANNOTATION) not in (None, SimulatedRuntime.name)


def start_controllers(plane: ControlPlane, tasks: Tasks, ready: asyncio.Event | None = None) -> None:
    """Those that a first pod does not need wait until the cluster is `ready`, and then start between requests."""
    context, keys = plane.context(CONTROLLER_MANAGER, "kube-controller-manager", tasks), plane.keys
    # What some controllers need besides the context.
    needs: dict[str, tuple[object, ...]] = {
        "certificatesigningrequest-signing-controller": (keys.authority,),
        "serviceaccount-token-controller": (keys.tokens, keys.authority.certificate),
        "cluster-dns-controller": (_is_real,),
        "local-path-provisioner": (plane.settings.data_dir and DataDir(plane.settings.data_dir).claims, _is_real),
        "node-ipam-controller": (plane.settings.pod_cidrs,),
        "root-ca-certificate-publisher-controller": (keys.authority.certificate,),
    }

    def start(entry: Entry) -> None:
        # The informers stay those of the controller manager, which all share.
        client = reporting_denials(plane.client(controller_user(entry.name), "kube-controller-manager"))
        entry.load()(context._replace(client=client), *needs.get(entry.name, ())).start()

    async def start_the_rest(entries: list[Entry]) -> None:
        if ready:
            await ready.wait()
        for entry in entries:
            _when_needed(context, entry.needed_for, partial(start, entry))
            await asyncio.sleep(0)

    chosen = chosen_controllers(plane.settings.controllers)
    for entry in chosen:
        if entry.name in _FOR_A_FIRST_POD:
            start(entry)
    rest = [entry for entry in chosen if entry.name not in _FOR_A_FIRST_POD]
    context.clock.count(tasks.spawn(start_the_rest(rest), "controllers"), "starting the controllers")
    plane.running.add("controller-manager")


def start_scheduler(plane: ControlPlane, tasks: Tasks) -> None:
    context, path = plane.context(SCHEDULER, "kube-scheduler", tasks), plane.settings.scheduler_config

    def start() -> None:
        from kubette.scheduler.configuration import read_configuration
        from kubette.scheduler.scheduler import Scheduler

        Scheduler(context, read_configuration(path) if path else {}, plane.storage.random).start()

    # A mistake in its configuration has to stop the cluster's start.
    _when_needed(context, () if path else (PODS,), start)
    plane.running.add("scheduler")


def _when_needed(context: Context, resources: Sequence[ResourceId], start: Callable[[], None]) -> None:
    """Start at the first object of one of these resources or, if none are given, now."""
    seen = False

    async def start_in_turn() -> None:
        start()

    def notice(*_: object) -> None:
        nonlocal seen
        if not seen:
            seen = True
            # Not from here, in the midst of the cache's telling its observers.
            context.clock.count(context.tasks.spawn(start_in_turn(), "starting"), "starting a component")

    for resource in resources:
        context.informers[resource].observe(notice)
    if not resources:
        start()
