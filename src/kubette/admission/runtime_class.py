"""Gives a pod the overhead and the placement of its RuntimeClass."""

import math
from itertools import product

from kubette.admission.plugin import Plugin, refusal
from kubette.api.ids import PODS, RUNTIME_CLASSES
from kubette.api.names import path_segment
from kubette.api.objects import Key, Object, dig, put
from kubette.api.status import ApiError
from kubette.registry.resource import Write
from kubette.rules.resources import amounts_of


class RuntimeClass(Plugin):
    name = "RuntimeClass"
    resources = (PODS,)

    async def mutate(self, write: Write) -> None:
        if not _creates_pod(write) or not (found := await self._class(write)):
            return
        spec = write.obj["spec"]
        put(spec, "overhead", spec.get("overhead") or dig(found, "overhead", "podFixed"))
        _check_overhead(write, found)
        for key, value in dig(found, "scheduling", "nodeSelector", default={}).items():
            if (own := spec.setdefault("nodeSelector", {}).setdefault(key, value)) != value:
                conflict = (
                    f"runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
                )
                raise refusal(write, f"conflict: {conflict}")
        if "scheduling" in found:
            put(spec, "tolerations", _merged(spec.get("tolerations", []) + found["scheduling"].get("tolerations", [])))

    async def validate(self, write: Write) -> None:
        if _creates_pod(write):
            _check_overhead(write, await self._class(write))

    async def _class(self, write: Write) -> Object | None:
        if (name := write.obj["spec"].get("runtimeClassName")) is None:
            return None
        if not name:
            raise ApiError("resource name may not be empty")
        if path_segment(name) or not (found := await self.client.find(RUNTIME_CLASSES, Key("", name))):
            raise refusal(write, f'pod rejected: RuntimeClass "{name}" not found')
        return found


def _creates_pod(write: Write) -> bool:
    return write.operation == "CREATE" and not write.request.subresource


def _check_overhead(write: Write, runtime_class: Object | None) -> None:
    own, defined = write.obj["spec"].get("overhead"), dig(runtime_class, "overhead")
    if own and defined is None:
        raise refusal(write, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
    if amounts_of(own) != amounts_of(dig(defined, "podFixed")):
        raise refusal(write, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")


def _merged(tolerations: list[Object]) -> list[Object]:
    """Without those that another makes needless, by tolerating as much or more for at least as long."""
    longest: dict[tuple[str | None, ...], Object] = {}
    for toleration in tolerations:
        scope = tuple(map(toleration.get, ("key", "effect", "operator", "value")))
        if _seconds(toleration) > _seconds(longest.setdefault(scope, toleration)):
            longest[scope] = toleration

    def is_covered(scope: tuple[str | None, ...]) -> bool:
        key, effect, operator, value = scope
        wider: set[tuple[str | None, ...]] = {
            (name, of, "Exists", None) for name, of in product((key, None), (effect, None))
        }
        if operator == "Equal":
            wider |= {(key, of, equal, value) for of, equal in product((effect, None), ("Equal", None))}
        return any(
            _seconds(longest[other]) >= _seconds(longest[scope]) for other in wider - {scope} if other in longest
        )

    return [toleration for scope, toleration in longest.items() if not is_covered(scope)]


def _seconds(toleration: Object) -> float:
    return float(toleration.get("tolerationSeconds", math.inf))
