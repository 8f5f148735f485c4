"""A pod's quality-of-service class."""

from kubette.api.objects import Object
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import Amounts, added, limits_of, requests_of

_COUNTED = ("cpu", "memory")


def qos_class(pod: Object) -> str:
    """Guaranteed, Burstable or BestEffort, as the pod's spec has it."""
    spec = pod["spec"]
    requests: Amounts = {}
    limits: Amounts = {}
    all_limited = True
    for holder in [spec] if "resources" in spec else lasting_containers(spec):
        limited = _counted(limits_of(holder))
        requests, limits = added(requests, _counted(requests_of(holder))), added(limits, limited)
        all_limited &= len(limited) == len(_COUNTED)
    if not requests and not limits:
        return "BestEffort"
    return "Guaranteed" if all_limited and requests == limits else "Burstable"


def _counted(amounts: Amounts) -> Amounts:
    return {name: amount for name, amount in amounts.items() if name in _COUNTED and amount.nanos > 0}
