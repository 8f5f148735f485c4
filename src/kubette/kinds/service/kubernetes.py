"""The `kubernetes` Service, through which pods find the API, and the default ServiceCIDR."""

from collections.abc import Iterable
from ipaddress import ip_network

from kubette.api.conditions import set_condition
from kubette.api.ids import ENDPOINT_SLICES, ENDPOINTS, SERVICE_CIDRS, SERVICES, ResourceId
from kubette.api.objects import Key, Object, is_terminating, key_of
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.service.servers import live_servers

KUBERNETES = Key("default", "kubernetes")
_DEFAULT_CIDR = Key("", KUBERNETES.name)
_FURTHER = "kubette.dev/further-api-servers"
_PORT = {"name": "https", "protocol": "TCP"}


class KubernetesService(Reconciler):
    name = "kubernetes-service-controller"

    def __init__(self, dependencies: Dependencies, host: str, port: int) -> None:
        super().__init__(dependencies.context)
        self._storage, self._catalog = dependencies.storage, dependencies.catalog
        self._cidrs, self._host, self._port = dependencies.service_cidrs, host, port

    def triggers(self) -> Iterable[Trigger]:
        by_name = f"metadata.name={KUBERNETES.name}"
        yield Trigger(SERVICE_CIDRS, lambda _: (KUBERNETES,), fields=by_name)
        for resource in (SERVICES, ENDPOINTS, ENDPOINT_SLICES):
            yield Trigger(resource, lambda _: (KUBERNETES,), fields=f"{by_name},metadata.namespace=default")

    async def reconcile(self, key: Key) -> None:
        """Every server works out the same from the store, so they do not undo each other's writes."""
        cidr = await self._keep_default_cidr()
        servers = await live_servers(self._storage.store) or [(self._host, self._port)]
        ports = sorted({port for _, port in servers})
        await self._keep_service(cidr, ports[0])
        await self._ensure(ENDPOINTS, {"endpointslice.kubernetes.io/skip-mirror": "true"})
        subsets = [
            {"addresses": [{"ip": host} for host, own in servers if own == port], "ports": [_PORT | {"port": port}]}
            for port in ports
        ]
        await self._set(ENDPOINTS, subsets=subsets)
        await self._keep_slices(servers)

    async def _keep_slices(self, servers: list[tuple[str, int]]) -> None:
        """A slice has one port and one IP family. Servers that differ from the first get further slices."""
        groups: dict[tuple[str, int], list[Object]] = {}
        for host, port in servers:
            endpoint = {"addresses": [host], "conditions": {"ready": True}}
            groups.setdefault((f"IPv{ip_network(host).version}", port), []).append(endpoint)
        wanted: set[Key] = set()
        for (family, port), endpoints in sorted(groups.items()):
            key = KUBERNETES._replace(name=f"kubernetes-{family.lower()}-{port}") if wanted else KUBERNETES
            labels = {"kubernetes.io/service-name": KUBERNETES.name} | ({_FURTHER: "true"} if wanted else {})
            ports = [_PORT | {"port": port}]
            await self._ensure(ENDPOINT_SLICES, labels, key, addressType=family, ports=ports)
            await self._set(ENDPOINT_SLICES, key, addressType=family, endpoints=endpoints, ports=ports)
            wanted.add(key)
        for further in await self.client.list(ENDPOINT_SLICES, KUBERNETES.namespace, _FURTHER):
            if key_of(further) not in wanted:
                await self.client.delete(ENDPOINT_SLICES, key_of(further))

    async def _keep_default_cidr(self) -> Object:
        """Its ranges cannot change, but a cluster that restarts as dual-stack adds the second."""
        wanted = [str(cidr) for cidr in self._cidrs]
        cidr = await self.client.find(SERVICE_CIDRS, _DEFAULT_CIDR)
        if cidr is None:
            cidr = await self.client.create(
                SERVICE_CIDRS, {"metadata": {"name": KUBERNETES.name}, "spec": {"cidrs": wanted}}
            )
        elif cidr["spec"]["cidrs"] == wanted[:1] != wanted:
            cidr = await self.client.update(SERVICE_CIDRS, cidr | {"spec": {"cidrs": wanted}})
        if not cidr["status"] and not is_terminating(cidr):
            status: Object = {}
            set_condition(status, "Ready", True, self.clock.now(), message="Kubernetes default Service CIDR is ready")
            await self.client.update_status(SERVICE_CIDRS, cidr, status)
        return cidr

    async def _keep_service(self, cidr: Object, target: int) -> None:
        ports = [_PORT | {"port": 443, "targetPort": target}]
        spec = {"clusterIP": str(ip_network(cidr["spec"]["cidrs"][0])[1]), "ports": ports}
        await self._ensure(SERVICES, {"component": "apiserver", "provider": "kubernetes"}, spec=spec)

        def aim_here(service: Object) -> None:
            for port in service["spec"].get("ports", ()):
                if port.get("name") == _PORT["name"]:
                    port["targetPort"] = target

        await self._storage.modify(self._catalog[SERVICES], KUBERNETES, aim_here)

    async def _ensure(self, resource: ResourceId, labels: Object, key: Key = KUBERNETES, **content: object) -> None:
        if not await self.client.find(resource, key):
            await self.client.create(resource, {"metadata": {**key._asdict(), "labels": labels}, **content})

    async def _set(self, resource: ResourceId, key: Key = KUBERNETES, **content: object) -> None:
        """Past validation, which lets no user name a loopback address, and past webhooks, which may not run yet."""
        await self._storage.modify(self._catalog[resource], key, lambda obj: obj.update(content))
