"""Every resource that is served from the start."""

from kubette.kinds import coordination
from kubette.kinds.apps.resources import APPS_RESOURCES
from kubette.kinds.core import config_map, namespace
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.pod.resources import pod_resources
from kubette.registry.resource import Resource


def builtin_resources(dependencies: Dependencies) -> list[Resource]:
    return [
        *APPS_RESOURCES,
        config_map.RESOURCE,
        coordination.LEASE,
        namespace.RESOURCE,
        *pod_resources(dependencies),
    ]
