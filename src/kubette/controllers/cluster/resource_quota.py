"""Keeps each ResourceQuota's status at what its namespace really uses."""

from collections.abc import Iterable

from kubette.api.ids import RESOURCE_QUOTAS
from kubette.api.objects import Key, Object, dig, key_of
from kubette.api.quantity import Quantity
from kubette.control.cache import by_namespace
from kubette.control.discovery import Kind
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.control.usage import Usages
from kubette.rules.quota import resource_counted_by

# Admission charges a quota before the write that it admits. After this long, one that has not shown up has failed.
_CHARGE_SECONDS = 1


def _limits_changed(old: Object, new: Object) -> bool:
    return bool(old["spec"] != new["spec"] or new["spec"].get("hard") != new["status"].get("hard"))


class ResourceQuotas(Reconciler):
    name = "resourcequota-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._quotas = self.informers[RESOURCE_QUOTAS]
        self._in_namespace = self._quotas.index(by_namespace)
        self._usages = Usages(self.informers, self._recount)
        self._countable: dict[str, Kind] = {}

    def triggers(self) -> Iterable[Trigger]:
        self.discovery.observe(self._kind_changed, self.tasks)
        self._quotas.observe(self._quota_changed)
        return (own(RESOURCE_QUOTAS, _limits_changed),)

    def _recount(self, namespace: str) -> None:
        for key in self._in_namespace.keys(namespace):
            self.queue.add(key)

    def _quota_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and old["status"] != new["status"]:
            self.queue.wake_at(key_of(new), self.clock.now() + _CHARGE_SECONDS)

    def _kind_changed(self, kind: Kind, served: bool) -> None:
        if kind.namespaced and kind.collectable:
            self._countable.pop(str(kind.resource), None)
            if served:
                self._countable[str(kind.resource)] = kind
            else:
                self.informers.stop(kind.resource)
            for key in self._quotas:
                self.queue.add(key)

    async def reconcile(self, key: Key) -> None:
        if (quota := self._quotas.get(key)) is None:
            return
        hard, used = dig(quota, "spec", "hard", default={}), {}
        for name in hard:
            if kind := self._countable.get(resource_counted_by(name)):
                used[name] = str((await self._usages.of(kind.resource)).under(quota).get(name, Quantity()))
        status = {name: amounts for name, amounts in (("hard", hard), ("used", used)) if amounts}
        await self.client.update_status(RESOURCE_QUOTAS, quota, status)
