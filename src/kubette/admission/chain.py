"""Runs the admission plugins, in upstream's order."""

from collections.abc import Sequence

from kubette.admission.certificates import CertificateApproval, CertificateSigning, CertificateSubjectRestriction
from kubette.admission.default_ingress_class import DefaultIngressClass
from kubette.admission.default_toleration_seconds import DefaultTolerationSeconds
from kubette.admission.dynamic.policies import ValidatingAdmissionPolicy
from kubette.admission.dynamic.webhooks import MutatingAdmissionWebhook, ValidatingAdmissionWebhook
from kubette.admission.limit_ranger import LimitRanger
from kubette.admission.namespace_lifecycle import NamespaceLifecycle
from kubette.admission.node_features import NodeDeclaredFeatureValidator
from kubette.admission.node_restriction import NodeRestriction
from kubette.admission.node_taints import TaintNodesByCondition
from kubette.admission.plugin import Plugin
from kubette.admission.pod_security.plugin import PodSecurity
from kubette.admission.priority import Priority
from kubette.admission.resource_quota import ResourceQuota
from kubette.admission.runtime_class import RuntimeClass
from kubette.admission.service_account import ServiceAccount
from kubette.admission.storage import DefaultStorageClass, PersistentVolumeClaimResize, StorageObjectInUseProtection
from kubette.base.errors import UserError
from kubette.registry.resource import Write

PLUGINS: tuple[type[Plugin], ...] = (
    NamespaceLifecycle,
    LimitRanger,
    ServiceAccount,
    NodeRestriction,
    TaintNodesByCondition,
    PodSecurity,
    Priority,
    DefaultTolerationSeconds,
    DefaultStorageClass,
    StorageObjectInUseProtection,
    PersistentVolumeClaimResize,
    RuntimeClass,
    CertificateApproval,
    CertificateSigning,
    CertificateSubjectRestriction,
    DefaultIngressClass,
    NodeDeclaredFeatureValidator,
    MutatingAdmissionWebhook,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionWebhook,
    ResourceQuota,
)

# Upstream has these on, but they do nothing while their alpha features are off.
_IDLE = ("ClusterTrustBundleAttest", "MutatingAdmissionPolicy", "PodTopologyLabels")
# Upstream has these off unless they are asked for.
_ABSENT = (
    "AlwaysAdmit AlwaysDeny AlwaysPullImages DenyServiceExternalIPs EventRateLimit ExtendedResourceToleration "
    "ImagePolicyWebhook LimitPodHardAntiAffinityTopology NamespaceAutoProvision NamespaceExists "
    "OwnerReferencesPermissionEnforcement PodNodeSelector PodTolerationRestriction"
)


def chosen_plugins(enabled: Sequence[str], disabled: Sequence[str]) -> list[type[Plugin]]:
    """All are on unless they are disabled. The order of the names does not matter."""
    names, absent = sorted(plugin.name for plugin in PLUGINS), _ABSENT.split()
    for flag, words in (("enable", enabled), ("disable", disabled)):
        for word in words:
            if word not in (*names, *_IDLE, *(absent if flag == "disable" else ())):
                why = "is not one that kubette has" if word in absent else "is unknown"
                raise UserError(f'--{flag}-admission-plugins: plugin "{word}" {why}. These are: {", ".join(names)}')
    if both := [name for name in enabled if name in disabled]:
        raise UserError(f"{both[0]} is in both --enable-admission-plugins and --disable-admission-plugins")
    return [plugin for plugin in PLUGINS if plugin.name not in disabled]


class Chain:
    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._mutating = _Phase([plugin for plugin in plugins if type(plugin).mutate is not Plugin.mutate])
        self._validating = _Phase([plugin for plugin in plugins if type(plugin).validate is not Plugin.validate])

    async def mutate(self, write: Write) -> None:
        plugins = self._mutating.concerned_with(write)
        for plugin in plugins:
            if second_round := await plugin.mutate(write):
                for earlier in plugins[: plugins.index(plugin)]:
                    await earlier.mutate(write)
                await second_round()

    async def validate(self, write: Write) -> None:
        for plugin in self._validating.concerned_with(write):
            await plugin.validate(write)


class _Phase:
    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._for_any = [plugin for plugin in plugins if plugin.resources is None]
        self._by_resource = {
            resource: [plugin for plugin in plugins if plugin.resources is None or resource in plugin.resources]
            for resource in {resource for plugin in plugins for resource in plugin.resources or ()}
        }

    def concerned_with(self, write: Write) -> list[Plugin]:
        plugins = self._by_resource.get(write.resource.id, self._for_any)
        return [plugin for plugin in plugins if plugin.sees_connections] if write.operation == "CONNECT" else plugins
