"""The mounts in a container's bundle: its root, and the volumes that cannot be bound as they are."""

from collections.abc import Sequence
from pathlib import Path

from kubette.node.oci.helper.mounts import STAGE
from kubette.node.oci.helper_client import Helper
from kubette.node.runtime import InvalidMount, Mount


class BundleMounts:
    def __init__(self, helper: Helper, bundle: Path, user_namespace: Path | None = None) -> None:
        """In a `user_namespace`, every file shows the owner that it has outside."""
        self._helper, self._bundle = helper, bundle
        self._user_namespace = user_namespace
        self._pins = 0
        self.reachable = STAGE / bundle.name if user_namespace else bundle
        """Where the OCI runtime finds the bundle's mounts, after `publish`."""

    async def _pin(self, operation: str, source: Path, **options: object) -> Path:
        self._pins += 1
        target = self._bundle / f"pin-{self._pins}"
        await self._helper.call(operation, source=source, target=target, **options)
        return target

    async def _changed(self, source: Path, read_only: bool = False) -> Path:
        if not read_only and not self._user_namespace:
            return source
        return await self._pin("bind_changed", source, read_only=read_only, user_namespace=self._user_namespace)

    async def root(self, layers: Sequence[Path]) -> int:
        """Mount the image, and return a descriptor of the result."""
        target, upper, work = directories = [self._bundle / name for name in ("rootfs", "upper", "work")]
        for directory in directories:
            directory.mkdir(parents=True)
        lower = [await self._changed(layer) for layer in reversed(layers)]
        await self._helper.call("mount_overlay", target=target, layers=lower, upper=upper, work=work)
        return await self._helper.descriptor("open_path", path=target)

    async def volume(self, mount: Mount) -> Mount:
        if mount.propagation != "None":
            await self._helper.call("share_mounts")
        source = given = Path(mount.host_path).absolute()
        if mount.pinned:
            try:
                source = await self._pin("pin", source, inside=mount.inside)
            except OSError as error:
                raise InvalidMount(error.strerror or str(error)) from error
        source = await self._changed(source, mount.recursive_read_only)
        return mount._replace(host_path=str(source if source == given else self.reachable / source.name))

    async def publish(self) -> None:
        if self._user_namespace:
            self._bundle.chmod(0o755)
            await self._helper.call("stage", bundle=self._bundle)

    async def remove(self) -> None:
        await self._helper.call("unstage", bundle=self._bundle)
        await self._helper.call("unmount", targets=[self._bundle / "rootfs", *self._bundle.glob("pin-*")])
