"""The little that an update may change in a pod's spec."""

from kubette.api.fields import Field, quote
from kubette.api.objects import Object, dig, put
from kubette.api.quantity import parse_quantity
from kubette.kinds.pod.validation.annotations import fixed_annotations
from kubette.kinds.pod.validation.spec import valid_pod

_MUTABLE = (
    "`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,"
    "`spec.tolerations` (only additions to existing tolerations),"
    "`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"
)
_AMOUNT_MAPS = ("limits", "requests", "overhead")


def valid_update(pod: Field) -> None:
    valid_pod(pod)
    fixed_annotations(pod)
    spec = pod["spec"]
    if not spec.changed:
        return
    for name in ("containers", "initContainers"):
        if len(spec[name].value or ()) != len(spec[name].old or ()):
            spec[name].forbidden("pod updates may not add or remove containers")
            return
    if not _deadline_only_nears(spec["activeDeadlineSeconds"]):
        return
    _tolerations_only_grow(spec["tolerations"])
    _gates_only_go(spec["schedulingGates"])
    if gated := "schedulingGates" in spec.old:
        _placement_only_narrows(spec)
    new, old = _fixed_part(spec.value, gated), _fixed_part(spec.old, gated)
    if changed := [
        name for name in sorted(new | old) if by_value(new.get(name), name) != by_value(old.get(name), name)
    ]:
        spec.forbidden(f"pod updates may not change fields other than {_MUTABLE}\nchanged: {', '.join(changed)}")


def by_value(value: object, name: str = "") -> object:
    """Part of a spec in a form in which `1Gi` equals `1073741824`."""
    if isinstance(value, list):
        return [by_value(item) for item in value]
    if not isinstance(value, dict):
        return value
    if name in _AMOUNT_MAPS:
        return {key: parse_quantity(text) for key, text in value.items()}
    if name == "emptyDir" and "sizeLimit" in value:
        return value | {"sizeLimit": parse_quantity(value["sizeLimit"])}
    return {key: by_value(member, key) for key, member in value.items()}


def _fixed_part(spec: Object, gated: bool) -> Object:
    fixed = spec | dict.fromkeys(("activeDeadlineSeconds", "tolerations", "schedulingGates"))
    for name in ("containers", "initContainers"):
        fixed[name] = [container | {"image": None} for container in spec.get(name) or ()]
    if gated:
        fixed["nodeSelector"] = None
        put(fixed, "affinity", {key: each for key, each in spec.get("affinity", {}).items() if key != "nodeAffinity"})
    return fixed


def _deadline_only_nears(deadline: Field) -> bool:
    """Returns whether the rest of the update is worth checking."""
    if not deadline.is_set:
        if deadline.old is not None:
            deadline.invalid("must not update from a positive integer to nil value")
        return True
    if deadline.old is not None and deadline.value > deadline.old:
        deadline.invalid("must be less than or equal to previous value")
        return False
    return bool(0 <= deadline.value < 2**31)


def _tolerations_only_grow(tolerations: Field) -> None:
    def identities(listed: list[Object] | None) -> set[tuple[object, ...]]:
        return {tuple(map(each.get, ("key", "operator", "value", "effect"))) for each in listed or ()}

    if identities(tolerations.old) - identities(tolerations.value):
        tolerations.forbidden("existing toleration can not be modified except its tolerationSeconds")


def _gates_only_go(gates: Field) -> None:
    known = {gate["name"] for gate in gates.old or ()}
    for gate in gates:
        if (name := gate["name"]).value not in known:
            name.forbidden(f"only deletion is allowed, but found new scheduling gate {quote(name.value)}")


def _placement_only_narrows(spec: Field) -> None:
    """While a pod is gated, whoever holds a gate may restrict where it goes."""
    selector = spec["nodeSelector"]
    if not (selector.old or {}).items() <= (selector.value or {}).items():
        selector.invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)")
    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    if not terms.old:
        return
    if len(terms.old) != len(terms.value or ()):
        terms.invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed")
        return
    for term in terms:
        pairs = [
            (dig(term.old, n, default=[]), dig(term.value, n, default=[])) for n in ("matchExpressions", "matchFields")
        ]
        # An empty term matches no node, so adding to it would widen it.
        if (term.value and not term.old) or any(new[: len(old)] != old for old, new in pairs):
            term.invalid("only additions are allowed (no mutations or deletions)")
