"""Fills an aggregated ClusterRole with the rules of those that it selects."""

from collections.abc import Iterable

from kubette.api.fields import quote
from kubette.api.ids import CLUSTER_ROLES
from kubette.api.objects import Key, Object, labels_of
from kubette.api.selectors import Selector
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger


def _aggregates(role: Object) -> tuple[bool]:
    return ("aggregationRule" in role,)


def _selectors(role: Object) -> list[Selector]:
    return [Selector.of(each) for each in role["aggregationRule"]["clusterRoleSelectors"]]


class RoleAggregation(Reconciler):
    name = "clusterrole-aggregation-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._roles = self.informers[CLUSTER_ROLES]
        self._labels = self._roles.view(labels_of)
        self._aggregating = self._roles.index(_aggregates)

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(CLUSTER_ROLES, self._affected_by),)

    def _affected_by(self, role: Object) -> Iterable[Key]:
        for key in self._aggregating.keys(True):
            selected = any(selector.matches(labels_of(role)) for selector in _selectors(self._roles[key]))
            if selected or key.name == role["metadata"]["name"]:
                yield key

    async def reconcile(self, key: Key) -> None:
        role = self._roles.get(key)
        if role is None or "aggregationRule" not in role:
            return
        gathered = {
            quote(sorted(rule.items())): rule
            for selector in _selectors(role)
            for source in sorted(other for other, labels in self._labels.items() if selector.matches(labels))
            if source != key
            for rule in self._roles[source]["rules"] or ()
        }
        if (rules := list(gathered.values())) != (role["rules"] or []):
            applied = {"apiVersion": role["apiVersion"], "kind": role["kind"], "metadata": {"name": key.name}}
            await self.client.apply(CLUSTER_ROLES, applied | {"rules": rules}, self.name)
