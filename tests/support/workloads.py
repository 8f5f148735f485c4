"""Small workloads, and the facts of their pods."""

from kubette.api.objects import Key
from kubette.controllers.workloads.pod_facts import PodFacts


def workload(kind, name="web", image="web:1", pod=None, **spec):
    labels = {"app": name}
    template = {
        "metadata": {"labels": dict(labels)},
        "spec": {"containers": [{"name": "main", "image": image}], **(pod or {})},
    }
    legacy = kind == "ReplicationController"
    return {
        "apiVersion": "v1" if legacy else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": labels if legacy else {"matchLabels": labels}, "template": template, **spec},
    }


def facts(name="pod", state="ready", revision="new", **more):
    """A pod that is ready, starting, pending, failed or terminating."""
    known = {
        "key": Key("default", name),
        "uid": name,
        "labels": {"controller-revision-hash": revision},
        "node": "node",
        "phase": {"pending": "Pending", "failed": "Failed"}.get(state, "Running"),
        "terminating": state == "terminating",
        "active": state not in ("failed", "terminating"),
        "finished": state == "failed",
        "ready_since": 0.0 if state in ("ready", "terminating") else None,
        "created": 0.0,
        "restarts": 0,
        "deletion_cost": 0,
    }
    return PodFacts(**known | more)
