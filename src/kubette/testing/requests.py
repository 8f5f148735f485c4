"""What outside clients asked, and the smallest role that allows it."""

from collections import defaultdict
from dataclasses import dataclass

from kubette.api.objects import Object

_RBAC = "rbac.authorization.k8s.io/v1"


@dataclass
class Asked:
    verb: str
    group: str
    resource: str
    """As a role names it: `pods`, or `pods/log`."""
    namespace: str
    name: str
    user: str
    agent: str
    status: int = 0
    """The HTTP status, or 0 until there is one."""

    def __str__(self) -> str:
        subject = "/".join(filter(None, (self.namespace, self.name)))
        return f"{self.status or '...'} {self.verb} {self.resource} {subject}".rstrip() + f" by {self.user}"


class Requests(list[Asked]):
    """Requests for resources, oldest first. Discovery is open to all, and is left out."""

    def where(self, **fields: object) -> "Requests":
        """Those whose fields have these values, as in `where(verb="create", status=403)`."""
        if unknown := fields.keys() - Asked.__annotations__.keys():
            raise TypeError(f"a request has no {', '.join(sorted(unknown))}. It has {', '.join(Asked.__annotations__)}")
        return Requests(each for each in self if all(getattr(each, name) == value for name, value in fields.items()))

    def role(self, name: str) -> Object:
        """A Role if all were in one namespace, and else a ClusterRole. It names no single objects."""
        verbs: dict[tuple[str, str], set[str]] = defaultdict(set)
        for each in self:
            verbs[each.group, each.resource].add(each.verb)
            # To apply or update an object into being takes the right to create it, too.
            if each.status == 201 and "/" not in each.resource:
                verbs[each.group, each.resource].add("create")
        resources: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (group, resource), needed in sorted(verbs.items()):
            resources[group, tuple(sorted(needed))].append(resource)
        rules = [
            {"apiGroups": [group], "resources": names, "verbs": list(needed)}
            for (group, needed), names in resources.items()
        ]
        namespaces = {each.namespace for each in self}
        scope = {"namespace": min(namespaces)} if len(namespaces) == 1 and all(namespaces) else {}
        kind = "Role" if scope else "ClusterRole"
        return {"apiVersion": _RBAC, "kind": kind, "metadata": {"name": name, **scope}, "rules": rules}
