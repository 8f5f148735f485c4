"""Runs the admission plugins, in upstream's order."""

from collections.abc import Sequence

from kubette.admission.certificates import CertificateApproval, CertificateSigning, CertificateSubjectRestriction
from kubette.admission.default_ingress_class import DefaultIngressClass
from kubette.admission.default_toleration_seconds import DefaultTolerationSeconds
from kubette.admission.limit_ranger import LimitRanger
from kubette.admission.namespace_lifecycle import NamespaceLifecycle
from kubette.admission.node_restriction import NodeRestriction
from kubette.admission.node_taints import TaintNodesByCondition
from kubette.admission.plugin import Plugin
from kubette.admission.pod_security.plugin import PodSecurity
from kubette.admission.priority import Priority
from kubette.admission.resource_quota import ResourceQuota
from kubette.admission.runtime_class import RuntimeClass
from kubette.admission.service_account import ServiceAccount
from kubette.admission.storage import DefaultStorageClass, PersistentVolumeClaimResize, StorageObjectInUseProtection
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
    ResourceQuota,
)


class Chain:
    def __init__(self, plugins: Sequence[Plugin]) -> None:
        self._mutating = [plugin for plugin in plugins if type(plugin).mutate is not Plugin.mutate]
        self._validating = [plugin for plugin in plugins if type(plugin).validate is not Plugin.validate]

    async def mutate(self, write: Write) -> None:
        for plugin in self._mutating:
            if plugin.resources is None or write.resource.id in plugin.resources:
                await plugin.mutate(write)

    async def validate(self, write: Write) -> None:
        for plugin in self._validating:
            if plugin.resources is None or write.resource.id in plugin.resources:
                await plugin.validate(write)
