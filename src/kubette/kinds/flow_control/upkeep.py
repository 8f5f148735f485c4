"""Keeps the default levels and schemas, and tells each schema whether its level exists."""

from collections.abc import Iterable

from kubette.api.conditions import set_condition
from kubette.api.ids import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS, ResourceId
from kubette.api.objects import Key, Object, annotations_of, key_of, name_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.flow_control.defaults import LEVELS, MANDATORY, SCHEMAS
from kubette.registry.resource import Resource
from kubette.registry.seeding import seed

_AUTOUPDATE = "apf.kubernetes.io/autoupdate-spec"
_DEFAULTS = {PRIORITY_LEVEL_CONFIGURATIONS: LEVELS, FLOW_SCHEMAS: SCHEMAS}


async def start_flow_control(dependencies: Dependencies) -> None:
    catalog, now = dependencies.catalog, dependencies.context.clock.now()
    levels: list[tuple[Resource, Object]] = [
        (catalog[PRIORITY_LEVEL_CONFIGURATIONS], _default(name, spec) | {"status": {}}) for name, spec in LEVELS.items()
    ]
    schemas = [_default(name, spec) for name, spec in SCHEMAS.items()]
    found = [(catalog[FLOW_SCHEMAS], schema | {"status": _status(schema, True, now)}) for schema in schemas]
    await seed(dependencies.storage, [*levels, *found], "api-priority-and-fairness-config-producer-v1")
    FlowControlUpkeep(dependencies.context).start()


def _default(name: str, spec: Object) -> Object:
    return {"metadata": {"name": name, "generation": 1, "annotations": {_AUTOUPDATE: "true"}}, "spec": spec}


def _level_of(schema: Object) -> tuple[str]:
    return (schema["spec"]["priorityLevelConfiguration"]["name"],)


def _status(schema: Object, found: bool, now: Instant) -> Object:
    status = dict(schema.get("status") or {})
    verdict = "and it exists" if found else "but there is no such object"
    message = (
        f'This FlowSchema references the PriorityLevelConfiguration object named "{_level_of(schema)[0]}" {verdict}'
    )
    set_condition(status, "Dangling", not found, now, "Found" if found else "NotFound", message)
    return status


class FlowControlUpkeep(Reconciler):
    """A key is the name of a level, of a schema, or of both."""

    name = "priority-and-fairness"

    def triggers(self) -> Iterable[Trigger]:
        by_level = self.informers[FLOW_SCHEMAS].index(_level_of)
        users = Trigger(PRIORITY_LEVEL_CONFIGURATIONS, lambda level: (key_of(level), *by_level.keys(name_of(level))))
        return own(FLOW_SCHEMAS), users

    async def reconcile(self, key: Key) -> None:
        for resource, specs in _DEFAULTS.items():
            if key.name in specs and await self._restore(resource, key, specs[key.name]):
                return
        if schema := self.informers[FLOW_SCHEMAS].get(key):
            found = Key("", *_level_of(schema)) in self.informers[PRIORITY_LEVEL_CONFIGURATIONS]
            await self.client.update_status(FLOW_SCHEMAS, schema, _status(schema, found, self.clock.now()))

    async def _restore(self, resource: ResourceId, key: Key, spec: Object) -> bool:
        """Returns whether it had to."""
        stored = self.informers[resource].get(key)
        if stored is None:
            await self.client.create(resource, _default(key.name, spec))
        elif key.name not in MANDATORY and annotations_of(stored).get(_AUTOUPDATE) == "true" and stored["spec"] != spec:
            await self.client.update(resource, stored | {"spec": spec})
        else:
            return False
        return True
