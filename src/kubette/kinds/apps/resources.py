"""The resources of this package."""

from kubette.kinds.apps import controller_revision, daemon_set, deployment, replica_set, stateful_set

APPS_RESOURCES = (
    controller_revision.RESOURCE,
    daemon_set.RESOURCE,
    deployment.RESOURCE,
    replica_set.REPLICA_SET,
    replica_set.REPLICATION_CONTROLLER,
    stateful_set.RESOURCE,
)
