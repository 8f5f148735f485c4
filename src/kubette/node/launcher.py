"""Gets a pod what it needs to run: volumes, a sandbox, images, and each container in turn."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from kubette.api.ids import RUNTIME_CLASSES, SECRETS, SERVICES, ResourceId
from kubette.api.objects import Key, Object, dig, uid_of
from kubette.api.status import ApiError
from kubette.base.clock import Instant
from kubette.node.configs import (
    container_config,
    dns_config,
    next_attempt,
    sandbox_config,
    wants_cluster_dns,
)
from kubette.node.downward import Placement
from kubette.node.environment import environment
from kubette.node.host import Images
from kubette.node.images.credentials import credentials_for
from kubette.node.lifecycle import NEVER, Slot, containers_of
from kubette.node.parts import Parts
from kubette.node.references import ConfigError, NotYet, data_of
from kubette.node.resolver import read_resolv_conf
from kubette.node.runtime import (
    ContainerConfig,
    DnsConfig,
    ImageStatus,
    InvalidImageName,
    InvalidMount,
    Machine,
    RuntimeFailure,
    SandboxStatus,
)
from kubette.node.security import NodeTraits, require_non_root, security_context
from kubette.node.volumes.sources import Csi, Scratch, Sources, Volume, mount_failure
from kubette.node.windows import pods as windows

_T = TypeVar("_T")


class NotLaunched(Exception):
    """Its arguments are the reason and the message that the pod shows."""


class Awaited(NotLaunched):
    """Nothing has gone wrong so far."""


class _Written(NamedTuple):
    volumes: dict[str, Volume]
    metadata: object


_NOTHING_WRITTEN = _Written({}, None)


async def _or_as_before(known: dict[str, _T], container: str, reading: Awaitable[_T]) -> _T:
    """So that a container restarts even while the API server is out of reach."""
    try:
        known[container] = await reading
    except ApiError:
        if container not in known:
            raise
    return known[container]


class Launcher:
    """Of one pod. Its methods raise NotLaunched."""

    def __init__(self, parts: Parts, namespace: str, changed: Callable[[], None]) -> None:
        """`changed` is called when an object that the pod needs has changed."""
        self._parts, self._namespace, self._changed = parts, namespace, changed
        self._sources: Sources | None = None
        self._written: _Written | None = None
        self._environments: dict[str, Mapping[str, str]] = {}
        self._pull_secrets: dict[str, list[bytes]] = {}
        self._stale, self._has_news = True, False
        self._following = parts.host.disk is not None

    @property
    def stale_at(self) -> Instant:
        """When the volumes need another look even if nothing changes."""
        return self._sources.stale_at if self._sources and self._written else NEVER

    @property
    def has_volumes(self) -> bool:
        return self._written is not None

    def take_news(self) -> bool:
        """Whether an object that the pod needs has changed since this was last asked."""
        had, self._has_news = self._has_news, False
        return had

    async def mount(self, placement: Placement) -> None:
        """Set the volumes up, or bring them up to date."""
        pod, disk = placement.pod, self._parts.host.disk
        if self._written and not disk:
            return
        # The containers are there for their resources, which a resize changes some time after the generation.
        metadata = [*(dig(pod, "metadata", field) for field in ("labels", "annotations")), list(containers_of(pod))]
        fresh = self._written and not self._stale and self._written.metadata == metadata
        if fresh and self._parts.clock.now() < self.stale_at:
            return
        try:
            self._stale, self._sources = False, self._sources or Sources(self._parts, self._find)
            volumes = await self._sources.volumes(placement)
            for name, volume in volumes.items():
                if isinstance(volume, Csi) and self._parts.drivers:
                    volumes[name] = await self._parts.drivers.csi.publish(pod, name, volume)
            if disk:
                group = dig(pod, "spec", "securityContext", "fsGroup")
                places = await asyncio.to_thread(disk.set_up, uid_of(pod), volumes, group, first=not self._written)
                await self._mount_memory(volumes, places, group)
        except ConfigError as error:
            self._stale = self._following = True
            raise (Awaited if isinstance(error, NotYet) else NotLaunched)("FailedMount", str(error)) from None
        if disk:
            self._written = _Written(volumes, metadata)
        else:
            self._written, self._sources = _NOTHING_WRITTEN, None

    async def _mount_memory(self, volumes: dict[str, Volume], places: dict[str, Path], group: int | None) -> None:
        files, before = self._parts.host.runtime.files, self._written.volumes if self._written else {}
        for name, volume in volumes.items():
            if files and isinstance(volume, Scratch) and volume.in_memory and volume != before.get(name):
                mount = files.mount_huge_pages if volume.page_size else files.mount_memory
                try:
                    await mount(places[name], volume.page_size or volume.size, group)
                except RuntimeFailure as error:
                    raise mount_failure(name, error) from None

    async def prepare_devices(self, pod: Object) -> None:
        try:
            if "resourceClaims" in pod["spec"] and self._parts.host.disk:
                if self._parts.drivers is None:
                    raise ConfigError("this node does not support resource claims")
                await self._parts.drivers.dra.prepare(pod)
        except ConfigError as error:
            raise NotLaunched(
                "FailedPrepareDynamicResources", f"Failed to prepare dynamic resources: {error}"
            ) from None

    async def release(self, uid: str) -> None:
        self._parts.references.release(self._on_change)
        self._sources = None
        if disk := self._parts.host.disk:
            await asyncio.to_thread(disk.tear_down, uid)

    async def run_sandbox(self, pod: Object, attempt: int) -> SandboxStatus:
        host = self._parts.host
        try:
            dns = await self._dns(pod)
            config = sandbox_config(pod, attempt, dns, self._parts.config.cluster_domain)._replace(
                runtime_handler=await self._handler(pod), pids_limit=max(self._parts.config.pod_pids_limit, 0)
            )
            resources = self._parts.placer.unthrottled(config.uid, None, config.resources)
            common = self._parts.commons.shared(config._replace(name="", uid="", hostname="", resources=resources))
            return await host.runtime.run_sandbox(
                common._replace(name=config.name, uid=config.uid, hostname=config.hostname)
            )
        except (ApiError, ConfigError, RuntimeFailure) as error:
            raise NotLaunched("FailedCreatePodSandBox", f"Failed to create pod sandbox: {error}") from None

    async def _handler(self, pod: Object) -> str:
        name = pod["spec"].get("runtimeClassName")
        return str((await self._parts.client.get(RUNTIME_CLASSES, Key("", name)))["handler"]) if name else ""

    def _traits(self, machine: Machine) -> NodeTraits:
        recursive = machine.handlers.get("", {}).get("recursiveReadOnlyMounts", False)
        directory = disk.directory if (disk := self._parts.host.disk) else NodeTraits().directory
        return NodeTraits(machine.memory_bytes, self._parts.config.seccomp_default, directory, recursive)

    async def _dns(self, pod: Object) -> DnsConfig:
        config, network = self._parts.spec.config, self._parts.spec.network
        if not self._parts.host.disk:
            return DnsConfig()
        servers = config.cluster_dns or (await network.name_servers() if network else ())
        if wants_cluster_dns(pod) and not servers:
            message = 'This node has no cluster DNS, so the pod falls back to the "Default" DNS policy.'
            self._parts.events.warning(pod, "MissingClusterDNS", message)
        try:
            return dns_config(pod, servers, read_resolv_conf(config.resolv_conf), config.cluster_domain)
        except OSError as error:
            raise ConfigError(str(error)) from None

    async def _cover(self, placement: Placement) -> None:
        if (network := self._parts.spec.network) and not placement.pod["spec"].get("hostNetwork"):
            try:
                await network.cover(placement.pod, placement.ips)
            except OSError as error:
                raise RuntimeFailure(f"cannot enforce network policies: {str(error) or 'timed out'}") from None

    async def start(
        self, placement: Placement, slot: Slot, sandbox_id: str, failures: int, pid_target: str
    ) -> str | None:
        """Returns the container's id, or None if it was made but did not start, which counts as a run."""
        pod, events, runtime = placement.pod, self._parts.events, self._parts.host.runtime
        if lacking := self._parts.host.unsupported(pod, slot.spec):
            raise NotLaunched("CreateContainerConfigError", f"this node does not support {'; '.join(lacking)}")
        image = await self._image(pod, slot, self._parts.host.images_for(pod, slot.spec, failures))
        machine = await runtime.machine()
        on_windows = machine.operating_system == "windows"
        try:
            (windows.check_container if on_windows else require_non_root)(pod, slot.spec, image)
            await self._cover(placement)
            config = await self._config(placement, slot, pid_target, self._traits(machine))
            container_id = await runtime.create_container(sandbox_id, config)
        except (ConfigError, ApiError, InvalidMount) as error:
            self._following = True
            raise NotLaunched("CreateContainerConfigError", str(error)) from None
        except RuntimeFailure as error:
            raise NotLaunched("CreateContainerError", str(error)) from None
        limited = [name for name in ("cpu", "memory") if dig(slot.spec, "resources", "limits", name)]
        if limited and not machine.enforces_limits:
            message = f"The container runs without its {' and '.join(limited)} limit: see `kubette doctor` on its node."
            events.warning(pod, "LimitsNotEnforced", message, slot.field_path)
        if on_windows and (ignored := windows.linux_settings(pod, slot.spec)):
            message = f"This node runs Windows, so these have no effect: {', '.join(ignored)}"
            events.warning(pod, "LinuxSettingsIgnored", message, slot.field_path)
        elif self._parts.host.disk and security_context(pod, slot.spec).get("seLinuxOptions"):
            message = "This node does not label containers, so seLinuxOptions are not enforced"
            events.warning(pod, "SELinuxNotEnforced", message, slot.field_path)
        events.normal(pod, "Created", f"Created container: {slot.name}", slot.field_path)
        try:
            await runtime.start_container(container_id)
        except RuntimeFailure as error:
            events.warning(pod, "Failed", f"Error: {error}", slot.field_path)
            return None
        events.normal(pod, "Started", f"Started container {slot.name}", slot.field_path)
        return container_id

    async def _config(self, placement: Placement, slot: Slot, pid_target: str, node: NodeTraits) -> ContainerConfig:
        pod, disk = placement.pod, self._parts.host.disk
        env = await _or_as_before(self._environments, slot.name, self._environment(placement, slot))
        assert self._written is not None
        mounts = disk.mounts(uid_of(pod), slot.spec, next_attempt(slot), self._written.volumes, env) if disk else []
        config = container_config(pod, slot, env, mounts, pid_target=pid_target, node=node)
        if "resourceClaims" in pod["spec"] and self._parts.drivers:
            config = config._replace(cdi_devices=self._parts.drivers.dra.cdi_devices(pod, slot.spec))
        return await self._parts.placer.configure(pod, slot.spec, self._parts.commons.shared(config))

    async def _environment(self, placement: Placement, slot: Slot) -> Mapping[str, str]:
        client = self._parts.client
        services = [*(await client.listing(SERVICES, "default", fields="metadata.name=kubernetes")).documents]
        if placement.pod["spec"].get("enableServiceLinks", True):
            services += (await client.listing(SERVICES, self._namespace)).documents
        variables = await environment(placement, slot.spec, self._parts.commons.links(services), self._find)
        return self._parts.commons.shared(variables)

    async def _image(self, pod: Object, slot: Slot, images: Images) -> ImageStatus:
        name, policy, events = slot.spec["image"], slot.spec.get("imagePullPolicy"), self._parts.events
        clock = self._parts.clock
        try:
            if (image := await images.image_status(name)) and policy != "Always":
                events.normal(pod, "Pulled", f'Container image "{name}" already present on machine', slot.field_path)
                return image
            if policy == "Never":
                message = f'Container image "{name}" is not present with pull policy of Never'
                events.warning(pod, "ErrImageNeverPull", message, slot.field_path)
                raise NotLaunched("ErrImageNeverPull", message)
            events.normal(pod, "Pulling", f'Pulling image "{name}"', slot.field_path)
            began, configs = clock.now(), await _or_as_before(self._pull_secrets, slot.name, self._docker_configs(pod))
            image = await images.pull_image(name, credentials_for(name, configs))
        except InvalidImageName as error:
            message = f'Failed to apply default image tag "{name}": {error}'
            events.warning(pod, "InspectFailed", message, slot.field_path)
            raise NotLaunched("InvalidImageName", message) from None
        except (RuntimeFailure, ApiError) as error:
            events.warning(pod, "Failed", f'Failed to pull image "{name}": {error}', slot.field_path)
            raise NotLaunched("ErrImagePull", str(error)) from None
        took = f"in {round(clock.now() - began, 3):g}s. Image size: {image.size} bytes."
        events.normal(pod, "Pulled", f'Successfully pulled image "{name}" {took}', slot.field_path)
        return image

    async def _docker_configs(self, pod: Object) -> list[bytes]:
        names = [name for reference in pod["spec"].get("imagePullSecrets") or () if (name := reference.get("name"))]
        secrets = {name: await self._parts.client.find(SECRETS, Key(self._namespace, name)) for name in names}
        if missing := ", ".join(name for name, secret in secrets.items() if secret is None):
            message = f"Unable to retrieve some image pull secrets ({missing}); the pull may not succeed."
            self._parts.events.warning(pod, "FailedToRetrieveImagePullSecret", message)
        entries = (data_of(SECRETS, secret) for secret in secrets.values() if secret)
        return [data[key] for data in entries for key in (".dockerconfigjson", ".dockercfg") if key in data]

    async def _find(self, resource: ResourceId, name: str) -> Object | None:
        key = Key(self._namespace, name)
        return await self._parts.references.find(resource, key, self._on_change, follow=self._following)

    def _on_change(self) -> None:
        self._stale = self._has_news = True
        self._changed()
