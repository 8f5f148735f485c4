"""Running sums of what each namespace uses, so that no quota is ever counted from scratch."""

from collections.abc import Callable

from kubette.api.ids import ResourceId
from kubette.api.objects import Object, namespace_of
from kubette.api.quantity import Quantity
from kubette.control.informers import Informer, Informers
from kubette.rules.quota import Scopes, covers, scopes_of, usage_of
from kubette.rules.resources import Amounts, added


class Usage:
    """Of one resource's objects."""

    def __init__(self, informer: Informer, resource: str, changed: Callable[[str], None]) -> None:
        self.informer, self._resource, self._changed = informer, resource, changed
        self._sums: dict[str, dict[Scopes | None, Amounts]] = {}
        informer.cache.observe(self._observe)

    def under(self, quota: Object) -> Amounts:
        total: Amounts = {}
        for scopes, amounts in self._sums.get(namespace_of(quota), {}).items():
            if covers(quota, scopes):
                total = added(total, amounts)
        return total

    def _observe(self, old: Object | None, new: Object | None) -> None:
        before, after = (obj and (scopes_of(self._resource, obj), usage_of(self._resource, obj)) for obj in (old, new))
        if before == after:
            return
        sums = self._sums.setdefault(namespace := namespace_of(new or old or {}), {})
        if before:
            left = {name: amount - before[1].get(name, Quantity()) for name, amount in sums[before[0]].items()}
            sums[before[0]] = {name: amount for name, amount in left.items() if amount}
            if not sums[before[0]]:
                del sums[before[0]]
        if after:
            sums[after[0]] = added(sums.get(after[0], {}), after[1])
        if not sums:
            del self._sums[namespace]
        self._changed(namespace)


class Usages:
    """Follows only the resources that some quota has asked about."""

    def __init__(self, informers: Informers, changed: Callable[[str], None] = lambda _: None) -> None:
        self._informers, self._changed = informers, changed
        self._followed: dict[ResourceId, Usage] = {}

    async def of(self, resource: ResourceId) -> Usage:
        usage = self._followed.get(resource)
        if usage is None or usage.informer.stopped:
            with self._informers.gradually():
                usage = Usage(self._informers.informer(resource), str(resource), self._changed)
            self._followed[resource] = usage
        await usage.informer.started()
        return usage
