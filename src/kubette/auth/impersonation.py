"""Lets a caller act as someone else, through the Impersonate headers."""

from collections.abc import Mapping
from urllib.parse import unquote

from kubette.api.request import ANONYMOUS, User
from kubette.api.status import ApiError, BadRequest
from kubette.auth.authorization import Authorizer
from kubette.rules.access import Access
from kubette.rules.identities import AUTHENTICATED, UNAUTHENTICATED, account_named, account_user

_PREFIX = "impersonate-"
_GROUP = "authentication.k8s.io"


async def impersonate(caller: User, headers: Mapping[str, str], authorizer: Authorizer) -> User:
    """The user that the headers ask for, if the caller may be each part of it. Without such headers, the caller."""
    if _PREFIX not in " ".join(headers).lower():
        return caller
    asked: dict[str, list[str]] = {}
    for header, value in headers.items():
        if (header := header.lower()).startswith(_PREFIX):
            if not value.isprintable():
                raise BadRequest(f"the header {header} must be printable UTF-8")
            asked.setdefault(header.removeprefix(_PREFIX), []).append(value)
    name, uid, groups = asked.get("user", [""])[0], asked.get("uid", [""])[0], asked.get("group", [])
    extra = {unquote(key.removeprefix("extra-")): values for key, values in asked.items() if key.startswith("extra-")}
    if not name:
        if uid or groups or extra:
            raise ApiError("requested groups, a UID or extra fields without impersonating a user")
        return caller

    async def require(group: str, resource: str, name: str, subresource: str = "", namespace: str = "") -> None:
        await authorizer.require_access(Access(caller, "impersonate", group, resource, subresource, namespace, name))

    if account := account_named(name):
        await require("", "serviceaccounts", account.name, namespace=account.namespace)
    else:
        await require("", "users", name)
    for group in groups:
        await require("", "groups", group)
    for key, values in extra.items():
        for value in values:
            await require(_GROUP, "userextras", value, key)
    if uid:
        await require(_GROUP, "uids", uid)

    if account and not groups:
        groups = list(account_user(account).groups)
    implied = UNAUTHENTICATED if name == ANONYMOUS.name else AUTHENTICATED
    if implied not in groups and UNAUTHENTICATED not in groups:
        groups.append(implied)
    return User(name, tuple(groups), uid, extra)
