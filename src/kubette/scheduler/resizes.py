"""Preempts pods of lower priority for a running pod whose resize its node has deferred."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from kubette.api.conditions import condition_of
from kubette.api.ids import NODES, PODS
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, name_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.pods import is_finished, node_name_of
from kubette.rules.resources import amounts_of, pod_requests
from kubette.scheduler.framework import Candidate
from kubette.scheduler.placement import Profile
from kubette.scheduler.pods import PodInfo, amounts
from kubette.scheduler.preemption import Budgets
from kubette.scheduler.state import ClusterState


class ResizePreemption(Reconciler):
    """Its keys are nodes. The node's agent grants the resize once the victims have gone."""

    name = "resize-preemption"
    width = 1

    def __init__(
        self,
        context: Context,
        cluster: ClusterState,
        profiles: Mapping[str, Profile],
        budgets: Budgets,
        preempt: Callable[[Candidate, Object], Awaitable[None]],
    ) -> None:
        super().__init__(context)
        self._cluster, self._profiles, self._preempt = cluster, profiles, preempt
        self._pods, self._nodes = self.informers[PODS], self.informers[NODES]
        self._budgets = budgets
        self._deferred: dict[str, set[Key]] = {}

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(PODS, self._node_of), Trigger(NODES, lambda node: self._if_awaited(name_of(node))))

    def _node_of(self, pod: Object) -> list[Key]:
        if _is_deferred(pod):
            self._deferred.setdefault(node_name_of(pod), set()).add(key_of(pod))
        return self._if_awaited(node_name_of(pod))

    def _if_awaited(self, node_name: str) -> list[Key]:
        return [Key("", node_name)] if node_name in self._deferred else []

    async def reconcile(self, key: Key) -> None:
        found = (self._pods.get(each) for each in sorted(self._deferred.pop(key.name, ())))
        waiting = [pod for pod in found if pod and _is_deferred(pod) and node_name_of(pod) == key.name]
        if not waiting:
            return
        self._deferred[key.name] = set(map(key_of, waiting))
        node = self._nodes.get(key)
        if node is None or dig(node, "spec", "podPreemptionPolicy", "disableResizePreemption"):
            return
        room = amounts(amounts_of(dig(node, "status", "allocatable")))
        for pod in sorted(filter(self._may_preempt, waiting), key=lambda pod: -pod["spec"].get("priority", 0)):
            candidate = Candidate(key_of(pod), pod)
            if victims := _victims(candidate, self._neighbours(candidate, waiting), room, self._budgets):
                for victim in [self._pods[each.key] for each in victims]:
                    await self._preempt(candidate, victim)
                # Their leaving brings another turn, in which the next pod is weighed.
                return

    def _may_preempt(self, pod: Object) -> bool:
        profile = self._profiles.get(pod["spec"]["schedulerName"])
        return bool(profile and profile.preempts) and pod["spec"].get("preemptionPolicy") != "Never"

    def _neighbours(self, pod: Candidate, waiting: Sequence[Object]) -> list[PodInfo]:
        """Those that stay. A less important pod that also waits to grow counts only with what it has."""
        lesser = {key_of(each): each for each in waiting if each["spec"].get("priority", 0) < pod.needs.priority}
        node = self._cluster.nodes.get(pod.info.node_name)
        return [
            PodInfo(other.key, _as_granted(lesser[other.key])) if other.key in lesser else other
            for other in (node.pods.values() if node else ())
            if other.key != pod.info.key and not other.terminating
        ]


def _is_deferred(pod: Object) -> bool:
    """A condition about an earlier spec says nothing of this one."""
    condition, generation = condition_of(pod, "PodResizePending") or {}, pod["metadata"].get("generation")
    is_current = condition.get("reason") == "Deferred" and condition.get("observedGeneration", generation) == generation
    return is_current and not is_terminating(pod) and not is_finished(pod)


def _as_granted(pod: Object) -> Object:
    """An infeasible resize is counted so."""
    return pod | {"status": pod["status"] | {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}}


def _victims(pod: Candidate, others: Sequence[PodInfo], room: Mapping[str, int], budgets: Budgets) -> list[PodInfo]:
    """Take all lower pods off, then put back as many as fit. None if even that makes no room."""
    has = amounts(pod_requests(_as_granted(pod.obj), with_status=True))
    growing = [name for name, amount in pod.needs.requests.items() if amount > has.get(name, 0)]
    used = Counter(pod.needs.requests)
    for other in others:
        used.update(other.needs.requests if other.needs.priority >= pod.needs.priority else {})

    def fits(more: Mapping[str, int]) -> bool:
        return all(used[name] + more.get(name, 0) <= room.get(name, 0) for name in growing)

    if not fits({}):
        return []
    lower, _ = budgets.in_order_of_reprieve(each for each in others if each.needs.priority < pod.needs.priority)
    victims = []
    for other in lower:
        if fits(other.needs.requests):
            used.update(other.needs.requests)
        else:
            victims.append(other)
    return victims
