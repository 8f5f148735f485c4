"""Keeps APIServices true: registers what is served here, and checks on what is served elsewhere."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from kubette.api.conditions import set_condition
from kubette.api.ids import API_SERVICES, CONFIG_MAPS, ENDPOINT_SLICES, SERVICES, ResourceId
from kubette.api.objects import Key, Object, dig, labels_of, name_of, namespace_of
from kubette.api.replies import Single
from kubette.api.request import Request, User
from kubette.api.status import ApiError
from kubette.apiserver.discovery import GROUP_ORDER
from kubette.apiserver.extensions import (
    EXTRA_PREFIX,
    GROUP_HEADER,
    PROXY_NAME,
    UID_HEADER,
    USER_HEADER,
    Extension,
    Extensions,
)
from kubette.base.clock import Instant, system_time
from kubette.base.pki import Authority
from kubette.client.client import Client
from kubette.client.services import ServiceDialer
from kubette.client.webhooks import WebhookError
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.registry.catalog import Catalog
from kubette.rules.identities import MASTERS

_MANAGED = "kube-aggregator.kubernetes.io/automanaged"
_CHECKER = User("system:kube-aggregator", (MASTERS,))
_CHECK_SECONDS, _RETRY_SECONDS, _PATIENCE_SECONDS = 30, 2, 5
# Left unregistered, so that installing metrics-server can create its APIService.
_YIELDING_GROUP = "metrics.k8s.io"


class _Entry(msgspec.Struct):
    name: str
    kind: str
    verbs: list[str] | None


def _by_service(api_service: Object) -> list[Key]:
    service = api_service["spec"].get("service")
    return [Key(service["namespace"], service["name"])] if service else []


def _key_of(resource: ResourceId) -> Key:
    return Key("", f"{resource.version}.{resource.group}")


async def publish_trust(client: Client, clients: Authority, proxy: Authority) -> None:
    """What an extension server reads to recognise users, and requests that were passed on."""
    lists = {
        "allowed-names": PROXY_NAME,
        "username-headers": USER_HEADER,
        "uid-headers": UID_HEADER,
        "group-headers": GROUP_HEADER,
        "extra-headers-prefix": EXTRA_PREFIX,
    }
    data = {f"requestheader-{name}": f'["{value}"]' for name, value in lists.items()}
    data |= {"client-ca-file": clients.certificate.decode(), "requestheader-client-ca-file": proxy.certificate.decode()}
    key = Key("kube-system", "extension-apiserver-authentication")
    if (stored := await client.find(CONFIG_MAPS, key)) is None:
        await client.create(CONFIG_MAPS, {"metadata": key._asdict(), "data": data})
    elif stored.get("data") != data:
        await client.update(CONFIG_MAPS, stored | {"data": data})


class ApiServices(Reconciler):
    name = "apiservice-controller"
    # Narrow, so that registering the built-in groups goes on beside start-up instead of before it.
    width = 2

    def __init__(
        self, context: Context, catalog: Catalog, extensions: Extensions, services: ServiceDialer, proxy: Authority
    ) -> None:
        super().__init__(context)
        self._catalog, self._extensions, self._services, self._proxy = catalog, extensions.by_version, services, proxy
        self._api_services = self.informers[API_SERVICES]

    def triggers(self) -> Iterable[Trigger]:
        self.tasks.spawn(self._close_at_end(), "connections to extension servers")
        self._catalog.on_change(lambda resource: self.queue.add(_key_of(resource)))
        for resource in self._catalog:
            self.queue.add(_key_of(resource.id))
        users = self._api_services.index(_by_service)

        def behind(name: Callable[[Object], str]) -> Callable[[Object], list[Key]]:
            return lambda obj: users.keys(Key(namespace_of(obj), name(obj)))

        return (
            own(API_SERVICES),
            Trigger(SERVICES, behind(name_of)),
            Trigger(ENDPOINT_SLICES, behind(lambda each: labels_of(each).get("kubernetes.io/service-name", ""))),
        )

    async def _close_at_end(self) -> None:
        try:
            await asyncio.Future()
        finally:
            while self._extensions:
                await self._extensions.popitem()[1].transport.close()

    async def reconcile(self, key: Key) -> Instant | None:
        version, _, group = key.name.partition(".")
        api_service = self._api_services.get(key)
        spec = dig(api_service, "spec", default={})
        if (former := self._extensions.get((group, version))) and former.spec != spec:
            await self._extensions.pop((group, version)).transport.close()
        # The built-in groups stay here, or one APIService could cut the cluster off from itself.
        if api_service and "service" in spec and group not in GROUP_ORDER:
            reason, message = await self._check(spec)
            await self._report(api_service, reason == "Passed", reason, message)
            return self.clock.now() + (_RETRY_SECONDS if reason == "FailedDiscoveryCheck" else _CHECK_SECONDS)
        served = group != _YIELDING_GROUP and any(each.id[:2] == (group, version) for each in self._catalog)
        if api_service is None and served:
            await self.client.create(API_SERVICES, _local(group, version))
        elif api_service and not served and _MANAGED in labels_of(api_service):
            await self.client.delete(API_SERVICES, key)
        elif api_service:
            await self._report(api_service, True, "Local", "Local APIServices are always available")
        return None

    async def _report(self, api_service: Object, available: bool, reason: str, message: str) -> None:
        status = dict(api_service["status"])
        set_condition(status, "Available", available, self.clock.now(), reason, message)
        await self.client.update_status(API_SERVICES, api_service, status)

    async def _check(self, spec: Object) -> tuple[str, str]:
        """The reason and message of its Available condition."""
        served, service = (spec["group"], spec["version"]), spec["service"]
        try:
            if served not in self._extensions:
                self._extensions[served] = Extension(spec, self._services, self._proxy.issue_client(PROXY_NAME))
        except WebhookError as error:
            return "FailedDiscoveryCheck", str(error)
        extension, namespace, name = self._extensions[served], service["namespace"], service["name"]
        if extension.renewal_time < system_time():
            extension.show(self._proxy.issue_client(PROXY_NAME))
        try:
            if Key(namespace, name) not in self.informers[SERVICES]:
                verdict = "ServiceNotFound", f'service/{name} in "{namespace}" is not present'
            elif not await self._services.has_endpoints(namespace, name, service["port"]):
                verdict = "MissingEndpoints", f'endpointslices for service/{name} in "{namespace}" have no addresses'
            else:
                extension.resources = await self._discover(extension, ResourceId(*served, ""))
                verdict = "Passed", "all checks passed"
        except (ApiError, TimeoutError, msgspec.DecodeError) as error:
            verdict = "FailedDiscoveryCheck", f"failing or missing response from {extension.path}: {error}"
        extension.available = verdict[0] == "Passed"
        return verdict

    async def _discover(self, extension: Extension, root: ResourceId) -> list[Object]:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            reply = await extension.transport(Request("get", root, user=_CHECKER))
        if not isinstance(reply, Single):
            raise ApiError("the answer is not JSON")
        resources: list[Object] = reply.document.decode().get("resources") or []
        msgspec.convert(resources, list[_Entry])
        return resources


def _local(group: str, version: str) -> Object:
    built_in = group in GROUP_ORDER
    priority = 18_000 - 100 * GROUP_ORDER.index(group) if built_in else 1000
    return {
        "metadata": {"name": f"{version}.{group}", "labels": {_MANAGED: "onstart" if built_in else "true"}},
        "spec": {"group": group, "version": version, "groupPriorityMinimum": priority, "versionPriority": 15},
    }
