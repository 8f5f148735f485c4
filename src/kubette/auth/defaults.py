"""The default roles and bindings, read from the tables beside this file.

A table has one paragraph for each role. Its first line is one of

    ClusterRole NAME
    Role NAMESPACE/NAME
    Controller NAME       the ClusterRole system:controller:NAME, bound to the account kube-system/NAME

and each indented line is one of

    VERBS | GROUPS | RESOURCES | NAMES      a rule; the names are optional, and `core` is the group without a name
    VERBS | PATHS                           a rule for paths
    events                                  the rule for recording Events
    feeds ROLE                              its rules are aggregated into ROLE
    aggregates                              it has the rules of the roles that feed it
    bound [as=NAME] KIND=SUBJECT ...        a binding, by default with the role's name

Among the verbs, `read` stands for get, list and watch, and `write` for those that change objects.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

from kubette.api.objects import Object, name_of, put
from kubette.rules.rbac import GROUP

AUTOUPDATE = "rbac.authorization.kubernetes.io/autoupdate"
_TABLES = ("default_roles.txt", "controller_roles.txt")
_VERBS = {"read": ("get", "list", "watch"), "write": ("create", "delete", "deletecollection", "patch", "update")}
_EVENTS = "create patch update | core events.k8s.io | events"


@functools.cache
def default_objects() -> tuple[Object, ...]:
    """Each role, followed by its binding if it has one. They are shared: copy before changing one."""
    return tuple(_read_tables())


def _read_tables() -> Iterator[Object]:
    for table in _TABLES:
        for paragraph in Path(__file__).with_name(table).read_text().strip().split("\n\n"):
            lines = [line.strip() for line in paragraph.splitlines() if not line.startswith("#")]
            if lines:
                yield from _read_role(*lines)


def default_rules(role: str) -> list[Object]:
    rules: list[Object] = next(obj["rules"] for obj in default_objects() if name_of(obj) == role)
    return rules


def _read_role(head: str, *lines: str) -> list[Object]:
    kind, address = head.split()
    if kind == "Controller":
        bound = f"bound ServiceAccount=kube-system/{address}"
        return _read_role(f"ClusterRole system:controller:{address}", *lines, bound)
    namespace, _, name = address.rpartition("/")
    role, rules, bindings = _object(kind, namespace, name), [], []
    for line in lines:
        match line.split():
            case ["aggregates"]:
                role["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": _feeds(name)}]}
            case ["feeds", other]:
                role["metadata"]["labels"] |= _feeds(other)
            case ["bound", *words]:
                bindings.append(_binding(kind, namespace, name, words))
            case _:
                rules.append(_rule(_EVENTS if line == "events" else line))
    return [role | {"rules": rules or None}, *bindings]


def _object(kind: str, namespace: str, name: str) -> Object:
    meta = {
        "name": name,
        "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"},
        "annotations": {AUTOUPDATE: "true"},
    }
    put(meta, "namespace", namespace)
    return {"kind": kind, "apiVersion": f"{GROUP}/v1", "metadata": meta}


def _feeds(role: str) -> Object:
    return {f"{GROUP}/aggregate-to-{role}": "true"}


def _rule(line: str) -> Object:
    verbs, *columns = (column.split() for column in line.split("|"))
    rule = {"verbs": sorted(verb for word in verbs for verb in _VERBS.get(word, (word,)))}
    if len(columns) == 1:
        return rule | {"nonResourceURLs": columns[0]}
    columns[0] = ["" if group == "core" else group for group in columns[0]]
    return rule | dict(zip(("apiGroups", "resources", "resourceNames"), columns, strict=False))


def _binding(kind: str, namespace: str, role: str, words: list[str]) -> Object:
    pairs = [word.split("=") for word in words]
    binding = _object(f"{kind}Binding", namespace, dict(pairs).get("as", role))
    put(binding, "subjects", [_subject(*pair) for pair in pairs if pair[0] != "as"])
    return binding | {"roleRef": {"apiGroup": GROUP, "kind": kind, "name": role}}


def _subject(kind: str, address: str) -> Object:
    namespace, _, name = address.rpartition("/")
    return (
        {"kind": kind, "name": name, "namespace": namespace}
        if namespace
        else {"kind": kind, "apiGroup": GROUP, "name": name}
    )
