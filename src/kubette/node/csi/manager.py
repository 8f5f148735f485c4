"""Has CSI drivers stage and publish volumes, and undo that. It removes only directories that are empty."""

import asyncio
import hashlib
import json
import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kubette.api.ids import CSI_DRIVERS, NODES, SECRETS, VOLUME_ATTACHMENTS
from kubette.api.objects import Key, Object, dig, is_terminating, namespace_of, uid_of
from kubette.api.status import ApiError
from kubette.node.csi.node_info import announce, withdraw
from kubette.node.csi.terms import CONTEXT_PREFIX, Terms
from kubette.node.driver_base import DriverManager
from kubette.node.drivers import CSI_STATE, DriverSite
from kubette.node.plugins import Plugin, PluginRefused, channel_to
from kubette.node.references import ConfigError, NotYet, data_of
from kubette.node.runtime import RuntimeFailure
from kubette.node.volumes.disk import CSI_VOLUMES
from kubette.node.volumes.files import share_opened
from kubette.node.volumes.sources import Csi, Published, request_token
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message
from kubette.rules.storage import attachment_name, name_on_node

log = logging.getLogger(__name__)

_CALL_SECONDS = 120


@contextmanager
def _step(operation: str, volume: str) -> Iterator[None]:
    try:
        yield
    except (ConfigError, RpcError, ApiError, OSError, RuntimeFailure) as error:
        kind = NotYet if isinstance(error, NotYet) else ConfigError
        raise kind(f'{operation} failed for volume "{volume}" : {error}') from None


def _identity(record: Object) -> tuple[str, str]:
    return record["driver"], record["volumeHandle"]


def _remove_if_empty(*directories: Path) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()


class VolumeManager(DriverManager):
    """A record has the name of the pod's volume. Beside its `driver`, `volumeHandle` and `directory`, it says whether
    the volume is `attached`, and whether it may have been `staged` and `published`."""

    state_file, release_failure, delays_end = CSI_STATE, "FailedUnmount", False

    def __init__(self, site: DriverSite) -> None:
        super().__init__(site)
        # After a restart all is asked for again: the calls are idempotent, and the mounts may be gone.
        self._staged: set[tuple[str, str]] = set()
        self._published: dict[tuple[str, str], Published] = {}
        self._reported: list[str] | None = None
        self._node = site.context.informers.informer(NODES, fields=f"metadata.name={site.node_name}").cache
        self._node.observe(self._node_changed)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if old and dig(old, "status", "volumesAttached") != dig(new, "status", "volumesAttached"):
            self.site.hasten()

    async def register(self, plugin: Plugin) -> None:
        if not any(re.match(r"v?1\.\d", version) for version in plugin.versions):
            raise PluginRefused(f"none of the versions {list(plugin.versions)} is CSI 1.x")
        with channel_to("csi", plugin.endpoint) as channel:
            info = await channel.call("NodeGetInfo", {}, _CALL_SECONDS)
        try:
            async with self.turns[NODES]:
                await announce(self.client, self.site.node_name, plugin.name, info)
                self.plugins.append(plugin)
        except ApiError as error:
            raise PluginRefused(f"error updating the Node and CSINode: {error}") from None

    async def deregister(self, plugin: Plugin) -> None:
        if plugin in self.plugins:
            self.plugins.remove(plugin)
        try:
            async with self.turns[NODES]:
                if not self.plugin(plugin.name):
                    await withdraw(self.client, self.site.node_name, plugin.name)
        except ApiError as error:
            log.warning("the CSINode still lists %s: %s", plugin.name, error)

    async def _call(self, driver: str, method: str, request: Message) -> Message:
        if (plugin := self.plugin(driver)) is None:
            raise ConfigError(f"driver name {driver} not found in the list of registered CSI drivers")
        with channel_to("csi", plugin.endpoint) as channel:
            return await channel.call(method, request, _CALL_SECONDS)

    def _target(self, uid: str, record: Object) -> Path:
        return self.site.directory.pods.joinpath(uid, CSI_VOLUMES, record["directory"], "mount")

    def _staging(self, record: Object) -> Path:
        digest = hashlib.sha256(record["volumeHandle"].encode()).hexdigest()
        return self.site.directory.plugins.joinpath("kubernetes.io/csi", record["driver"], digest, "globalmount")

    async def publish(self, pod: Object, name: str, volume: Csi) -> Published:
        """Raises ConfigError."""
        if known := self._published.get((uid_of(pod), name)):
            return known
        with _step("MountVolume.SetUp", Terms(pod, name, volume, None).shown_name):
            terms = Terms(pod, name, volume, await self.client.find(CSI_DRIVERS, Key("", volume.source["driver"])))
            terms.check()
        record = self.records_of(uid_of(pod)).get(name) or self._new_record(terms)
        async with self.turns[_identity(record)]:
            with _step("MountVolume.WaitForAttach", terms.shown_name):
                context = await self._attachment(terms, record) if terms.is_attached else {}
            with _step("MountVolume.MountDevice" if volume.persistent else "MountVolume.SetUp", terms.shown_name):
                offered = (await self._call(record["driver"], "NodeGetCapabilities", {}))["capabilities"]
                abilities = [dig(each, "rpc", "type") for each in offered]
                request = {
                    "volume_id": terms.handle,
                    "publish_context": context,
                    "volume_capability": terms.capability(abilities),
                    "volume_context": volume.source.get("volumeAttributes", {}),
                }
                if volume.persistent and "STAGE_UNSTAGE_VOLUME" in abilities:
                    request["staging_target_path"] = self.site.directory.as_seen(self._staging(record))
                    await self._stage(terms, record, request)
            with _step("MountVolume.SetUp", terms.shown_name):
                target = await self._publish(terms, record, request)
                await self._share(terms, target, abilities)
        self._published[uid_of(pod), name] = published = Published(target, volume.read_only)
        return published

    def _new_record(self, terms: Terms) -> Object:
        taken = any(each["directory"] == terms.shown_name for each in self.records_of(uid_of(terms.pod)).values())
        directory = f"~{terms.name}" if taken else terms.shown_name
        return {"driver": terms.volume.source["driver"], "volumeHandle": terms.handle, "directory": directory}

    def _mark(self, terms: Terms, record: Object, step: str) -> None:
        record[step] = True
        self.note(terms.pod, terms.name, record)

    async def _attachment(self, terms: Terms, record: Object) -> Object:
        """Returns the publish context. The Node shows the volume in use first, so that it is not detached meanwhile."""
        self._mark(terms, record, "attached")
        await self._report_use()
        listed = dig(self._node.get(Key("", self.site.node_name)), "status", "volumesAttached", default=())
        if any(each["name"] == name_on_node(record) for each in listed):
            found = await self.client.get(VOLUME_ATTACHMENTS, Key("", attachment_name(record, self.site.node_name)))
            if found["status"]["attached"] and not is_terminating(found):
                return dict(found["status"].get("attachmentMetadata", {}))
        raise NotYet("the volume is not attached to this node yet")

    async def _report_use(self) -> None:
        async with self.turns[NODES]:
            used = sorted({name_on_node(record) for record in self.records() if record.get("attached")})
            if used != self._reported:
                self._reported, patch = None, {"status": {"volumesInUse": used or None}}
                await self.client.patch(NODES, Key("", self.site.node_name), patch, "status")
                self._reported = used

    async def _stage(self, terms: Terms, record: Object, request: Message) -> None:
        secrets = await self._secrets(terms, "nodeStageSecretRef")
        self._mark(terms, record, "staged")
        if _identity(record) not in self._staged:
            self._staging(record).mkdir(0o750, parents=True, exist_ok=True)
            await self._call(record["driver"], "NodeStageVolume", request | {"secrets": secrets})
            self._staged.add(_identity(record))

    async def _publish(self, terms: Terms, record: Object, request: Message) -> Path:
        target = self._target(uid_of(terms.pod), record)
        request = request | {
            "target_path": self.site.directory.as_seen(target),
            "readonly": terms.volume.read_only,
            "secrets": await self._secrets(terms, "nodePublishSecretRef"),
            "volume_context": request["volume_context"] | terms.pod_context() | await self._tokens(terms),
        }
        self._mark(terms, record, "published")
        # The driver makes the target itself.
        target.parent.mkdir(0o750, parents=True, exist_ok=True)
        await self._call(record["driver"], "NodePublishVolume", request)
        return target

    async def _secrets(self, terms: Terms, field: str) -> dict[str, str]:
        if not (named := terms.volume.source.get(field)):
            return {}
        secret = await self.client.get(SECRETS, Key(named.get("namespace") or namespace_of(terms.pod), named["name"]))
        try:
            return {key: value.decode() for key, value in data_of(SECRETS, secret).items()}
        except UnicodeDecodeError:
            raise ConfigError(
                f'secret "{named["name"]}" has a value that is not UTF-8, which CSI cannot carry'
            ) from None

    async def _tokens(self, terms: Terms) -> dict[str, str]:
        tokens = {
            each["audience"]: await request_token(
                self.client, terms.pod, each["audience"], each.get("expirationSeconds", 3600)
            )
            for each in dig(terms.driver, "spec", "tokenRequests", default=())
        }
        return {f"{CONTEXT_PREFIX}serviceAccount.tokens": json.dumps(tokens)} if tokens else {}

    async def _share(self, terms: Terms, target: Path, abilities: Collection[str]) -> None:
        if (group := terms.owning_group(abilities)) is None or self.site.files is None:
            return
        policy = dig(terms.pod, "spec", "securityContext", "fsGroupChangePolicy", default="Always")
        descriptor = await self.site.files.open_directory(target)

        def share() -> None:
            try:
                share_opened(descriptor, group, always=policy == "Always")
            finally:
                os.close(descriptor)

        await asyncio.to_thread(share)

    async def _undo(self, uid: str, name: str, record: Object) -> None:
        self._published.pop((uid, name), None)
        async with self.turns[_identity(record)]:
            if record.get("published"):
                with _step("UnmountVolume.TearDown", record["directory"]):
                    await self._take_down(record, "NodeUnpublishVolume", "target_path", self._target(uid, record))
                record["published"] = False
            others = (each for each in self.records() if each is not record and each.get("staged"))
            if record.get("staged") and _identity(record) not in map(_identity, others):
                self._staged.discard(_identity(record))
                with _step("UnmountDevice", record["directory"]):
                    await self._take_down(record, "NodeUnstageVolume", "staging_target_path", self._staging(record))
            record["staged"] = False
            if "attached" in record:
                record["attached"] = False
                await self._report_use()
            _remove_if_empty(*self._target(uid, record).parents[1:4])
            self.forget(uid, name)

    async def _take_down(self, record: Object, method: str, field: str, path: Path) -> None:
        request = {"volume_id": record["volumeHandle"], field: self.site.directory.as_seen(path)}
        await self._call(record["driver"], method, request)
        # This fails, and is tried again, if the driver has left anything.
        for directory in (path, path.parent):
            with suppress(FileNotFoundError):
                directory.rmdir()
