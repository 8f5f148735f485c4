"""Refuses what would take a namespace past a ResourceQuota, and charges the quota for the rest."""

from contextlib import suppress

from kubette.admission.plugin import Plugin, Server, refusal
from kubette.api.ids import PODS, RESOURCE_QUOTAS, ResourceId
from kubette.api.objects import Key, Object, dig, key_of, name_of
from kubette.api.quantity import Quantity
from kubette.api.status import Conflict, NotFound
from kubette.base.tasks import Turns
from kubette.client.journal import Written
from kubette.control.reconciler import Context
from kubette.control.usage import Usage, Usages
from kubette.registry.resource import Write
from kubette.rules.containers import lasting_containers
from kubette.rules.quota import covers, resource_counted_by, scopes_of, usage_of
from kubette.rules.resources import Amounts, added, amounts_of, greatest, resource_list
from kubette.store.contract import Change, Compacted, Overtaken
from kubette.store.guards import Guard

_NOTHING = Quantity()


def _growth(quota: Object, resource: str, new: Object, old: Object | None) -> Amounts:
    """How much more of a quota an object takes than it did."""
    after, before = (
        usage_of(resource, obj) if obj and covers(quota, scopes_of(resource, obj)) else {} for obj in (new, old)
    )
    hard = dig(quota, "status", "hard", default={})
    more = {name: amount - before.get(name, _NOTHING) for name, amount in after.items() if name in hard}
    return {name: amount for name, amount in more.items() if amount > _NOTHING}


def _unstated(pod: Object, hard: Object) -> list[str]:
    """Under a quota on CPU or memory, each container has to say how much it takes."""
    found = []
    for name in sorted(hard) if "resources" not in pod["spec"] else ():
        side, _, resource = name.rpartition(".")
        if resource in ("cpu", "memory") and side in ("", "requests", "limits"):
            containers = lasting_containers(pod["spec"])
            silent = [each["name"] for each in containers if not dig(each, "resources", side or "requests", resource)]
            found += [f"{name} for: {','.join(sorted(silent))}"] if silent else []
    return found


def _lowers_use(change: Change) -> bool:
    before, after = (
        amounts_of(dig(each and each.decode(), "status", "used")) for each in (change.previous, change.record)
    )
    return any(after.get(name, _NOTHING) < amount for name, amount in before.items())


class ResourceQuota(Plugin):
    """A charge is a compare-and-set on the quota's status, as upstream's is.

    A recount by the controller can undo the charge of a write that is not stored yet. So that this lets nothing
    overshoot, the plugin also counts for itself: what its caches hold, and the writes that it has admitted since.
    It cannot count those of other servers, so on a shared store a write is stored only while its charge stands.
    """

    name = "ResourceQuota"

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._context, self._quotas = context, self.informers[RESOURCE_QUOTAS]
        self._usages = Usages(self.informers)
        self._admitted: dict[tuple[ResourceId, Key], Write] = {}
        self._turns = Turns()

    async def validate(self, write: Write) -> None:
        request = write.request
        if not self._quotas or write.operation not in ("CREATE", "UPDATE") or request.subresource not in ("", "resize"):
            return
        resource = str(write.resource.id)
        limiting = [
            quota
            for quota in (self._quotas.in_namespace(request.namespace) if request.namespace else ())
            if resource in map(resource_counted_by, dig(quota, "status", "hard", default=()))
            and covers(quota, scopes_of(resource, write.obj))
        ]
        if write.resource.id == PODS and write.old is None:
            for quota in limiting:
                if unstated := _unstated(write.obj, quota["status"]["hard"]):
                    raise refusal(write, f"failed quota: {name_of(quota)}: must specify {'; '.join(unstated)}")
        if charged := [key_of(quota) for quota in limiting if _growth(quota, resource, write.obj, write.old)]:
            usage = await self._usages.of(write.resource.id)
            # An earlier attempt of this request was not stored, and may have had another generated name.
            self._admitted = {key: other for key, other in self._admitted.items() if other.request is not request}
            # One at a time, or each charge would make all the others start again.
            async with self._turns[request.namespace]:
                await self._charge(write, charged, usage)

    async def _charge(self, write: Write, keys: list[Key], usage: Usage) -> None:
        while keys:
            quotas = [quota for key in keys if (quota := await self.client.find(RESOURCE_QUOTAS, key))]
            # All are checked before any is charged.
            charged = [self._charged(write, quota, usage) for quota in quotas]
            if write.request.dry_run:
                return
            self._remember(write)
            keys = list(map(key_of, charged))
            with suppress(Conflict, NotFound):
                for quota in charged:
                    stored = await self.client.update(RESOURCE_QUOTAS, quota, "status")
                    write.guards += (self._charge_stands(key_of(quota), int(stored["metadata"]["resourceVersion"])),)
                    keys.remove(key_of(quota))

    def _charge_stands(self, quota: Key, revision: int) -> Guard:
        def check(_: object) -> None:
            try:
                changes = self.store.changes(str(RESOURCE_QUOTAS), revision)
            except Compacted:
                raise Overtaken from None
            if any(change.record.key == quota and _lowers_use(change) for change in changes):
                raise Overtaken

        return Guard(str(RESOURCE_QUOTAS), quota, check)

    def _charged(self, write: Write, quota: Object, usage: Usage) -> Object:
        """The quota with this write added to its use."""
        resource, status = str(write.resource.id), quota["status"]
        asked = _growth(quota, resource, write.obj, write.old)
        hard, stated = amounts_of(status.get("hard")), amounts_of(status.get("used"))
        if unknown := sorted(asked.keys() - stated.keys()):
            raise refusal(write, f"status unknown for quota: {name_of(quota)}, resources: {','.join(unknown)}")
        counted = usage.under(quota)
        for (kind, key), other in self._admitted.items():
            if kind == write.resource.id and key.namespace == write.request.namespace and key != key_of(write.obj):
                counted = added(counted, _growth(quota, resource, other.obj, usage.informer.cache.get(key)))
        used = greatest(stated, counted)
        if over := sorted(name for name in asked if used[name] + asked[name] > hard[name]):
            requested, taken, limited = (
                ",".join(f"{name}={each[name]}" for name in over) for each in (asked, used, hard)
            )
            why = f"exceeded quota: {name_of(quota)}, requested: {requested}, used: {taken}, limited: {limited}"
            raise refusal(write, why)
        raised = stated | {name: stated[name] + asked[name] for name in asked}
        return quota | {"status": status | {"used": resource_list(raised)}}

    def _remember(self, write: Write) -> None:
        resource, key = identity = (write.resource.id, key_of(write.obj))

        async def forget() -> None:
            try:
                if stored := await self.client.find(resource, key):
                    await self.informers.caught_up(
                        [Written(resource, key, int(stored["metadata"]["resourceVersion"]), "")]
                    )
            finally:
                if self._admitted.get(identity) is write:
                    del self._admitted[identity]

        self._admitted[identity] = write
        clock, tasks = self._context.clock, self._context.tasks
        write.request.afterwards.append(lambda: clock.count(tasks.spawn(forget(), self.name), self.name))
