"""The question that authorization answers."""

from typing import NamedTuple

from kubette.api.request import Request, User


class Access(NamedTuple):
    """A user's wish to do something: to a resource, or else to a `path`."""

    user: User
    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str = ""

    @classmethod
    def of(cls, request: Request) -> "Access":
        group, _, plural = request.resource
        return cls(request.user, request.verb, group, plural, request.subresource, request.namespace, request.name)
