"""The specs of the levels and schemas that every cluster has, by name."""

from kubette.api.objects import Object
from kubette.rules.identities import AUTHENTICATED, MASTERS

MANDATORY = ("exempt", "catch-all")
"""Their specs are fixed. The others are suggestions."""


def _level(shares: int, lendable: int, queues: int = 0, hand: int = 6) -> Object:
    queuing = {"queues": queues, "handSize": hand, "queueLengthLimit": 50}
    response = {"type": "Queue", "queuing": queuing} if queues else {"type": "Reject"}
    limited = {"nominalConcurrencyShares": shares, "limitResponse": response, "lendablePercent": lendable}
    return {"type": "Limited", "limited": limited}


LEVELS: dict[str, Object] = {
    "exempt": {"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}},
    "catch-all": _level(5, 0),
    "global-default": _level(20, 50, 128),
    "leader-election": _level(10, 0, 16, hand=4),
    "node-high": _level(40, 25, 64),
    "system": _level(30, 33, 64),
    "workload-high": _level(40, 50, 128),
    "workload-low": _level(100, 90, 128),
}


def _groups(*names: str) -> list[Object]:
    return [{"kind": "Group", "group": {"name": name}} for name in names]


def _user(name: str) -> Object:
    return {"kind": "User", "user": {"name": f"system:{name}"}}


def _resources(group: str, *names: str, verbs: tuple[str, ...] = ("*",), **scope: bool) -> Object:
    return {"verbs": list(verbs), "apiGroups": [group], "resources": list(names), **scope, "namespaces": ["*"]}


def _schema(precedence: int, level: str, by: str, subjects: list[Object], **rules: list[Object]) -> Object:
    return {
        "priorityLevelConfiguration": {"name": level},
        "matchingPrecedence": precedence,
        **({"distinguisherMethod": {"type": by}} if by else {}),
        "rules": [{"subjects": subjects, **(rules or _EVERYTHING)}],
    }


_EVERYTHING = {
    "resourceRules": [_resources("*", "*", clusterScope=True)],
    "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
}
_ANYONE, _NODES = _groups("system:unauthenticated", AUTHENTICATED), _groups("system:nodes")
_MANAGER, _SCHEDULER = _user("kube-controller-manager"), _user("kube-scheduler")
_SYSTEM_ACCOUNTS = {"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": "*"}}
_LEASES = ("coordination.k8s.io", "leases")

SCHEMAS: dict[str, Object] = {
    "exempt": _schema(1, "exempt", "", _groups(MASTERS)),
    "probes": _schema(
        2,
        "exempt",
        "",
        _ANYONE,
        nonResourceRules=[{"verbs": ["get"], "nonResourceURLs": ["/healthz", "/readyz", "/livez"]}],
    ),
    "system-leader-election": _schema(
        100,
        "leader-election",
        "ByUser",
        [_MANAGER, _SCHEDULER, _SYSTEM_ACCOUNTS],
        resourceRules=[_resources(*_LEASES, verbs=("get", "create", "update"))],
    ),
    "system-node-high": _schema(
        400,
        "node-high",
        "ByUser",
        _NODES,
        resourceRules=[_resources("", "nodes", "nodes/status", clusterScope=True), _resources(*_LEASES)],
    ),
    "system-nodes": _schema(500, "system", "ByUser", _NODES),
    "kube-controller-manager": _schema(800, "workload-high", "ByNamespace", [_MANAGER]),
    "kube-scheduler": _schema(800, "workload-high", "ByNamespace", [_SCHEDULER]),
    "kube-system-service-accounts": _schema(900, "workload-high", "ByNamespace", [_SYSTEM_ACCOUNTS]),
    "service-accounts": _schema(9000, "workload-low", "ByUser", _groups("system:serviceaccounts")),
    "global-default": _schema(9900, "global-default", "ByUser", _ANYONE),
    "catch-all": _schema(10000, "catch-all", "ByUser", _ANYONE),
}
