"""Keeps a pod off the nodes that have not declared a feature that it needs."""

from kubette.api.objects import Object
from kubette.control.reconciler import Context
from kubette.rules.node_features import needed_to_run
from kubette.scheduler.framework import Candidate, LocalPlugin, NodeFilter, rejection
from kubette.scheduler.state import ClusterState


class NodeDeclaredFeatures(LocalPlugin):
    name = "NodeDeclaredFeatures"

    def __init__(self, context: Context, cluster: ClusterState, args: Object) -> None:
        super().__init__(context, cluster, args)
        self._is_on = "NodeDeclaredFeatures" in context.gates

    def signature(self, pod: Candidate) -> object:
        return self._is_on and sorted(needed_to_run(pod.spec))

    def filter(self, pod: Candidate) -> NodeFilter | None:
        if not self._is_on or not (needed := needed_to_run(pod.spec)):
            return None
        lacking = rejection("node(s) didn't match Pod's required features", final=True)
        return lambda node: None if needed <= node.features else lacking
