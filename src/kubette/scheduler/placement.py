"""Picks the node for one pod: filters, then scores."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from kubette.scheduler.framework import (
    Candidate,
    NodeFilter,
    Plugin,
    Rejection,
    SchedulingError,
    Unschedulable,
    rejection,
)
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.state import ClusterState, NodeInfo

_ENOUGH_NODES = 100


class NoNode(NamedTuple):
    """Why no node will do."""

    by_node: dict[str, Rejection]
    plugins: set[Plugin]
    overall: str = ""


def explain(node_count: int, reasons: Iterable[str], overall: str = "") -> str:
    counted = ", ".join(sorted(f"{count} {reason}" for reason, count in Counter(reasons).items()))
    return f"0/{node_count} nodes are available: {overall or counted}."


def _blamed(plugin: Plugin, error: SchedulingError) -> SchedulingError:
    return SchedulingError(f'running "{plugin.name}" filter plugin: {error}')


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
        self.cluster, self.filters, self.preempts, self.heeds_gates = cluster, filters, preempts, heeds_gates
        self._scorers, self._percentage = scorers, percentage
        self._next_node = 0

    def choose(self, pod: Candidate, chance: random.Random) -> NodeInfo | NoNode:
        failure = NoNode({}, set())
        if isinstance(passes := self._test(pod, failure), NoNode):
            return passes
        # A nominated pod may never come, so a node must do both without it and with it.
        if not self.cluster.nominated:
            feasible = self._feasible(pod, passes, failure)
        else:
            without = set(filter(passes, self.cluster.node_list()))
            with self.counting_nominated(pod.info):
                if isinstance(crowded := self._test(pod, failure), NoNode):
                    return crowded
                feasible = self._feasible(pod, lambda node: node in without and crowded(node), failure)
        if len(feasible) <= 1:
            return feasible[0] if feasible else failure
        totals = [0] * len(feasible)
        for plugin, weight in self._scorers:
            if scores := plugin.score(pod, feasible):
                totals = [total + weight * score for total, score in zip(totals, scores, strict=True)]
        best = max(totals)
        return chance.choice([node for node, total in zip(feasible, totals, strict=True) if total == best])

    def rejects(self, pod: Candidate, node: NodeInfo) -> Rejection | None:
        tests = (plugin.filter(pod) for plugin in self.filters)
        return next((found for test in tests if test and (found := test(node))), None)

    @contextmanager
    def counting_nominated(self, pod: PodInfo) -> Iterator[None]:
        """Room that preemption has freed is kept for its pod, unless one of higher priority comes."""
        waiting = self.cluster.nominated.values()
        ahead = [other for other in waiting if other.priority >= pod.priority and other.key != pod.key]
        for other in ahead:
            self.cluster.place(other)
        try:
            yield
        finally:
            for other in ahead:
                self.cluster.remove(other.key)

    def _test(self, pod: Candidate, failure: NoNode) -> Callable[[NodeInfo], bool] | NoNode:
        """All filters as one, which notes in `failure` why it turns a node down."""
        tests: list[tuple[Plugin, NodeFilter]] = []
        for plugin in self.filters:
            try:
                if test := plugin.filter(pod):
                    tests.append((plugin, test))
            except Unschedulable as error:
                hopeless = dict.fromkeys(self.cluster.nodes, rejection(str(error), final=True))
                return NoNode(hopeless, {plugin}, str(error))
            except SchedulingError as error:
                raise _blamed(plugin, error) from None

        def passes(node: NodeInfo) -> bool:
            for plugin, test in tests:
                try:
                    found = test(node)
                except SchedulingError as error:
                    raise _blamed(plugin, error) from None
                if found:
                    failure.by_node[node.name] = found
                    failure.plugins.add(plugin)
                    return False
            return True

        return passes

    def _feasible(self, pod: Candidate, passes: Callable[[NodeInfo], bool], failure: NoNode) -> list[NodeInfo]:
        known = self.cluster.nodes
        nomination = self.cluster.nominated.get(pod.info.key)
        if nomination and nomination.node_name in known and passes(known[nomination.node_name]):
            return [known[nomination.node_name]]
        for plugin in self.filters:
            if (names := plugin.only_nodes(pod)) is not None:
                found = [known[name] for name in sorted(names) if name in known and passes(known[name])]
                left_out = rejection(f"node(s) didn't satisfy plugin(s) [{plugin.name}]", final=True)
                failure.by_node.update({} if found else dict.fromkeys(known.keys() - names, left_out))
                return found
        # In a large cluster a sample is enough. Each search starts where the last one stopped.
        nodes, found = self.cluster.node_list(), []
        start, wanted = self._next_node % (len(nodes) or 1), self._sample_size(len(nodes))
        for index in chain(range(start, len(nodes)), range(start)):
            if passes(nodes[index]):
                found.append(nodes[index])
                if len(found) == wanted:
                    self._next_node = index + 1
                    break
        return found

    def _sample_size(self, nodes: int) -> int:
        return max(_ENOUGH_NODES, nodes * (self._percentage or max(5, 50 - nodes // 125)) // 100)
