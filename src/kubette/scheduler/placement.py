"""Picks the node for one pod: filters, then scores."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from kubette.api.objects import controller_of
from kubette.base.recent import Recent
from kubette.scheduler.fitting import Filters, Fitting, Hopeless, Refusal
from kubette.scheduler.framework import Candidate, ClaimPlugin, LocalPlugin, Plugin, Rejection, rejection
from kubette.scheduler.nodes import NodeInfo, itself
from kubette.scheduler.ranking import Group, Ranking, distinctions
from kubette.scheduler.state import REMEMBERED_CHANGES, ClusterState

_ENOUGH_NODES = 100
_MOST_FITTINGS, _MOST_RANKINGS = 32, 32


class Choice(NamedTuple):
    """The nodes with the highest score: runs of places in a list."""

    nodes: Sequence[NodeInfo]
    runs: Sequence[Sequence[int]]

    def pick(self, chance: random.Random) -> NodeInfo:
        number = chance.randrange(sum(map(len, self.runs)))
        for run in self.runs:
            if number < len(run):
                break
            number -= len(run)
        return self.nodes[run[number]]


class NoNode(NamedTuple):
    """Why no node will do."""

    rejections: Mapping[Rejection, int]
    """Each with its number of nodes."""
    plugins: Sequence[Plugin]
    overall: str = ""
    ranking: Ranking | None = None

    def may_help(self, node: NodeInfo) -> bool:
        """Whether taking pods off this node may."""
        refusal = self.ranking and self.ranking.refusal_of(node)
        return bool(refusal and not refusal.rejection.final)


def explain(node_count: int, rejections: Mapping[Rejection, int], overall: str = "") -> str:
    reasons: Counter[str] = Counter()
    for found, nodes in rejections.items():
        reasons.update(dict.fromkeys(found.reasons, nodes))
    counted = ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in reasons.items() if nodes))
    return f"0/{node_count} nodes are available: {overall or counted}."


class Profile:
    """The plugins that schedule the pods of one schedulerName."""

    def __init__(
        self,
        cluster: ClusterState,
        filters: Sequence[Plugin],
        scorers: Sequence[tuple[Plugin, int]],
        *,
        preempts: bool,
        heeds_gates: bool,
        percentage: int,
    ) -> None:
        self.cluster, self.filters, self.scorers = cluster, filters, scorers
        self.preempts, self.heeds_gates, self._percentage = preempts, heeds_gates, percentage
        self.claim_plugins = [plugin for plugin in filters if isinstance(plugin, ClaimPlugin)]
        self._local = [plugin for plugin in filters if isinstance(plugin, LocalPlugin)]
        self._raters = [(plugin, weight) for plugin, weight in scorers if isinstance(plugin, LocalPlugin)]
        self._wide = [plugin for plugin in filters if not isinstance(plugin, LocalPlugin)]
        self._wide_without_claims = [plugin for plugin in self._wide if not isinstance(plugin, ClaimPlugin)]
        self._signing = list(dict.fromkeys([*self._local, *(plugin for plugin, _ in self._raters)]))
        self._weighing = [(plugin, weight) for plugin, weight in scorers if type(plugin).score is not Plugin.score]
        self._comparing = list(dict.fromkeys([*self._wide_without_claims, *(plugin for plugin, _ in self._weighing)]))
        self._fittings: Recent[bytes, Fitting] = Recent(_MOST_FITTINGS)
        self._rankings: Recent[Hashable, Ranking] = Recent(_MOST_RANKINGS)
        self._layout, self._next_node = cluster.layout, 0

    def choose(self, pod: Candidate, nominee: str = "") -> Choice | NoNode:
        """The pod must not count among the nominated ones. The node that it was nominated for is tried first."""
        known = self.cluster.nodes
        try:
            refusal = self._wide_test(pod)
        except Hopeless as error:
            return NoNode({rejection(str(error), final=True): len(known)}, [error.plugin], str(error))
        if nominee in known and isinstance(self.fitting(pod).of(known[nominee]), int) and not refusal(known[nominee]):
            return Choice([known[nominee]], [[0]])
        refusals: dict[Refusal, int] = {}
        for plugin in self._local:
            if (names := plugin.only_nodes(pod)) is not None:
                nodes = [known[name] for name in sorted(names) if name in known]
                ranking = Ranking(self.cluster, nodes, 0, self._new_fitting(pod), [itself])
                groups = ranking.search(len(nodes), {}, refusal)
                left_out = rejection(f"node(s) didn't satisfy plugin(s) [{plugin.name}]", final=True)
                refusals[Refusal(plugin, left_out)] = len(known) - len(nodes)
                break
        else:
            ranking, groups = self._search(pod, refusal)
        if groups:
            return Choice(ranking.nodes, self._best(pod, ranking.nodes, groups))
        rejections: Counter[Rejection] = Counter()
        for each, number in (refusals := refusals | ranking.refusals()).items():
            rejections[each.rejection] += number
        return NoNode(+rejections, list(dict.fromkeys(each.plugin for each in refusals)), "", ranking)

    def kind_of(self, pod: Candidate) -> Hashable:
        """Where one pod of a kind fits nowhere, and can preempt nothing, so it is with all."""
        if pod.has_claims or pod.info.key in self.cluster.nominated:
            return pod.info.key
        wishes = [pod.spec.get(name) for name in ("affinity", "topologySpreadConstraints", "preemptionPolicy")]
        scope = [pod.spec.get(name) for name in ("nodeSelector", "tolerations")]
        selected_by = pod.info.namespace, pod.info.labels, controller_of(pod.obj)
        return self, self._signature(pod), msgspec.json.encode([wishes, scope, selected_by])

    def fitting(self, pod: Candidate) -> Fitting:
        if self._layout != self.cluster.layout:
            self._layout = self.cluster.layout
            self._fittings.clear()
            self._rankings.clear()
        if (fitting := self._fittings.use(signature := self._signature(pod))) is None:
            self._fittings.keep(signature, fitting := self._new_fitting(pod))
        return fitting

    def wide_filters(self, pod: Candidate) -> Filters:
        """Those that are not local."""
        return Filters(self._wide if pod.has_claims else self._wide_without_claims, pod)

    def _signature(self, pod: Candidate) -> bytes:
        return msgspec.json.encode([pod.needs.priority, [plugin.signature(pod) for plugin in self._signing]])

    def _new_fitting(self, pod: Candidate) -> Fitting:
        return Fitting(self.cluster, pod, self._local, self._raters)

    def _wide_test(self, pod: Candidate) -> Callable[[NodeInfo], Refusal | None]:
        cluster, filters = self.cluster, self.wide_filters(pod)

        def refusal(node: NodeInfo) -> Refusal | None:
            # A nominated pod may never come, so a node must do both with it and without it.
            if ahead := cluster.nominees_ahead(node, pod.needs.priority):
                with cluster.supposing(ahead):
                    if found := self.wide_filters(pod).refusal(node):
                        return found
            return filters.refusal(node)

        return refusal if cluster.nominees else filters.refusal

    def _search(self, pod: Candidate, refusal: Callable[[NodeInfo], Refusal | None]) -> tuple[Ranking, list[Group]]:
        """In a large cluster a sample is enough. Each new one starts where the last one stopped."""
        cluster, fitting = self.cluster, self.fitting(pod)
        nodes = cluster.node_list()
        wanted = max(_ENOUGH_NODES, len(nodes) * (self._percentage or max(5, 50 - len(nodes) // 125)) // 100)
        read = [itself] if pod.has_claims else [each for plugin in self._comparing for each in plugin.aspects(pod)]
        aspects, exceptions = distinctions(read)
        # Taken out, so that a search that fails half-way leaves nothing behind.
        ranking = self._rankings.pop(name := (fitting, *aspects), None)
        if ranking and cluster.version - ranking.version <= min(wanted, REMEMBERED_CHANGES):
            groups = ranking.search(wanted, exceptions, refusal)
        else:
            ranking = Ranking(cluster, nodes, self._next_node, fitting, aspects)
            groups = ranking.search(wanted, exceptions, refusal)
            self._next_node = ranking.next
        if not pod.has_claims:
            self._rankings.keep(name, ranking)
        return ranking, groups

    def _best(self, pod: Candidate, nodes: Sequence[NodeInfo], groups: list[Group]) -> list[list[int]]:
        totals = [max(group.by_rating) for group in groups]
        runs = [group.by_rating[rating] for group, rating in zip(groups, totals, strict=True)]
        if len(groups) == 1:
            return runs
        sample = {nodes[run[0]]: group.size for run, group in zip(runs, groups, strict=True)}
        for plugin, weight in self._weighing:
            if scores := plugin.score(pod, sample):
                totals = [total + weight * score for total, score in zip(totals, scores, strict=True)]
        best = max(totals)
        return [run for run, total in zip(runs, totals, strict=True) if total == best]
