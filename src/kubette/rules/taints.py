"""Taints and tolerations."""

from collections.abc import Iterable, Sequence

from kubette.api.objects import Object, dig

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"


def taints_of(node: Object, *effects: str) -> list[Object]:
    """Those with one of these effects, or all of them."""
    return [taint for taint in dig(node, "spec", "taints", default=()) if not effects or taint["effect"] in effects]


def tolerates(toleration: Object, taint: Object) -> bool:
    if any(toleration.get(name, taint[name]) != taint[name] for name in ("effect", "key")):
        return False
    return toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")


def untolerated(taints: Iterable[Object], tolerations: Sequence[Object]) -> list[Object]:
    return [taint for taint in taints if not any(tolerates(toleration, taint) for toleration in tolerations)]
