"""Who may ask a node for what. As upstream's kubelet does, it asks the API server."""

from kubette.api.ids import NODES, TOKEN_REVIEWS
from kubette.api.request import User
from kubette.api.status import Forbidden, Unauthorized
from kubette.apiserver import web
from kubette.auth.authentication import bearer_token, holder_of
from kubette.base.clock import system_time
from kubette.client.client import Client
from kubette.cluster.remote.wire import STREAM_PATH
from kubette.control.permissions import is_allowed
from kubette.rules.access import Access
from kubette.rules.identities import user_from

_SUBRESOURCES = {
    "stats": ("stats",),
    "metrics": ("metrics",),
    "logs": ("log",),
    **{name: (name, "proxy") for name in ("pods", "healthz", "configz")},
}


async def _caller(client: Client, http: web.BaseRequest) -> User:
    tls = http.get_extra_info("ssl_object")
    if certificate := tls and tls.getpeercert(binary_form=True):
        user, valid_until = holder_of(certificate)
        if valid_until.timestamp() >= system_time():
            return user
    if token := bearer_token(http.headers):
        verdict = (await client.create(TOKEN_REVIEWS, {"metadata": {}, "spec": {"token": token}}))["status"]
        if verdict.get("authenticated"):
            return user_from(verdict["user"])
    raise Unauthorized("Unauthorized")


async def require_access(client: Client, node: str, http: web.BaseRequest) -> None:
    user = await _caller(client, http)
    # A WebSocket opens with a GET, but whoever may only read must not run commands.
    verb = "create" if http.path == STREAM_PATH else "get"
    subresources = _SUBRESOURCES.get(http.path.strip("/").partition("/")[0], ("proxy",))
    for subresource in subresources:
        if await is_allowed(client, Access(user, verb, "", NODES.plural, subresource, name=node)):
            return
    wanted = f"verb={verb}, resource=nodes, subresource(s)=[{' '.join(subresources)}]"
    raise Forbidden(f"Forbidden (user={user.name}, {wanted})")
