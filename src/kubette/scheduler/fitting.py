"""Runs filters on nodes, and keeps the answers that last."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from kubette.scheduler.framework import (
    Candidate,
    LocalPlugin,
    NodeFilter,
    Plugin,
    Rejection,
    SchedulingError,
    Unschedulable,
)
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.state import ClusterState


class Refusal(NamedTuple):
    plugin: Plugin
    rejection: Rejection


class Hopeless(Exception):
    """A plugin has found that no node can do."""

    def __init__(self, plugin: Plugin, reason: str) -> None:
        super().__init__(reason)
        self.plugin = plugin


def _blamed(plugin: Plugin, error: SchedulingError) -> SchedulingError:
    return SchedulingError(f'running "{plugin.name}" filter plugin: {error}')


class Filters:
    """Those of some plugins, as one."""

    def __init__(self, plugins: Iterable[Plugin], pod: Candidate) -> None:
        self.tests: list[tuple[Plugin, NodeFilter]] = []
        for plugin in plugins:
            try:
                if test := plugin.filter(pod):
                    self.tests.append((plugin, test))
            except Unschedulable as error:
                raise Hopeless(plugin, str(error)) from None
            except SchedulingError as error:
                raise _blamed(plugin, error) from None

    def refusal(self, node: NodeInfo) -> Refusal | None:
        for plugin, test in self.tests:
            try:
                if found := test(node):
                    return Refusal(plugin, found)
            except SchedulingError as error:
                raise _blamed(plugin, error) from None
        return None


class Fitting:
    """What the local plugins say of each node, for all pods with one priority and the same signatures."""

    def __init__(
        self,
        cluster: ClusterState,
        pod: Candidate,
        filters: Sequence[LocalPlugin],
        scorers: Sequence[tuple[LocalPlugin, int]],
    ) -> None:
        self._cluster, self._priority = cluster, pod.needs.priority
        self.filters = Filters(filters, pod)
        self._ratings = [(rating, weight) for plugin, weight in scorers if (rating := plugin.rating(pod))]
        self._outcomes: dict[NodeInfo, tuple[int, int | Refusal]] = {}
        self.plans: dict[NodeInfo, Any] = {}
        """What preemption keeps for these pods."""

    def of(self, node: NodeInfo) -> int | Refusal:
        """The sum of its ratings, if it will do."""
        known = self._outcomes.get(node)
        if known is None or known[0] != node.version:
            known = self._outcomes[node] = node.version, self._judge(node)
        return known[1]

    def _judge(self, node: NodeInfo) -> int | Refusal:
        cluster = self._cluster
        if node.name in cluster.nominees:
            with cluster.supposing(cluster.nominees_ahead(node, self._priority)):
                refusal = self.filters.refusal(node)
        else:
            refusal = self.filters.refusal(node)
        if refusal:
            return refusal
        total = 0
        for rating, weight in self._ratings:
            total += weight * rating(node)
        return total
