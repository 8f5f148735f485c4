"""Decides which names a definition gets, and whether it is Established."""

from collections.abc import Iterable
from typing import NamedTuple

from kubette.api.conditions import find_condition, is_true, set_condition
from kubette.api.fields import quote
from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS
from kubette.api.objects import Key, Object, carry_over, key_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.kinds.custom.definitions.approval import approval_of
from kubette.kinds.custom.definitions.conversion import has_unreadable_ca_bundle

_RESOURCE_NAMES = ("plural", "singular", "shortNames")
_KIND_NAMES = ("kind", "listKind")


class _Claim(NamedTuple):
    accepted: Object
    complete: bool


def _claim(definition: Object) -> _Claim:
    return _Claim(definition["status"]["acceptedNames"], is_true(definition, "NamesAccepted"))


def _group(definition: Object) -> tuple[str]:
    return (definition["spec"]["group"],)


class Naming(Reconciler):
    name = "crd-naming-condition"
    # One at a time, so that two definitions never take the same name.
    width = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._definitions = self.informers[CUSTOM_RESOURCE_DEFINITIONS]
        self._claims, self._by_group = self._definitions.view(_claim), self._definitions.index(_group)

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(CUSTOM_RESOURCE_DEFINITIONS, self._itself_and_those_waiting),)

    def _itself_and_those_waiting(self, definition: Object) -> list[Key]:
        siblings = self._by_group.keys(definition["spec"]["group"])
        return [key_of(definition), *(key for key in siblings if not self._claims[key].complete)]

    async def reconcile(self, key: Key) -> None:
        if not (definition := self._definitions.get(key)):
            return
        others = [self._claims[each].accepted for each in self._by_group.keys(*_group(definition)) if each != key]
        status = next_status(definition, others, self.clock.now())
        await self.client.update_status(CUSTOM_RESOURCE_DEFINITIONS, definition, status)


def next_status(definition: Object, others: list[Object], now: Instant) -> Object:
    """`others` are the accepted names of the other definitions in its group."""
    status, wanted = dict(definition["status"]), definition["spec"]["names"]
    accepted = status["acceptedNames"] = dict(status["acceptedNames"])
    carry_over(accepted, wanted, "categories")
    conflict = None
    for family in (_RESOURCE_NAMES, _KIND_NAMES):
        taken = {name for other in others for field in family for name in _listed(other, field)}
        for field in family:
            if clashes := [name for name in _listed(wanted, field) if name in taken - set(_listed(accepted, field))]:
                message = ", ".join(f"{quote(name)} is already in use" for name in clashes)
                conflict = f"{field[0].upper()}{field[1:]}Conflict", f"[{message}]" if clashes[1:] else message
            else:
                carry_over(accepted, wanted, field)
    set_condition(status, "NamesAccepted", not conflict, now, *(conflict or ("NoConflicts", "no conflicts found")))
    if (find_condition(status, "Established") or {}).get("status") != "True":
        if conflict:
            set_condition(status, "Established", False, now, "NotAccepted", "not all names are accepted")
        elif has_unreadable_ca_bundle(definition):
            message = "The conversion webhook CABundle is invalid"
            set_condition(status, "Established", False, now, "InvalidCABundle", message)
        else:
            message = "the initial names have been accepted"
            set_condition(status, "Established", True, now, "InitialNamesAccepted", message)
    if approval := approval_of(definition):
        approved = approval.reason == "ApprovedAnnotation"
        set_condition(status, "KubernetesAPIApprovalPolicyConformant", approved, now, *approval)
    return status


def _listed(names: Object, field: str) -> list[str]:
    value = names.get(field) or []
    return [value] if isinstance(value, str) else value
