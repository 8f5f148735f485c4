"""Starts the controllers and the scheduler."""

from kubette.base.tasks import Tasks
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.identities import CONTROLLER_MANAGER, SCHEDULER, controller_user, reporting_denials
from kubette.control.reconciler import Reconciler
from kubette.controllers.certificates import CertificateSigner
from kubette.controllers.cluster.namespace_contents import RootCaPublisher
from kubette.controllers.cluster.node_ipam import NodeIpam
from kubette.controllers.roster import chosen_controllers
from kubette.controllers.token_secrets import TokenSecrets
from kubette.scheduler.configuration import read_configuration
from kubette.scheduler.scheduler import Scheduler


def start_controllers(plane: ControlPlane, tasks: Tasks) -> None:
    context = plane.context(CONTROLLER_MANAGER, "kube-controller-manager", tasks)
    # What some controllers need besides the context.
    needs: dict[type[Reconciler], tuple[object, ...]] = {
        CertificateSigner: (plane.keys.authority,),
        TokenSecrets: (plane.keys.tokens, plane.keys.authority.certificate),
        NodeIpam: (plane.settings.pod_cidrs,),
        RootCaPublisher: (plane.keys.authority.certificate,),
    }
    for controller in chosen_controllers(plane.settings.controllers):
        # The informers stay those of the controller manager, which all share.
        client = reporting_denials(plane.client(controller_user(controller.name), "kube-controller-manager"))
        controller(context._replace(client=client), *needs.get(controller, ())).start()
    plane.running.add("controller-manager")


def start_scheduler(plane: ControlPlane, tasks: Tasks) -> None:
    context = plane.context(SCHEDULER, "kube-scheduler", tasks)
    path = plane.settings.scheduler_config
    Scheduler(context, read_configuration(path) if path else {}, plane.storage.random).start()
    plane.running.add("scheduler")
