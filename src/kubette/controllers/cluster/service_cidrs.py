"""Keeps a ServiceCIDR for as long as a Service's address depends on it."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from kubette.api.conditions import set_condition
from kubette.api.ids import IP_ADDRESSES, SERVICE_CIDRS
from kubette.api.objects import Key, Object, finalizers_of, is_terminating, key_of, labels_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own

_FINALIZER = "networking.k8s.io/service-cidr-finalizer"
_IN_USE = "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new ServiceCIDR"
# Time for every API server to see the deletion, and to stop allocating from the range.
_GRACE_SECONDS = 10
_ALLOCATOR = "ipallocator.k8s.io"
_REST_PER_ADDRESS = 100e-6


def _networks(cidrs: Iterable[Object]) -> list[IPv4Network | IPv6Network]:
    return [ip_network(text) for cidr in cidrs for text in cidr["spec"]["cidrs"]]


def _by_state(cidr: Object) -> tuple[bool]:
    return (is_terminating(cidr),)


def _by_manager(address: Object) -> tuple[str]:
    return (labels_of(address).get("ipaddress.kubernetes.io/managed-by", ""),)


class ServiceCidrController(Reconciler):
    name = "service-cidr-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cidrs = self.informers[SERVICE_CIDRS]
        self._terminating, self._addresses = (
            self._cidrs.index(_by_state),
            self.informers[IP_ADDRESSES].index(_by_manager),
        )

    def triggers(self) -> Iterable[Trigger]:
        waiting = (
            Trigger(resource, lambda _: self._terminating.keys(True)) for resource in (SERVICE_CIDRS, IP_ADDRESSES)
        )
        return own(SERVICE_CIDRS), *waiting

    async def reconcile(self, key: Key) -> Instant | None:
        if (cidr := self._cidrs.get(key)) is None:
            return None
        finalizers = finalizers_of(cidr)
        if not is_terminating(cidr):
            if _FINALIZER not in finalizers:
                cidr = await self._set_finalizers(cidr, [*finalizers, _FINALIZER])
            await self._report(cidr, True, "", "Kubernetes Service CIDR is ready")
        elif self._is_needed(cidr):
            await self._report(cidr, False, "Terminating", _IN_USE)
        elif (due := parse_time(cidr["metadata"]["deletionTimestamp"]) + _GRACE_SECONDS) > self.clock.now():
            return due
        elif _FINALIZER in finalizers:
            await self._set_finalizers(cidr, [name for name in finalizers if name != _FINALIZER])
        return None

    def _is_needed(self, cidr: Object) -> bool:
        self.queue.rest(key_of(cidr), _REST_PER_ADDRESS * self._addresses.count(_ALLOCATOR))
        leaving, staying = _networks([cidr]), _networks(self._terminating.objects(False))
        addresses = (ip_address(key.name) for key in self._addresses.keys(_ALLOCATOR))
        return any(any(ip in net for net in leaving) and not any(ip in net for net in staying) for ip in addresses)

    async def _set_finalizers(self, cidr: Object, finalizers: list[str]) -> Object:
        return await self.client.update(
            SERVICE_CIDRS, cidr | {"metadata": cidr["metadata"] | {"finalizers": finalizers}}
        )

    async def _report(self, cidr: Object, ready: bool, reason: str, message: str) -> None:
        status = dict(cidr["status"])
        set_condition(status, "Ready", ready, self.clock.now(), message=message)
        # This kind's conditions always spell out their reason.
        status["conditions"] = [
            each | {"reason": reason} if each["type"] == "Ready" else each for each in status["conditions"]
        ]
        await self.client.update_status(SERVICE_CIDRS, cidr, status)
