"""Every controller, and the choice among them."""

from collections.abc import Sequence

from kubette.base.errors import UserError
from kubette.control.reconciler import Reconciler
from kubette.controllers.autoscaling.controller import Autoscalers
from kubette.controllers.batch.cron_job import CronJobs
from kubette.controllers.batch.job.controller import Jobs
from kubette.controllers.batch.time_to_live import TimeToLive
from kubette.controllers.bootstrap_tokens import BootstrapSigner, TokenCleaner
from kubette.controllers.certificates import CertificateApprover, CertificateCleaner, CertificateSigner
from kubette.controllers.cluster.garbage_collector import GarbageCollector
from kubette.controllers.cluster.namespace_contents import DefaultServiceAccounts, RootCaPublisher
from kubette.controllers.cluster.namespaces import NamespaceController
from kubette.controllers.cluster.node_ipam import NodeIpam
from kubette.controllers.cluster.node_lifecycle import NodeLifecycle
from kubette.controllers.cluster.node_ttl import NodeTtl
from kubette.controllers.cluster.pod_collector import PodCollector
from kubette.controllers.cluster.resource_quota import ResourceQuotas
from kubette.controllers.cluster.service_cidrs import ServiceCidrController
from kubette.controllers.cluster.taint_eviction import TaintEviction
from kubette.controllers.disruption import DisruptionBudgets
from kubette.controllers.endpoints.legacy import EndpointsController
from kubette.controllers.endpoints.mirroring import EndpointSliceMirroring
from kubette.controllers.endpoints.slices import EndpointSliceController
from kubette.controllers.policy_status import PolicyStatus
from kubette.controllers.role_aggregation import RoleAggregation
from kubette.controllers.storage.attachments import AttachDetach
from kubette.controllers.storage.binder import VolumeBinder
from kubette.controllers.storage.ephemeral import EphemeralVolumes
from kubette.controllers.storage.expansion import VolumeExpander
from kubette.controllers.storage.local import LocalProvisioner
from kubette.controllers.storage.protection import AttributesClassProtection, ClaimProtection, VolumeProtection
from kubette.controllers.token_secrets import TokenSecrets
from kubette.controllers.workloads.daemon_set.controller import DaemonSets
from kubette.controllers.workloads.deployment.controller import Deployments
from kubette.controllers.workloads.replica_set import ReplicaSets, ReplicationControllers
from kubette.controllers.workloads.stateful_set.controller import StatefulSets

CONTROLLERS: tuple[type[Reconciler], ...] = (
    Autoscalers,
    DisruptionBudgets,
    CronJobs,
    Jobs,
    TimeToLive,
    DaemonSets,
    CertificateApprover,
    CertificateCleaner,
    CertificateSigner,
    TokenSecrets,
    DefaultServiceAccounts,
    Deployments,
    GarbageCollector,
    NamespaceController,
    NodeIpam,
    NodeLifecycle,
    NodeTtl,
    BootstrapSigner,
    TokenCleaner,
    PodCollector,
    ReplicaSets,
    ReplicationControllers,
    ResourceQuotas,
    RootCaPublisher,
    StatefulSets,
    TaintEviction,
    AttachDetach,
    AttributesClassProtection,
    ClaimProtection,
    EphemeralVolumes,
    LocalProvisioner,
    VolumeBinder,
    VolumeExpander,
    VolumeProtection,
    EndpointsController,
    EndpointSliceController,
    EndpointSliceMirroring,
    PolicyStatus,
    RoleAggregation,
    ServiceCidrController,
)

OFF_BY_DEFAULT = (BootstrapSigner, TokenCleaner)
ABSENT = (
    "cloud-node-lifecycle-controller",
    "device-taint-eviction-controller",
    "kube-apiserver-serving-clustertrustbundle-publisher-controller",
    "legacy-serviceaccount-token-cleaner-controller",
    "node-route-controller",
    "podcertificaterequest-cleaner-controller",
    "resourceclaim-controller",
    "selinux-warning-controller",
    "service-lb-controller",
    "storage-version-migrator-controller",
    "storageversion-garbage-collector-controller",
)
"""Upstream's other controllers. A list that was written for upstream may turn them off."""

# Upstream's older names, where they are more than the name without dashes and "controller".
_ALIASES = {
    "attachdetach": "persistentvolume-attach-detach-controller",
    "csrapproving": "certificatesigningrequest-approving-controller",
    "csrcleaner": "certificatesigningrequest-cleaner-controller",
    "csrsigning": "certificatesigningrequest-signing-controller",
    "endpoint": "endpoints-controller",
    "horizontalpodautoscaling": "horizontal-pod-autoscaler-controller",
    "podgc": "pod-garbage-collector-controller",
    "pv-protection": "persistentvolume-protection-controller",
    "pvc-protection": "persistentvolumeclaim-protection-controller",
    "root-ca-cert-publisher": "root-ca-certificate-publisher-controller",
    "route": "node-route-controller",
    "service": "service-lb-controller",
    "storage-version-gc": "storageversion-garbage-collector-controller",
}


def chosen_controllers(words: Sequence[str]) -> list[type[Reconciler]]:
    """By upstream's syntax: `*` is the usual ones, `name` turns one on and `-name` off. The first mention counts."""
    by_name = {_plain(controller.name): controller for controller in CONTROLLERS}
    wishes: dict[type[Reconciler], bool] = {}
    for word in words:
        name = word.removeprefix("-")
        plain = _plain(_ALIASES.get(name, name))
        if controller := by_name.get(plain):
            wishes.setdefault(controller, name == word)
        elif plain in map(_plain, ABSENT):
            if name == word:
                raise UserError(f"--controllers: {name!r} is one of upstream's controllers that kubette does not have")
        elif word != "*":
            known = ", ".join(sorted(controller.name for controller in CONTROLLERS))
            raise UserError(f"--controllers: {name!r} is not a controller. These are: {known}")
    return [each for each in CONTROLLERS if wishes.get(each, "*" in words and each not in OFF_BY_DEFAULT)]


def _plain(name: str) -> str:
    return name.removesuffix("-controller").replace("-", "")
