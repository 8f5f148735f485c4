"""A profile and its state without a cluster, for tests that need many nodes or many decisions."""

from collections import defaultdict
from types import SimpleNamespace

from kubette.api.ids import POD_DISRUPTION_BUDGETS, SERVICES
from kubette.api.objects import key_of
from kubette.api.replies import Document
from kubette.control.cache import Cache
from kubette.scheduler.configuration import DEFAULT_SCHEDULER, build_profiles
from kubette.scheduler.framework import Candidate
from kubette.scheduler.placement import NoNode
from kubette.scheduler.preemption import Budgets, Preemption
from kubette.scheduler.state import ClusterState

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def node(name, labels=None, taints=(), images=(), **room):
    status = {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110", **room}, "images": list(images)}
    meta = {"name": name, "labels": {HOST: name, **(labels or {})}}
    return {"metadata": meta, "spec": {"taints": list(taints)}, "status": status}


def pod(name, labels=None, requests=None, namespace="default", ports=(), **spec):
    container = {"name": "main", "image": "app:1", "resources": {"requests": requests}, "ports": list(ports)}
    meta = {"name": name, "namespace": namespace, "labels": labels, "creationTimestamp": "2025-01-01T00:00:00Z"}
    return {"metadata": meta, "spec": {"containers": [container], **spec}, "status": {}}


def on(obj, node_name):
    return obj | {"spec": obj["spec"] | {"nodeName": node_name}}


def candidate(obj):
    return Candidate(key_of(obj), obj)


class Offline:
    def __init__(self, nodes=(), pods=(), namespaces=None, profile=None):
        self.caches = defaultdict(Cache)
        context = SimpleNamespace(client=None, informers=self.caches, gates=frozenset())
        self.state = ClusterState({} if namespaces is None else namespaces, lambda _: None)
        self.profile = build_profiles({"profiles": [profile or {}]}, context, self.state)[DEFAULT_SCHEDULER]
        self.budgets = Budgets(self.caches[POD_DISRUPTION_BUDGETS])
        for each in nodes:
            self.state.set_node(each["metadata"]["name"], each)
        for each in pods:
            self.state.place(candidate(each).info)

    def store(self, resource, obj):
        obj = {"kind": "Service" if resource == SERVICES else "PodDisruptionBudget", **obj}
        self.caches[resource].store(key_of(obj), Document.of(obj))

    def schedule(self, obj, chance):
        """Returns its node's name, or None."""
        if isinstance(choice := self.profile.choose(pending := candidate(obj)), NoNode):
            return None
        pending.info.node_name = choice.pick(chance).name
        self.state.place(pending.info)
        return pending.info.node_name

    async def plan(self, obj):
        failure = self.profile.choose(pending := candidate(obj))
        return await Preemption(self.profile, pending, self.budgets).plan(failure, "")
