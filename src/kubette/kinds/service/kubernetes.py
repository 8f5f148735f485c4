"""The `kubernetes` Service, through which pods find the API, and the default ServiceCIDR."""

from collections.abc import Iterable
from ipaddress import ip_network

from kubette.api.conditions import set_condition
from kubette.api.ids import ENDPOINT_SLICES, ENDPOINTS, SERVICE_CIDRS, SERVICES, ResourceId
from kubette.api.objects import Key, Object, is_terminating
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger
from kubette.kinds.dependencies import Dependencies

KUBERNETES = Key("default", "kubernetes")
_DEFAULT_CIDR = Key("", KUBERNETES.name)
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
        await self._keep_service(await self._keep_default_cidr())
        port = [_PORT | {"port": self._port}]
        await self._ensure(ENDPOINTS, {"endpointslice.kubernetes.io/skip-mirror": "true"})
        await self._set(ENDPOINTS, subsets=[{"addresses": [{"ip": self._host}], "ports": port}])
        family = f"IPv{ip_network(self._host).version}"
        await self._ensure(ENDPOINT_SLICES, {"kubernetes.io/service-name": key.name}, addressType=family)
        await self._set(
            ENDPOINT_SLICES,
            addressType=family,
            endpoints=[{"addresses": [self._host], "conditions": {"ready": True}}],
            ports=port,
        )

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

    async def _keep_service(self, cidr: Object) -> None:
        ports = [_PORT | {"port": 443, "targetPort": self._port}]
        spec = {"clusterIP": str(ip_network(cidr["spec"]["cidrs"][0])[1]), "ports": ports}
        await self._ensure(SERVICES, {"component": "apiserver", "provider": "kubernetes"}, spec=spec)

        def aim_here(service: Object) -> None:
            for port in service["spec"].get("ports", ()):
                if port.get("name") == _PORT["name"]:
                    port["targetPort"] = self._port

        await self._storage.modify(self._catalog[SERVICES], KUBERNETES, aim_here)

    async def _ensure(self, resource: ResourceId, labels: Object, **content: object) -> None:
        if not await self.client.find(resource, KUBERNETES):
            await self.client.create(resource, {"metadata": {**KUBERNETES._asdict(), "labels": labels}, **content})

    async def _set(self, resource: ResourceId, **content: object) -> None:
        """Past validation, which lets no user name a loopback address, and past webhooks, which may not run yet."""
        await self._storage.modify(self._catalog[resource], KUBERNETES, lambda obj: obj.update(content))
