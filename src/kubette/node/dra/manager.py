"""Has drivers prepare the devices of a pod's ResourceClaims, and undo that after the last pod."""

import logging
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from kubette.api.ids import RESOURCE_CLAIMS, RESOURCE_SLICES
from kubette.api.objects import Key, Object, dig, key_of, name_of, uid_of
from kubette.api.request import Options, Request
from kubette.api.status import ApiError
from kubette.node.driver_base import DriverManager
from kubette.node.drivers import DRA_STATE, DriverSite
from kubette.node.plugins import Plugin, PluginRefused
from kubette.node.references import ConfigError
from kubette.rpc.channel import Channel, unix
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message, api
from kubette.rules.device_claims import NoClaim, allocation_of, claim_key, is_reserved_for, may_use

log = logging.getLogger(__name__)

# Their messages are the same.
_SERVICES = ("v1.DRAPlugin", "v1beta1.DRAPlugin")
_CALL_SECONDS, _ABSENCE_SECONDS = 45, 30


class _Prepared(NamedTuple):
    key: Key
    devices: list[tuple[str, Message]]
    """Each with its driver."""


class ClaimManager(DriverManager):
    """A record is named by the uid of its claim, and has the `claim` as drivers know it, and those `drivers`."""

    state_file, release_failure, delays_end = DRA_STATE, "FailedUnprepareDynamicResources", True

    def __init__(self, site: DriverSite) -> None:
        super().__init__(site)
        self._prepared: dict[str, _Prepared] = {}
        """By the claim's uid. After a restart all are prepared again, since the machine may have lost them."""
        self._entries: dict[str, dict[str, _Prepared]] = {}
        """By the pod's uid, and then by the name that the pod gives the claim."""
        self._departures: dict[str, Plugin] = {}

    async def register(self, plugin: Plugin) -> None:
        if not set(_SERVICES) & set(plugin.versions):
            raise PluginRefused(f"none of the services {list(plugin.versions)} is one of {list(_SERVICES)}")
        self.plugins.append(plugin)

    async def deregister(self, plugin: Plugin) -> None:
        self.plugins.remove(plugin)
        self._departures[plugin.name] = plugin
        self.site.context.tasks.spawn(self._withdraw(plugin), f"withdrawing the devices of {plugin.name}")

    async def _withdraw(self, plugin: Plugin) -> None:
        """No more pods must come for the devices of a driver that stays away."""
        options = Options.of(fieldSelector=f"spec.nodeName={self.site.node_name},spec.driver={plugin.name}")
        while True:
            await self.site.context.clock.sleep(_ABSENCE_SECONDS)
            if self.plugin(plugin.name) or self._departures[plugin.name] is not plugin:
                return
            try:
                await self.client.send(Request("deletecollection", RESOURCE_SLICES, options=options, body={}))
                return
            except ApiError as error:
                log.info("the ResourceSlices of %s are not deleted: %s", plugin.name, error)

    async def prepare(self, pod: Object) -> None:
        """Raises ConfigError."""
        if uid_of(pod) in self._entries:
            return
        try:
            # Nothing is prepared for a pod that may not use one of its claims.
            claims = {entry["name"]: await self._claim(pod, entry) for entry in pod["spec"]["resourceClaims"]}
            prepared = {name: await self._prepare(pod, claim) for name, claim in claims.items() if claim}
        except (NoClaim, ApiError, OSError) as error:
            raise ConfigError(str(error)) from None
        if prepared:
            self._entries[uid_of(pod)] = prepared

    async def _claim(self, pod: Object, entry: Object) -> Object | None:
        if (key := claim_key(pod, entry)) is None:
            return None
        claim = await self.client.get(RESOURCE_CLAIMS, key)
        if not (may_use(pod, entry, claim) and is_reserved_for(claim, pod)):
            who = f"pod {name_of(pod)} ({uid_of(pod)})"
            raise NoClaim(f"{who} is not allowed to use ResourceClaim {key.name} ({uid_of(claim)})")
        return claim

    async def _prepare(self, pod: Object, claim: Object) -> _Prepared:
        uid, results = uid_of(claim), dig(allocation_of(claim), "devices", "results", default=())
        drivers, named = sorted({each["driver"] for each in results}), {**key_of(claim)._asdict(), "uid": uid}
        async with self.turns[uid]:
            if uid not in self._prepared:
                # So that a pod whose driver never came can go without it.
                for driver in drivers:
                    self._registered(driver)
            self.note(pod, uid, {"claim": named, "drivers": drivers})
            if uid not in self._prepared:
                replies = {driver: await self._call(driver, "NodePrepareResources", named) for driver in drivers}
                devices = [(driver, device) for driver, reply in replies.items() for device in reply["devices"]]
                self._prepared[uid] = _Prepared(key_of(claim), devices)
            return self._prepared[uid]

    async def _undo(self, uid: str, name: str, record: Object) -> None:
        self._entries.pop(uid, None)
        async with self.turns[name]:
            if sum(other["claim"]["uid"] == name for other in self.records()) == 1:
                self._prepared.pop(name, None)
                for driver in record["drivers"]:
                    await self._call(driver, "NodeUnprepareResources", record["claim"])
            self.forget(uid, name)

    def _registered(self, driver: str) -> Plugin:
        if (plugin := self.plugin(driver)) is None:
            raise ConfigError(f"DRA driver {driver} is not registered")
        return plugin

    async def _call(self, driver: str, method: str, claim: Message) -> Message:
        plugin, table = self._registered(driver), copy(api("dra"))
        service = next(each for each in _SERVICES if each in plugin.versions)
        wanted = table.methods[method]
        table.methods = {method: wanted._replace(service=wanted.service.replace(_SERVICES[0], service))}
        try:
            with Channel(table, unix(plugin.endpoint)) as channel:
                replies = (await channel.call(method, {"claims": [claim]}, _CALL_SECONDS))["claims"]
        except RpcError as error:
            raise ConfigError(f"{method}: {error}") from None
        reply: Message = replies.get(claim["uid"]) or {"error": "the driver has skipped it"}
        if reply["error"]:
            raise ConfigError(f"{method} failed for ResourceClaim {claim['name']}: {reply['error']}")
        return reply

    def _shares(self, pod: Object, container: Object) -> Iterator[_Prepared]:
        """What the container names of each claim. A device that names no request is for all."""
        entries = self._entries.get(uid_of(pod), {})
        for use in dig(container, "resources", "claims", default=()):
            if prepared := entries.get(use["name"]):
                yield prepared._replace(
                    devices=[each for each in prepared.devices if _serves(each[1], use.get("request"))]
                )

    def cdi_devices(self, pod: Object, container: Object) -> list[str]:
        devices = (device for share in self._shares(pod, container) for _, device in share.devices)
        return list(dict.fromkeys(name for device in devices for name in device["cdi_device_ids"]))

    def resources_of(self, pod: Object, container: Object) -> list[Message]:
        def described(driver: str, device: Message) -> Message:
            names = {"driver_name": driver, "pool_name": device["pool_name"], "device_name": device["device_name"]}
            return names | {"cdi_devices": [{"name": name} for name in device["cdi_device_ids"]]}

        return [
            {
                "claim_name": key.name,
                "claim_namespace": key.namespace,
                "claim_resources": [described(*each) for each in devices],
            }
            for key, devices in self._shares(pod, container)
        ]


def _serves(device: Message, request: str | None) -> bool:
    names = [name.partition("/")[0] for name in device["request_names"]]
    return not request or not names or request in names
