"""What RBAC's policy rules allow."""

from collections.abc import Iterable, Iterator, Sequence

from kubette.api.objects import Object
from kubette.rules.access import Access

GROUP = "rbac.authorization.k8s.io"


def allows(rule: Object, access: Access) -> bool:
    if not _includes(rule.get("verbs"), access.verb):
        return False
    if access.path is not None:
        return _includes_path(rule, access.path)
    return (
        _includes_resource(rule, access.target)
        and _includes(rule.get("apiGroups"), access.group)
        and _includes_name(rule, access.name)
    )


def permission_count(rules: Iterable[Object]) -> int:
    """How many single permissions the rules spell, which is what `uncovered` costs."""

    def size(rule: Object, name: str) -> int:
        return len(rule.get(name) or ())

    return sum(
        size(rule, "verbs") * (size(rule, "apiGroups") * size(rule, "resources") * (size(rule, "resourceNames") or 1))
        + size(rule, "verbs") * size(rule, "nonResourceURLs")
        for rule in rules
    )


def uncovered(held: Sequence[Object], wanted: Iterable[Object]) -> Iterator[Object]:
    """What `wanted` allows and `held` does not, as one rule for each resource, name or path."""
    for rule in wanted:
        if verbs := rule.get("verbs"):
            for subject, candidates in _subjects(rule, held):
                granted = {verb for each in candidates for verb in each.get("verbs") or ()}
                if missing := [verb for verb in verbs if "*" not in granted and verb not in granted]:
                    yield subject | {"verbs": missing}


def _subjects(rule: Object, held: Sequence[Object]) -> Iterator[tuple[Object, list[Object]]]:
    """Each thing that a rule is about, with the held rules that are about it too."""
    for group in rule.get("apiGroups") or () if rule.get("resources") else ():
        in_group = [each for each in held if _includes(each.get("apiGroups"), group)]
        for resource in rule["resources"]:
            about = [each for each in in_group if _includes_resource(each, resource)]
            subject = {"apiGroups": [group], "resources": [resource]}
            if not rule.get("resourceNames"):
                yield subject, [each for each in about if not each.get("resourceNames")]
            for name in rule.get("resourceNames") or ():
                yield subject | {"resourceNames": [name]}, [each for each in about if _includes_name(each, name)]
    for path in rule.get("nonResourceURLs") or ():
        yield {"nonResourceURLs": [path]}, [each for each in held if _includes_path(each, path)]


def _includes(values: list[str] | None, value: str) -> bool:
    return values is not None and (value in values or "*" in values)


def _includes_resource(rule: Object, target: str) -> bool:
    resources = rule.get("resources")
    return _includes(resources, target) or ("/" in target and f"*/{target.partition('/')[2]}" in (resources or ()))


def _includes_name(rule: Object, name: str) -> bool:
    return not (names := rule.get("resourceNames")) or name in names


def _includes_path(rule: Object, path: str) -> bool:
    patterns = rule.get("nonResourceURLs") or ()
    return any(path == each or (each.endswith("*") and path.startswith(each.rstrip("*"))) for each in patterns)
