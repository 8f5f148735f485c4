"""Starts the controllers and the scheduler."""

from kubette.api.request import User
from kubette.auth.authorization import MASTERS
from kubette.base.tasks import Tasks
from kubette.cluster.control_plane import ControlPlane
from kubette.controllers.roster import CONTROLLERS


def start_controllers(plane: ControlPlane, tasks: Tasks) -> None:
    context = plane.context(User("system:kube-controller-manager", (MASTERS,)), "kube-controller-manager", tasks)
    for controller in [make(context) for make in CONTROLLERS]:
        controller.start()
