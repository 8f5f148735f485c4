"""Every controller, and the choice among them."""

import pkgutil
from collections.abc import Sequence
from typing import NamedTuple

from kubette.api import ids
from kubette.api.objects import Object, finalizers_of, labels_of
from kubette.base.errors import UserError
from kubette.control.on_demand import Some
from kubette.control.reconciler import Reconciler
from kubette.rules.taints import taints_of


class Entry(NamedTuple):
    name: str
    place: str
    """Its module in this package, and its class."""
    needed_for: tuple[ids.ResourceId | Some, ...] = ()
    """It has nothing to do until one of these exists, and so is not even imported. With none, it always runs."""

    def load(self) -> type[Reconciler]:
        controller: type[Reconciler] = pkgutil.resolve_name(f"{__package__}.{self.place}")
        return controller


def _has_ephemeral_volume(pod: Object) -> bool:
    return "volumes" in pod["spec"] and any("ephemeral" in volume for volume in pod["spec"]["volumes"])


_SELECTING_SERVICES = Some(ids.SERVICES, lambda service: service["spec"].get("selector"))
_MANAGED_ENDPOINTS = Some(ids.ENDPOINTS, lambda each: "endpoints.kubernetes.io/managed-by" in labels_of(each))
_PODS_OF_JOBS = Some(ids.PODS, lambda pod: "batch.kubernetes.io/job-tracking" in finalizers_of(pod))
_PODS_WITH_DEVICES = Some(ids.PODS, lambda pod: "resourceClaims" in pod["spec"])
_NODES_WITH_VOLUMES = Some(ids.NODES, lambda node: node["status"].get("volumesAttached"))
_EVICTING_NODES = Some(ids.NODES, lambda node: taints_of(node, "NoExecute"))

CONTROLLERS = (
    Entry("bootstrap-signer-controller", "bootstrap_tokens:BootstrapSigner"),
    Entry(
        "certificatesigningrequest-approving-controller",
        "certificates:CertificateApprover",
        (ids.CERTIFICATE_SIGNING_REQUESTS,),
    ),
    Entry(
        "certificatesigningrequest-cleaner-controller",
        "certificates:CertificateCleaner",
        (ids.CERTIFICATE_SIGNING_REQUESTS,),
    ),
    Entry(
        "certificatesigningrequest-signing-controller",
        "certificates:CertificateSigner",
        (ids.CERTIFICATE_SIGNING_REQUESTS,),
    ),
    Entry("cluster-dns-controller", "cluster.dns_service:DnsService", (ids.NODES,)),
    Entry("clusterrole-aggregation-controller", "role_aggregation:RoleAggregation"),
    Entry("cronjob-controller", "batch.cron_job:CronJobs", (ids.CRON_JOBS,)),
    Entry("daemonset-controller", "workloads.daemon_set.controller:DaemonSets", (ids.DAEMON_SETS,)),
    Entry("deployment-controller", "workloads.deployment.controller:Deployments", (ids.DEPLOYMENTS,)),
    Entry("disruption-controller", "disruption:DisruptionBudgets", (ids.POD_DISRUPTION_BUDGETS,)),
    Entry("endpoints-controller", "endpoints.legacy:EndpointsController", (_SELECTING_SERVICES, _MANAGED_ENDPOINTS)),
    Entry("endpointslice-controller", "endpoints.slices:EndpointSliceController", (_SELECTING_SERVICES,)),
    Entry("endpointslice-mirroring-controller", "endpoints.mirroring:EndpointSliceMirroring"),
    Entry(
        "ephemeral-volume-controller", "storage.ephemeral:EphemeralVolumes", (Some(ids.PODS, _has_ephemeral_volume),)
    ),
    Entry("garbage-collector-controller", "cluster.garbage_collector:GarbageCollector"),
    Entry(
        "horizontal-pod-autoscaler-controller", "autoscaling.controller:Autoscalers", (ids.HORIZONTAL_POD_AUTOSCALERS,)
    ),
    Entry("ingress-controller", "cluster.ingress:BuiltInIngress", (ids.NODES,)),
    Entry("job-controller", "batch.job.controller:Jobs", (ids.JOBS, _PODS_OF_JOBS)),
    Entry("local-path-provisioner", "storage.local:LocalProvisioner"),
    Entry("namespace-controller", "cluster.namespaces:NamespaceController"),
    Entry("node-enrollment-controller", "node_enrollment:NodeEnrollment", (ids.CERTIFICATE_SIGNING_REQUESTS,)),
    Entry("node-ipam-controller", "cluster.node_ipam:NodeIpam"),
    Entry("node-lifecycle-controller", "cluster.node_lifecycle:NodeLifecycle"),
    Entry(
        "persistentvolume-attach-detach-controller",
        "storage.attachments:AttachDetach",
        (ids.PERSISTENT_VOLUMES, ids.VOLUME_ATTACHMENTS, _NODES_WITH_VOLUMES),
    ),
    Entry(
        "persistentvolume-binder-controller",
        "storage.binder:VolumeBinder",
        (ids.PERSISTENT_VOLUMES, ids.PERSISTENT_VOLUME_CLAIMS),
    ),
    Entry("persistentvolume-expander-controller", "storage.expansion:VolumeExpander", (ids.PERSISTENT_VOLUME_CLAIMS,)),
    Entry("persistentvolume-protection-controller", "storage.protection:VolumeProtection", (ids.PERSISTENT_VOLUMES,)),
    Entry(
        "persistentvolumeclaim-protection-controller",
        "storage.protection:ClaimProtection",
        (ids.PERSISTENT_VOLUME_CLAIMS,),
    ),
    Entry("pod-garbage-collector-controller", "cluster.pod_collector:PodCollector", (ids.PODS,)),
    Entry("replicaset-controller", "workloads.replica_set:ReplicaSets", (ids.REPLICA_SETS,)),
    Entry(
        "replicationcontroller-controller",
        "workloads.replica_set:ReplicationControllers",
        (ids.REPLICATION_CONTROLLERS,),
    ),
    Entry("resourceclaim-controller", "resource_claims:ResourceClaims", (_PODS_WITH_DEVICES, ids.RESOURCE_CLAIMS)),
    Entry("resourcequota-controller", "cluster.resource_quota:ResourceQuotas", (ids.RESOURCE_QUOTAS,)),
    Entry("root-ca-certificate-publisher-controller", "cluster.namespace_contents:RootCaPublisher"),
    Entry("service-cidr-controller", "cluster.service_cidrs:ServiceCidrController"),
    Entry("serviceaccount-controller", "cluster.namespace_contents:DefaultServiceAccounts"),
    Entry("serviceaccount-token-controller", "token_secrets:TokenSecrets", (ids.SECRETS,)),
    Entry("statefulset-controller", "workloads.stateful_set.controller:StatefulSets", (ids.STATEFUL_SETS,)),
    Entry("taint-eviction-controller", "cluster.taint_eviction:TaintEviction", (_EVICTING_NODES,)),
    Entry("token-cleaner-controller", "bootstrap_tokens:TokenCleaner"),
    Entry("ttl-after-finished-controller", "batch.time_to_live:TimeToLive", (ids.JOBS,)),
    Entry("ttl-controller", "cluster.node_ttl:NodeTtl"),
    Entry(
        "validatingadmissionpolicy-status-controller",
        "policy_status:PolicyStatus",
        (ids.VALIDATING_ADMISSION_POLICIES,),
    ),
    Entry(
        "volumeattributesclass-protection-controller",
        "storage.protection:AttributesClassProtection",
        (ids.VOLUME_ATTRIBUTES_CLASSES,),
    ),
)

OFF_BY_DEFAULT = ("bootstrap-signer-controller", "token-cleaner-controller")
ABSENT = (
    "cloud-node-lifecycle-controller",
    "device-taint-eviction-controller",
    "kube-apiserver-serving-clustertrustbundle-publisher-controller",
    "legacy-serviceaccount-token-cleaner-controller",
    "node-route-controller",
    "podcertificaterequest-cleaner-controller",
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


def chosen_controllers(words: Sequence[str]) -> list[Entry]:
    """By upstream's syntax: `*` is the usual ones, `name` turns one on and `-name` off. The first mention counts."""
    by_name = {_plain(controller.name): controller for controller in CONTROLLERS}
    wishes: dict[Entry, bool] = {}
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
    return [each for each in CONTROLLERS if wishes.get(each, "*" in words and each.name not in OFF_BY_DEFAULT)]


def _plain(name: str) -> str:
    return name.removesuffix("-controller").replace("-", "")
