"""The question that authorization answers, and the answer."""

from typing import NamedTuple

from kubette.api.ids import NAMESPACES
from kubette.api.objects import Object
from kubette.api.request import Request, User
from kubette.api.selectors import parse_field_selector
from kubette.rules.identities import user_info


def pinned(field_selector: str, path: str) -> str:
    """The one value that a selector allows for a field, or an empty string."""
    try:
        return parse_field_selector(field_selector).pinned().get(path, "")
    except ValueError:
        return ""


class Access(NamedTuple):
    """A user's wish to do something: to a resource, or else to a `path`."""

    user: User
    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str | None = None
    field_selector: str = ""

    @classmethod
    def of(cls, request: Request) -> "Access":
        group, _, plural = request.resource
        # A Namespace counts as being inside itself, so that a RoleBinding can grant access to it.
        namespace = request.namespace or (request.name if request.resource == NAMESPACES else "")
        subresource, selector = request.subresource.partition("/")[0], request.options.text("fieldSelector")
        # To list or watch one name is to ask for that object.
        name = request.name or (pinned(selector, "metadata.name") if request.verb in ("list", "watch") else "")
        return cls(request.user, request.verb, group, plural, subresource, namespace, name, None, selector)

    @property
    def target(self) -> str:
        """The resource as RBAC rules name it."""
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource

    def review(self) -> Object:
        """The SubjectAccessReview that asks this about a resource."""
        names = ("verb", "group", "resource", "subresource", "namespace", "name")
        attributes = {name: getattr(self, name) for name in names}
        return {"metadata": {}, "spec": {**user_info(self.user, "user"), "resourceAttributes": attributes}}


class Decision(NamedTuple):
    allowed: bool
    reason: str = ""
