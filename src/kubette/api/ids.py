"""Identifiers of resources."""

from typing import NamedTuple


class ResourceId(NamedTuple):
    group: str
    version: str
    plural: str

    @classmethod
    def of(cls, api_version: str, plural: str) -> "ResourceId":
        group, _, version = api_version.rpartition("/")
        return cls(group, version, plural)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def __str__(self) -> str:
        """The name that all versions share, such as `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


BINDINGS = ResourceId("", "v1", "bindings")
COMPONENT_STATUSES = ResourceId("", "v1", "componentstatuses")
CONFIG_MAPS = ResourceId("", "v1", "configmaps")
ENDPOINTS = ResourceId("", "v1", "endpoints")
EVENTS = ResourceId("", "v1", "events")
LIMIT_RANGES = ResourceId("", "v1", "limitranges")
NAMESPACES = ResourceId("", "v1", "namespaces")
NODES = ResourceId("", "v1", "nodes")
PERSISTENT_VOLUME_CLAIMS = ResourceId("", "v1", "persistentvolumeclaims")
PERSISTENT_VOLUMES = ResourceId("", "v1", "persistentvolumes")
PODS = ResourceId("", "v1", "pods")
POD_TEMPLATES = ResourceId("", "v1", "podtemplates")
REPLICATION_CONTROLLERS = ResourceId("", "v1", "replicationcontrollers")
RESOURCE_QUOTAS = ResourceId("", "v1", "resourcequotas")
SECRETS = ResourceId("", "v1", "secrets")
SERVICE_ACCOUNTS = ResourceId("", "v1", "serviceaccounts")
SERVICES = ResourceId("", "v1", "services")

MUTATING_WEBHOOK_CONFIGURATIONS = ResourceId("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations")
VALIDATING_ADMISSION_POLICIES = ResourceId("admissionregistration.k8s.io", "v1", "validatingadmissionpolicies")
VALIDATING_ADMISSION_POLICY_BINDINGS = ResourceId(
    "admissionregistration.k8s.io", "v1", "validatingadmissionpolicybindings"
)
VALIDATING_WEBHOOK_CONFIGURATIONS = ResourceId("admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations")

CUSTOM_RESOURCE_DEFINITIONS = ResourceId("apiextensions.k8s.io", "v1", "customresourcedefinitions")

API_SERVICES = ResourceId("apiregistration.k8s.io", "v1", "apiservices")

CONTROLLER_REVISIONS = ResourceId("apps", "v1", "controllerrevisions")
DAEMON_SETS = ResourceId("apps", "v1", "daemonsets")
DEPLOYMENTS = ResourceId("apps", "v1", "deployments")
REPLICA_SETS = ResourceId("apps", "v1", "replicasets")
STATEFUL_SETS = ResourceId("apps", "v1", "statefulsets")

SELF_SUBJECT_REVIEWS = ResourceId("authentication.k8s.io", "v1", "selfsubjectreviews")
TOKEN_REVIEWS = ResourceId("authentication.k8s.io", "v1", "tokenreviews")

LOCAL_SUBJECT_ACCESS_REVIEWS = ResourceId("authorization.k8s.io", "v1", "localsubjectaccessreviews")
SELF_SUBJECT_ACCESS_REVIEWS = ResourceId("authorization.k8s.io", "v1", "selfsubjectaccessreviews")
SELF_SUBJECT_RULES_REVIEWS = ResourceId("authorization.k8s.io", "v1", "selfsubjectrulesreviews")
SUBJECT_ACCESS_REVIEWS = ResourceId("authorization.k8s.io", "v1", "subjectaccessreviews")

HORIZONTAL_POD_AUTOSCALERS = ResourceId("autoscaling", "v2", "horizontalpodautoscalers")

CRON_JOBS = ResourceId("batch", "v1", "cronjobs")
JOBS = ResourceId("batch", "v1", "jobs")

CERTIFICATE_SIGNING_REQUESTS = ResourceId("certificates.k8s.io", "v1", "certificatesigningrequests")

LEASES = ResourceId("coordination.k8s.io", "v1", "leases")

ENDPOINT_SLICES = ResourceId("discovery.k8s.io", "v1", "endpointslices")

FLOW_SCHEMAS = ResourceId("flowcontrol.apiserver.k8s.io", "v1", "flowschemas")
PRIORITY_LEVEL_CONFIGURATIONS = ResourceId("flowcontrol.apiserver.k8s.io", "v1", "prioritylevelconfigurations")

NODE_METRICS = ResourceId("metrics.k8s.io", "v1beta1", "nodes")
POD_METRICS = ResourceId("metrics.k8s.io", "v1beta1", "pods")

INGRESS_CLASSES = ResourceId("networking.k8s.io", "v1", "ingressclasses")
INGRESSES = ResourceId("networking.k8s.io", "v1", "ingresses")
IP_ADDRESSES = ResourceId("networking.k8s.io", "v1", "ipaddresses")
NETWORK_POLICIES = ResourceId("networking.k8s.io", "v1", "networkpolicies")
SERVICE_CIDRS = ResourceId("networking.k8s.io", "v1", "servicecidrs")

RUNTIME_CLASSES = ResourceId("node.k8s.io", "v1", "runtimeclasses")

POD_DISRUPTION_BUDGETS = ResourceId("policy", "v1", "poddisruptionbudgets")

CLUSTER_ROLE_BINDINGS = ResourceId("rbac.authorization.k8s.io", "v1", "clusterrolebindings")
CLUSTER_ROLES = ResourceId("rbac.authorization.k8s.io", "v1", "clusterroles")
ROLE_BINDINGS = ResourceId("rbac.authorization.k8s.io", "v1", "rolebindings")
ROLES = ResourceId("rbac.authorization.k8s.io", "v1", "roles")

DEVICE_CLASSES = ResourceId("resource.k8s.io", "v1", "deviceclasses")
RESOURCE_CLAIMS = ResourceId("resource.k8s.io", "v1", "resourceclaims")
RESOURCE_CLAIM_TEMPLATES = ResourceId("resource.k8s.io", "v1", "resourceclaimtemplates")
RESOURCE_SLICES = ResourceId("resource.k8s.io", "v1", "resourceslices")

PRIORITY_CLASSES = ResourceId("scheduling.k8s.io", "v1", "priorityclasses")

CSI_DRIVERS = ResourceId("storage.k8s.io", "v1", "csidrivers")
CSI_NODES = ResourceId("storage.k8s.io", "v1", "csinodes")
CSI_STORAGE_CAPACITIES = ResourceId("storage.k8s.io", "v1", "csistoragecapacities")
STORAGE_CLASSES = ResourceId("storage.k8s.io", "v1", "storageclasses")
VOLUME_ATTACHMENTS = ResourceId("storage.k8s.io", "v1", "volumeattachments")
VOLUME_ATTRIBUTES_CLASSES = ResourceId("storage.k8s.io", "v1", "volumeattributesclasses")
