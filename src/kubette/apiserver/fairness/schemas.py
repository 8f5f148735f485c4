"""Which requests a FlowSchema matches."""

from kubette.api.objects import Object, dig, name_of, uid_of
from kubette.api.request import User
from kubette.rules.access import Access


def _lists(names: list[str] | None, name: str) -> bool:
    return names is not None and (name in names or "*" in names)


def _is_subject(subject: Object, user: User) -> bool:
    if subject["kind"] == "Group":
        return subject["group"]["name"] in ("*", *user.groups)
    if subject["kind"] == "User":
        return subject["user"]["name"] in ("*", user.name)
    account = subject["serviceAccount"]
    prefix, _, name = user.name.rpartition(":")
    return prefix == f"system:serviceaccount:{account['namespace']}" and account["name"] in ("*", name)


def _covers_resource(rule: Object, access: Access) -> bool:
    return (
        _lists(rule["apiGroups"], access.group)
        and _lists(rule["resources"], access.target)
        and _lists(rule["verbs"], access.verb)
        and (_lists(rule.get("namespaces"), access.namespace) if access.namespace else rule.get("clusterScope", False))
    )


def _covers_path(rule: Object, verb: str, path: str) -> bool:
    return _lists(rule["verbs"], verb) and any(
        pattern in ("*", path) or path.startswith(pattern.removesuffix("*").removesuffix("/") + "/")
        for pattern in rule["nonResourceURLs"]
    )


class Schema:
    def __init__(self, schema: Object) -> None:
        spec = schema["spec"]
        self.name, self.uid, self.level = name_of(schema), uid_of(schema), spec["priorityLevelConfiguration"]["name"]
        self.rank = spec["matchingPrecedence"], self.name
        self._by, self._rules = dig(spec, "distinguisherMethod", "type"), spec.get("rules") or ()

    def matches(self, access: Access) -> bool:
        return any(
            any(_is_subject(subject, access.user) for subject in rule["subjects"]) and _covers(rule, access)
            for rule in self._rules
        )

    def flow(self, access: Access) -> str:
        """Requests of one flow compete for the same few queues."""
        who = access.user.name if self._by == "ByUser" else access.namespace if self._by else ""
        return f"{self.name}/{who}"


def _covers(rule: Object, access: Access) -> bool:
    if access.path is None:
        return any(_covers_resource(each, access) for each in rule.get("resourceRules") or ())
    return any(_covers_path(each, access.verb, access.path) for each in rule.get("nonResourceRules") or ())
