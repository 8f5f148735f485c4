"""ResourceQuota."""

from collections.abc import Iterator

from kubette.api.checks import fields
from kubette.api.fields import Field
from kubette.api.ids import RESOURCE_QUOTAS
from kubette.api.objects import Object, dig
from kubette.kinds.shared.compute import resource_amount, resource_name, round_up
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Part, Resource, Strategy, Write
from kubette.rules.resources import amounts_of

_COMPUTE = ("pods", *(f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory")))
# The standard resources that each scope can limit.
_SCOPES = {
    **dict.fromkeys(
        ("Terminating", "NotTerminating", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity"), _COMPUTE
    ),
    "BestEffort": ("pods",),
    "VolumeAttributesClass": ("persistentvolumeclaims", "requests.storage"),
}
_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")


def _default(quota: Object) -> None:
    round_up(quota["spec"].get("hard"), quota["status"].get("hard"), quota["status"].get("used"))


def _amounts(amounts: Field) -> None:
    for name, amount in amounts.entries():
        resource_name(amount.holding(name))
        if name == "storage":
            amount.holding(name).invalid("must be a standard resource for quota")
        resource_amount(name, amount)


def _check_scopes(scopes: list[str], hard: Object, each_at: Field, together_at: Field) -> None:
    standard = [name for name in hard if "/" not in name]
    for scope in scopes:
        if scope not in _SCOPES:
            each_at.invalid("unsupported scope")
        elif any(name not in _SCOPES[scope] for name in standard):
            together_at.invalid("unsupported scope applied to resource")
    if any(f"Not{scope}" in scopes for scope in ("BestEffort", "Terminating") if scope in scopes):
        together_at.invalid("conflicting scopes")


def _scopes(spec: Field) -> None:
    hard, scopes = spec["hard"].value or {}, spec["scopes"]
    _check_scopes(scopes.value or [], hard, scopes, scopes)
    if spec.updating and set(scopes.value or ()) != set(scopes.old or ()):
        scopes.invalid("field is immutable")
    expressions = spec["scopeSelector"]["matchExpressions"]
    names = [expression["scopeName"] for expression in expressions.value or ()]
    _check_scopes(names, hard, expressions.holding({"scopeName": names})["scopeName"], expressions)
    for expression in map(expressions.holding, expressions.value or ()):
        _expression(expression)


def _expression(expression: Field) -> None:
    scope, operator, values = expression["scopeName"].value, expression["operator"], expression["values"]
    if scope in _SCOPES and scope not in _WITH_VALUES and operator.value != "Exists":
        operator.invalid(f"must be 'Exists' when scope is {scope}")
    if operator.value in ("In", "NotIn"):
        if not values:
            values.missing("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
    elif operator.value not in ("Exists", "DoesNotExist"):
        operator.invalid("not a valid selector operator")
    elif values:
        values.invalid("must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")


def _warn(write: Write) -> Iterator[str]:
    hard = {} if write.old else amounts_of(write.obj["spec"].get("hard"))
    for name in ("cpu", "memory", "storage", "ephemeral-storage"):
        request = f"requests.{name}" if f"requests.{name}" in hard or name not in ("cpu", "memory") else name
        if request in hard and hard[request] > (limit := hard.get(f"limits.{name}", hard[request])):
            yield f"ResourceQuota {request} ({hard[request]}) should be less than limits.{name} ({limit})"


def _usage(quota: Object, *, limits: bool) -> str:
    hard, used = (dig(quota, "status", name, default={}) for name in ("hard", "used"))
    shown = (name for name in sorted(hard) if name.startswith("limits.") == limits)
    return ", ".join(f"{name}: {used.get(name, 0)}/{hard[name]}" for name in shown)


RESOURCE = Resource(
    RESOURCE_QUOTAS,
    "ResourceQuota",
    Strategy(default=_default, validate=fields(spec=fields(_scopes, hard=_amounts)), warn=_warn, returns_deleted=True),
    short_names=("quota",),
    subresources=(Part("status", validate=fields(status=fields(hard=_amounts, used=_amounts))),),
    columns=(
        NAME,
        column("Request", lambda quota: _usage(quota, limits=False)),
        column("Limit", lambda quota: _usage(quota, limits=True)),
        AGE,
    ),
)
