"""The conditions in an object's status."""

from kubette.api.objects import Object, dig, put
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant


def condition_of(obj: Object, kind: str) -> Object | None:
    return find_condition(dig(obj, "status", default={}), kind)


def is_true(obj: Object, kind: str) -> bool:
    return (condition_of(obj, kind) or {}).get("status") == "True"


def find_condition(status: Object, kind: str) -> Object | None:
    conditions: list[Object] = status.get("conditions") or []
    for found in conditions:
        if found.get("type") == kind:
            return found
    return None


def set_condition(
    status: Object, kind: str, state: bool | None, now: Instant, reason: str = "", message: str = "", **more: object
) -> None:
    """Add or replace a condition; None is Unknown. Its transition time moves only when its state does.

    The list is replaced and not changed, so `status` may be a shallow copy of a cached one.
    """
    old = find_condition(status, kind)
    new: Object = {"type": kind, "status": "Unknown" if state is None else str(state), **more}
    since = old.get("lastTransitionTime") if old and old.get("status") == new["status"] else None
    new["lastTransitionTime"] = since or format_time(now)
    put(new, "reason", reason)
    put(new, "message", message)
    conditions = status.get("conditions") or []
    status["conditions"] = [new if each is old else each for each in conditions] if old else [*conditions, new]


def remove_condition(status: Object, kind: str) -> None:
    put(status, "conditions", [each for each in status.get("conditions") or () if each.get("type") != kind])
