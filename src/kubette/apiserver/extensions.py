"""The extension servers that APIServices name, and the way of requests to them."""

from functools import partial
from urllib.parse import quote

from kubette.api.objects import Object
from kubette.api.replies import Forward, Handler, Reply
from kubette.api.request import Request, User
from kubette.api.status import ServiceUnavailable
from kubette.base.pki import Credential, present, renewal_time
from kubette.client.dialing import DialingConnector, unverified_tls
from kubette.client.https import Https
from kubette.client.services import ServiceDialer
from kubette.client.webhooks import trusting
from kubette.registry.guards import Authorization

PROXY_NAME = "front-proxy-client"
USER_HEADER, UID_HEADER, GROUP_HEADER, EXTRA_PREFIX = (
    "X-Remote-User",
    "X-Remote-Uid",
    "X-Remote-Group",
    "X-Remote-Extra-",
)


def identity_headers(user: User) -> list[tuple[str, str]]:
    """An extension server believes these, because they come with the proxy's client certificate."""
    headers = [(USER_HEADER, user.name), *((GROUP_HEADER, group) for group in user.groups)]
    headers += [(EXTRA_PREFIX + quote(key, ""), value) for key, values in user.extra.items() for value in values]
    return headers + [(UID_HEADER, user.uid)] * bool(user.uid)


class Extension:
    def __init__(self, spec: Object, services: ServiceDialer, credential: Credential) -> None:
        """Raises WebhookError for a caBundle that cannot be read."""
        self.spec, service = spec, spec["service"]
        self.path = f"/apis/{spec.get('group', '')}/{spec['version']}"
        self.available = False
        self.resources: list[Object] = []
        """Its APIResource entries, as last seen."""
        self._host = f"{service['name']}.{service['namespace']}.svc:{service['port']}"
        self._connect = partial(services.connect, service["namespace"], service["name"], service["port"])
        self._tls = unverified_tls() if spec.get("insecureSkipTLSVerify") else trusting(spec.get("caBundle", ""))
        self.show(credential)
        connector = DialingConnector(lambda _: self._connect(), self._tls)
        self.transport = Https(f"https://{self._host}", connector, lambda request: identity_headers(request.user))

    def show(self, credential: Credential) -> None:
        present(self._tls, credential)
        self.renewal_time = renewal_time(credential.certificate)

    def forward(self, path: str, user: User) -> Forward:
        return Forward(self._connect, self._host, path, self._tls, identity_headers(user))


class Extensions:
    def __init__(self) -> None:
        self.by_version: dict[tuple[str, str], Extension] = {}

    def serving(self, group: str, version: str) -> Extension | None:
        """Raises ServiceUnavailable if there is one, and it cannot serve."""
        extension = self.by_version.get((group, version))
        if extension and not extension.available:
            raise ServiceUnavailable("the server is currently unable to handle the request")
        return extension

    def before(self, pipeline: Handler, authorization: Authorization) -> Handler:
        """For kubette's own components, whose requests have no HTTP to pass on."""

        async def extended(request: Request) -> Reply:
            await authorization.require(request)
            extension = self.serving(*request.resource[:2])
            return await (extension.transport if extension else pipeline)(request)

        return lambda request: (extended if request.resource[:2] in self.by_version else pipeline)(request)
