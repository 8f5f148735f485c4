"""The names of users and groups that mean something to the cluster."""

from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import Key, Object, put
from kubette.api.request import User

AUTHENTICATED = "system:authenticated"
UNAUTHENTICATED = "system:unauthenticated"
MASTERS = "system:masters"
NODE_GROUP = "system:nodes"
NODE_PREFIX = "system:node:"
_ACCOUNT_PREFIX = "system:serviceaccount:"


def account_name(account: Key) -> str:
    return f"{_ACCOUNT_PREFIX}{account.namespace}:{account.name}"


def account_user(account: Key) -> User:
    return User(account_name(account), ("system:serviceaccounts", f"system:serviceaccounts:{account.namespace}"))


def account_named(user_name: str) -> Key | None:
    """The ServiceAccount that has this user name, if it is one's."""
    namespace, _, name = user_name.removeprefix(_ACCOUNT_PREFIX).partition(":")
    if not user_name.startswith(_ACCOUNT_PREFIX) or dns_label(namespace) or dns_subdomain(name):
        return None
    return Key(namespace, name)


def node_user(node: str) -> User:
    return User(f"{NODE_PREFIX}{node}", (NODE_GROUP,))


def node_of(user: User) -> str | None:
    """The node that a user is, if it is one."""
    return user.name[len(NODE_PREFIX) :] if user.name.startswith(NODE_PREFIX) and NODE_GROUP in user.groups else None


def user_info(user: User, name_field: str = "username") -> Object:
    """A user in the wire shape."""
    info: Object = {}
    for name, value in ((name_field, user.name), ("uid", user.uid), ("groups", list(user.groups))):
        put(info, name, value)
    put(info, "extra", dict(user.extra))
    return info


def user_from(info: Object, name_field: str = "username") -> User:
    return User(info.get(name_field, ""), tuple(info.get("groups", ())), info.get("uid", ""), info.get("extra", {}))
