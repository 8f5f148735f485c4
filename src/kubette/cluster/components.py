"""Starts the controllers and the scheduler."""

from kubette.api.objects import Object, annotations_of
from kubette.base.tasks import Tasks
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.data_dir import DataDir
from kubette.cluster.identities import CONTROLLER_MANAGER, SCHEDULER, controller_user, reporting_denials
from kubette.control.reconciler import Reconciler
from kubette.controllers.certificates import CertificateSigner
from kubette.controllers.cluster.namespace_contents import RootCaPublisher
from kubette.controllers.cluster.node_ipam import NodeIpam
from kubette.controllers.roster import chosen_controllers
from kubette.controllers.storage.local import LocalProvisioner
from kubette.controllers.token_secrets import TokenSecrets
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.node.simulated.runtime import SimulatedRuntime
from kubette.scheduler.configuration import read_configuration
from kubette.scheduler.scheduler import Scheduler


def _is_real(node: Object) -> bool:
    return annotations_of(node).get(RUNTIME_ANNOTATION) not in (None, SimulatedRuntime.name)


def start_controllers(plane: ControlPlane, tasks: Tasks) -> None:
    context = plane.context(CONTROLLER_MANAGER, "kube-controller-manager", tasks)
    # What some controllers need besides the context.
    needs: dict[type[Reconciler], tuple[object, ...]] = {
        CertificateSigner: (plane.keys.authority,),
        TokenSecrets: (plane.keys.tokens, plane.keys.authority.certificate),
        LocalProvisioner: (plane.settings.data_dir and DataDir(plane.settings.data_dir).claims, _is_real),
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
