"""Every controller."""

from collections.abc import Callable

from kubette.control.reconciler import Context, Reconciler
from kubette.controllers.workloads.deployment.controller import Deployments
from kubette.controllers.workloads.replica_set import ReplicaSets, ReplicationControllers

CONTROLLERS: tuple[Callable[[Context], Reconciler], ...] = (
    Deployments,
    ReplicaSets,
    ReplicationControllers,
)
