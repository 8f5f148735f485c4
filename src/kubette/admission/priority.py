"""Gives a pod the priority of its class, and keeps to one default class."""

from kubette.admission.configurations import Configurations
from kubette.admission.plugin import Plugin, Server, refusal
from kubette.api.ids import PODS, PRIORITY_CLASSES
from kubette.api.objects import Key, Object, name_of, put
from kubette.control.reconciler import Context
from kubette.registry.resource import Write

_PREEMPTS = "PreemptLowerPriority"


class Priority(Plugin):
    name = "Priority"
    resources = (PODS, PRIORITY_CLASSES)

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._classes = Configurations(self.store, PRIORITY_CLASSES, lambda priority_class: priority_class)

    async def mutate(self, write: Write) -> None:
        if write.resource.id != PODS or write.request.subresource:
            return
        if write.operation == "CREATE":
            await self._resolve(write)
        elif write.operation == "UPDATE" and write.old:
            for name in ("priority", "preemptionPolicy"):
                if name in write.old["spec"]:
                    write.obj["spec"].setdefault(name, write.old["spec"][name])

    async def validate(self, write: Write) -> None:
        if write.resource.id == PODS or write.operation == "DELETE" or not write.obj.get("globalDefault"):
            return
        default = await self._default_class()
        if default and (write.operation == "CREATE" or name_of(default) != name_of(write.obj)):
            why = f"PriorityClass {name_of(default)} is already marked as default. Only one default can exist"
            raise refusal(write, why)

    async def _resolve(self, write: Write) -> None:
        spec = write.obj["spec"]
        if name := spec.get("priorityClassName"):
            if not (found := await self.stored(PRIORITY_CLASSES, Key("", name))):
                raise refusal(write, f"no PriorityClass with name {name} was found")
        elif found := await self._default_class():
            put(spec, "priorityClassName", name_of(found))
        value, policy = (found["value"], found.get("preemptionPolicy", _PREEMPTS)) if found else (0, _PREEMPTS)
        for field, title, computed in (
            ("priority", "integer value of priority", value),
            ("preemptionPolicy", "string value of PreemptionPolicy", policy),
        ):
            if spec.setdefault(field, computed) != computed:
                raise refusal(
                    write,
                    f"the {title} ({spec[field]}) must not be provided in pod spec; "
                    f"priority admission controller computed {computed} from the given PriorityClass name",
                )

    async def _default_class(self) -> Object | None:
        defaults = [each for each in await self._classes.current() if each.get("globalDefault")]
        return min(defaults, key=lambda each: each["value"], default=None)
