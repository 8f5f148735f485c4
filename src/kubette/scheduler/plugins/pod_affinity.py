"""Pods that want to be near, or away from, other pods."""

from collections import Counter
from collections.abc import Sequence

from kubette.api.checks import between, fields
from kubette.api.ids import NAMESPACES
from kubette.scheduler.framework import (
    MAX_SCORE,
    POD_LEFT,
    POD_PLACED,
    Candidate,
    NodeFilter,
    Plugin,
    Rejection,
    rejection,
)
from kubette.scheduler.pods import PodSet, Term
from kubette.scheduler.state import NodeInfo


class InterPodAffinity(Plugin):
    name = "InterPodAffinity"
    weight = 2
    retry_on = (POD_PLACED, POD_LEFT, NAMESPACES)
    arguments = {"hardPodAffinityWeight": int, "ignorePreferredTermsOfExistingPods": bool}
    valid_arguments = fields(hardPodAffinityWeight=between(0, 100))

    def _counts(self, term: Term, within: tuple[PodSet, ...] = ()) -> Counter[str]:
        return self.cluster.tally(term.pods._replace(within=within)).by_domain(term.topology_key)

    def filter(self, pod: Candidate) -> NodeFilter | None:
        cluster, info = self.cluster, pod.info
        # Only a pod that matches all of the required terms counts for any of them.
        peers = tuple(term.pods for term in info.affinity) if len(info.affinity) > 1 else ()
        near = [(term.topology_key, self._counts(term, peers)) for term in info.affinity]
        away = [(term.topology_key, self._counts(term)) for term in info.anti_affinity]
        unwelcome = [
            (term.topology_key, tally.by_domain(term.topology_key))
            for term, tally in cluster.anti_affinities.items()
            if cluster.includes(term.pods, info)
        ]
        # The first of a group that wants to be together has nobody to be near.
        first = not any(counts for _, counts in near) and all(cluster.includes(t.pods, info) for t in info.affinity)

        def test(node: NodeInfo) -> Rejection | None:
            labels = node.labels
            if not all(key in labels and (first or labels[key] in counts) for key, counts in near):
                return rejection("node(s) didn't match pod affinity rules", final=True)
            if any(labels.get(key) in counts for key, counts in away):
                return rejection("node(s) didn't match pod anti-affinity rules")
            if any(labels.get(key) in counts for key, counts in unwelcome):
                return rejection("node(s) didn't satisfy existing pods anti-affinity rules")
            return None

        return test if near or away or unwelcome else None

    def score(self, pod: Candidate, nodes: Sequence[NodeInfo]) -> Sequence[int] | None:
        cluster, info = self.cluster, pod.info
        if not info.preferences and self.args.get("ignorePreferredTermsOfExistingPods"):
            return None
        pulls = [(term.topology_key, self._counts(term), weight) for term, weight in info.preferences]
        hard_weight = self.args.get("hardPodAffinityWeight", 1)
        of_others = [((term, hard_weight), tally) for term, tally in cluster.affinities.items()]
        pulls += [
            (term.topology_key, tally.by_domain(term.topology_key), weight)
            for (term, weight), tally in (*of_others, *cluster.preferences.items())
            if cluster.includes(term.pods, info)
        ]
        if not pulls:
            return None
        sums = [
            sum(weight * counts[node.labels[key]] for key, counts, weight in pulls if key in node.labels)
            for node in nodes
        ]
        lowest, span = min(sums), max(sums) - min(sums)
        return [MAX_SCORE * (total - lowest) // span for total in sums] if span else None
