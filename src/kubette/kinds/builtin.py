"""Every resource that is served from the start."""

from dataclasses import replace

from kubette.kinds import (
    api_service,
    authentication,
    authorization,
    certificates,
    coordination,
    discovery,
    disruption_budget,
    rbac,
    runtime_class,
    scheduling,
)
from kubette.kinds.admission_registration import resources as admission_registration
from kubette.kinds.apps.resources import APPS_RESOURCES
from kubette.kinds.autoscaling import resources as autoscaling
from kubette.kinds.batch import cron_job, job
from kubette.kinds.core import (
    config_map,
    endpoints,
    limit_range,
    namespace,
    node,
    resource_quota,
    secret,
    service_account,
)
from kubette.kinds.core.component_status import component_statuses
from kubette.kinds.custom.definitions import resource as definitions
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.devices import claims, slices
from kubette.kinds.events import resources as events
from kubette.kinds.flow_control import resources as flow_control
from kubette.kinds.networking import addresses, ingress, network_policy
from kubette.kinds.pod.resources import pod_resources
from kubette.kinds.proxies import node_proxy
from kubette.kinds.service.resource import service_resource
from kubette.kinds.storage.resources import STORAGE_RESOURCES
from kubette.registry.resource import Resource


def builtin_resources(dependencies: Dependencies) -> list[Resource]:
    return [
        *admission_registration.resources(dependencies),
        *authentication.resources(dependencies),
        *authorization.resources(dependencies),
        api_service.RESOURCE,
        certificates.RESOURCE,
        *claims.claim_resources(dependencies.context.client),
        claims.DEVICE_CLASS,
        slices.RESOURCE,
        flow_control.FLOW_SCHEMA,
        flow_control.PRIORITY_LEVEL,
        limit_range.RESOURCE,
        resource_quota.RESOURCE,
        *rbac.resources(dependencies),
        *APPS_RESOURCES,
        autoscaling.V1,
        autoscaling.V2,
        cron_job.RESOURCE,
        job.RESOURCE,
        disruption_budget.RESOURCE,
        *STORAGE_RESOURCES,
        component_statuses(dependencies.running),
        config_map.RESOURCE,
        coordination.LEASE,
        definitions.RESOURCE,
        discovery.ENDPOINT_SLICE,
        endpoints.RESOURCE,
        events.CORE,
        events.IN_GROUP,
        addresses.IP_ADDRESS,
        addresses.SERVICE_CIDR,
        ingress.INGRESS,
        ingress.INGRESS_CLASS,
        namespace.RESOURCE,
        network_policy.RESOURCE,
        replace(node.RESOURCE, subresources=(*node.RESOURCE.subresources, node_proxy(dependencies))),
        runtime_class.RESOURCE,
        scheduling.PRIORITY_CLASS,
        secret.RESOURCE,
        service_account.resource(dependencies),
        service_resource(dependencies),
        *pod_resources(dependencies),
    ]
