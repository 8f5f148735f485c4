"""Pods that want to be near, or away from, other pods."""

from collections.abc import Iterable, Sequence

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
    Sample,
    rejection,
)
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.pods import Term
from kubette.scheduler.topology import Census

_NOT_NEAR = rejection("node(s) didn't match pod affinity rules", final=True)
_NOT_AWAY = rejection("node(s) didn't match pod anti-affinity rules")
_UNWELCOME = rejection("node(s) didn't satisfy existing pods anti-affinity rules")


class InterPodAffinity(Plugin):
    name = "InterPodAffinity"
    weight = 2
    retry_on = (POD_PLACED, POD_LEFT, NAMESPACES)
    arguments = {"hardPodAffinityWeight": int, "ignorePreferredTermsOfExistingPods": bool}
    valid_arguments = fields(hardPodAffinityWeight=between(0, 100))

    def _own(self, pod: Candidate) -> list[tuple[Term, Census]]:
        """Its terms, each with where the pods are that it selects."""
        cluster, found = self.cluster, []
        # Only a pod that matches all of the required affinity terms counts for any of them.
        peers = tuple([term.pods for term in pod.needs.terms if term.attracts])
        for term in pod.needs.terms:
            is_one_of_several = len(peers) > 1 and term.attracts
            tally = cluster.tallies.of(term.pods._replace(within=peers) if is_one_of_several else term.pods)
            found.append((term, tally.over(cluster.topology(term.topology_key))))
        return found

    def _of_others(self, pod: Candidate) -> list[tuple[Term, Census]]:
        """The terms that select it, each with where the pods are that have it."""
        terms = self.cluster.tallies.terms_about(pod.info)
        return [(term, tally.over(self.cluster.topology(term.topology_key))) for term, tally in terms]

    def aspects(self, pod: Candidate) -> Iterable[Census]:
        return [census for _, census in self._own(pod) + self._of_others(pod)]

    def filter(self, pod: Candidate) -> NodeFilter | None:
        own = [(term, census) for term, census in self._own(pod) if term.required]
        unwelcome = [census for term, census in self._of_others(pod) if term.repels]
        if not own and not unwelcome:
            return None
        wanted = [census for term, census in own if term.attracts]
        away = [census for term, census in own if term.repels]
        # The first of a group that wants to be together has nobody to be near.
        first = not any(each.counts for each in wanted) and all(
            self.cluster.tallies.includes(term.pods, pod.info) for term, _ in own if term.attracts
        )

        def test(node: NodeInfo) -> Rejection | None:
            for census in wanted:
                if (there := census.at(node)) is None or not (there or first):
                    return _NOT_NEAR
            for censuses, why in ((away, _NOT_AWAY), (unwelcome, _UNWELCOME)):
                for census in censuses:
                    if census.at(node):
                        return why
            return None

        return test

    def score(self, pod: Candidate, nodes: Sample) -> Sequence[int] | None:
        pulls = [(census, term.weight) for term, census in self._own(pod) if not term.required]
        if not pulls and self.args.get("ignorePreferredTermsOfExistingPods"):
            return None
        for term, census in self._of_others(pod):
            if not term.repels:
                pulls.append((census, self.args.get("hardPodAffinityWeight", 1) if term.required else term.weight))
        if not pulls:
            return None
        sums = [sum(weight * (census.at(node) or 0) for census, weight in pulls) for node in nodes]
        lowest, span = min(sums), max(sums) - min(sums)
        return [MAX_SCORE * (total - lowest) // span for total in sums] if span else None
