"""The images on disk, shared by every node and command that uses the directory.

    catalog.json   the format's version, each image, and the references to them
    blobs/         layers as they arrived, by diff_id
    layers/        layers unpacked on first use, by the chain of diff_ids that ends in them
    holders/       links to the pods that use images
    staging/       work in progress

Files enter by rename once they are whole, and the catalog changes last, so readers take no lock.
"""

import asyncio
import builtins
import hashlib
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from kubette.base import formats
from kubette.base.deputy import move
from kubette.base.files import write_atomically
from kubette.base.subordinate import GROUPS, USERS, id_map, is_rootless
from kubette.base.tasks import Turns
from kubette.node.images.access import Access
from kubette.node.images.credentials import Credentials
from kubette.node.images.errors import ImageError, explained
from kubette.node.images.holds import add_hold, held, mark_of
from kubette.node.images.manifests import decode
from kubette.node.images.reference import Reference, is_digest, parse_reference
from kubette.node.images.staging import Arrival, Progress, Stage, locked

if TYPE_CHECKING:
    import ssl

    from kubette.node.images.distribution import Repository
    from kubette.node.images.sources import Sources


class Image(NamedTuple):
    id: str
    names: tuple[str, ...]
    repo_digests: tuple[str, ...]
    size: int  # Of its layers as they arrived.
    config: dict[str, Any]  # Those of Entrypoint, Cmd, Env, User, WorkingDir, StopSignal, Volumes and Labels it sets.
    diff_ids: tuple[str, ...]
    layer_dirs: tuple[Path, ...]  # Bottom first, and at least one. They exist after `ImageStore.unpack`.
    pulled: bool = False  # False if it was ever loaded from an archive, and so may exist nowhere else.


class _Record(msgspec.Struct):
    diff_ids: list[str]
    size: int
    config: dict[str, Any]
    pulled: bool = False


class _Versioned(msgspec.Struct):
    version: int


class _Catalog(_Versioned):
    images: dict[str, _Record] = {}
    references: dict[str, str] = {}


class ImageStore:
    """`tls` replaces the system's trust in registries. One that is silent for `timeout` seconds is given up on."""

    def __init__(
        self, root: Path, access: Access | None = None, *, tls: "ssl.SSLContext | None" = None, timeout: float = 60
    ) -> None:
        self._access = access or Access()
        self._root = root.absolute()
        self._tls = tls
        self._timeout = timeout
        self._last_read = (b"", _Catalog(formats.IMAGE_STORE))
        self._listed: tuple[_Catalog | None, builtins.list[Image]] = (None, [])
        self._turns = Turns()
        # Without root, the owners of unpacked files depend on the user's ranges, which may change.
        self._ids = " ".join([*id_map(USERS), *id_map(GROUPS)]).encode() if is_rootless() else b""

    def find(self, reference: str) -> Image | None:
        """The image with that name, repository digest or ID."""
        catalog = self._catalog()
        image_id = reference if is_digest(reference) else catalog.references.get(str(parse_reference(reference)), "")
        return self._image(catalog, image_id) if image_id in catalog.images else None

    def list(self) -> builtins.list[Image]:
        if (catalog := self._catalog()) is not self._listed[0]:
            self._listed = catalog, [self._image(catalog, image_id) for image_id in catalog.images]
        return [*self._listed[1]]

    def in_use(self) -> set[str]:
        """The IDs of the images that a pod holds, on any node."""
        return held(self._root / "holders")

    async def hold(self, image: Image, holder: Path) -> None:
        """Keep the image for as long as the directory `holder` exists."""
        if not mark_of(image.id, holder).exists():
            await asyncio.to_thread(self._hold, image, holder)

    async def load_archive(self, path: Path) -> builtins.list[str]:
        """Add all of an archive's images, or none. Returns their names, and the ID of each that has no name."""
        from kubette.node.images.archive import read_archive

        with explained(f"cannot load {path}"):
            async with self._stage() as stage:
                arrivals = await stage.run(read_archive, Path(path), stage)
                await stage.run(self._admit, arrivals)
        loaded: builtins.list[str] = []
        for arrival in arrivals:
            tags = [reference for reference in arrival.references if "@" not in reference]
            loaded += tags or arrival.references or [arrival.config.id]
        return [*dict.fromkeys(loaded)]

    async def pull(
        self, reference: str, credentials: Sequence[Credentials] = (), progress: Progress = lambda *_: None
    ) -> Image:
        """Ask the registry what the reference means now, and fetch what is missing. Credentials are tried in turn."""
        from kubette.node.images.sources import Sources

        parsed = parse_reference(reference)
        with explained(f'failed to pull image "{parsed}"'):
            async with Sources(parsed, credentials, self._access, self._tls, self._timeout) as sources:
                return await self._pull(parsed, sources, progress)

    async def unpack(self, image: Image) -> None:
        """Make the image's `layer_dirs`, unless they exist."""
        with explained(f"cannot unpack image {_name_of(image)}"):
            for position, directory in enumerate(image.layer_dirs):
                async with self._turns[directory.name]:
                    if not directory.exists():
                        async with self._stage() as stage:
                            await stage.run(self._unpack, image, position, stage)

    async def remove(self, image: Image) -> None:
        """Drop the image, its names, and the layers that no other image has. One that is in use is refused."""
        with explained(f"cannot remove image {_name_of(image)}"):
            async with self._stage() as stage:
                await stage.run(self._remove, image.id, stage.directory)

    async def untag(self, name: str) -> None:
        def drop() -> None:
            with locked(self._root):
                catalog = self._catalog()
                self._save(catalog.images, {key: target for key, target in catalog.references.items() if key != name})

        await asyncio.to_thread(drop)

    async def _pull(self, reference: Reference, sources: "Sources", progress: Progress) -> Image:
        from kubette.node.images.pull import download, resolve

        async def fetch(repository: "Repository") -> Image:
            async with self._stage() as stage:
                config, layers = await download(repository, manifest, stage, self._blob, progress)
                catalog = await stage.run(self._admit, [Arrival(config, layers, references, pulled=True)])
            return self._image(catalog, config.id)

        # Every caller shows its own credentials to the registry. Those who wait their turn then find the layers here.
        digest, manifest = await sources.first(
            "pull" if reference.digest else "resolve", lambda repository: resolve(repository, reference)
        )
        references = [str(reference), f"{reference.name}@{digest}"]
        async with self._turns[config_digest := manifest.image_config().digest]:
            catalog = self._catalog()
            if all(catalog.references.get(each) == config_digest for each in references):
                return self._image(catalog, config_digest)
            return await sources.first("pull", fetch)

    @asynccontextmanager
    async def _stage(self) -> AsyncIterator[Stage]:
        self._catalog()  # A newer format is refused before anything is touched.
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        self._root.chmod(0o700)  # Layers hold setuid programs.
        for name in ("blobs", "layers", "staging"):
            (self._root / name).mkdir(0o700, exist_ok=True)
        async with Stage(self._root / "staging") as stage:
            yield stage

    def _blob(self, diff_id: str) -> Path:
        return self._root / "blobs" / diff_id.replace(":", "-")

    def _layer_dirs(self, diff_ids: Sequence[str]) -> tuple[Path, ...]:
        # What a layer unpacks to depends on those below it. Names are short because a mount's options are limited.
        chain = hashlib.sha256(self._ids)
        names = []
        for diff_id in diff_ids:
            chain.update(diff_id.encode())
            names.append(chain.hexdigest()[:32])
        return tuple(self._root / "layers" / name for name in names or ["empty"])

    def _image(self, catalog: _Catalog, image_id: str) -> Image:
        record = catalog.images[image_id]
        references = sorted(reference for reference, target in catalog.references.items() if target == image_id)
        return Image(
            id=image_id,
            names=tuple(reference for reference in references if "@" not in reference),
            repo_digests=tuple(reference for reference in references if "@" in reference),
            size=record.size,
            config=record.config,
            diff_ids=tuple(record.diff_ids),
            layer_dirs=self._layer_dirs(record.diff_ids),
            pulled=record.pulled,
        )

    def _catalog(self) -> _Catalog:
        """The catalog as it is on disk now. It is shared: do not change it."""
        path = self._root / "catalog.json"
        with explained("cannot read the image store"):
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                return _Catalog(formats.IMAGE_STORE)
        known, catalog = self._last_read
        if content != known or not content:
            formats.refuse_newer(path, decode(content, _Versioned, str(path)).version, formats.IMAGE_STORE, ImageError)
            catalog = decode(content, _Catalog, str(path))
            self._last_read = (content, catalog)
        return catalog

    def _save(self, images: dict[str, _Record], references: dict[str, str]) -> _Catalog:
        catalog = _Catalog(formats.IMAGE_STORE, images, references)
        write_atomically(self._root / "catalog.json", msgspec.json.encode(catalog))
        _flush(self._root)
        return catalog

    def _admit(self, arrivals: Sequence[Arrival]) -> _Catalog:
        with locked(self._root):
            catalog = self._catalog()
            images, references = dict(catalog.images), dict(catalog.references)
            for config, layers, names, pulled in arrivals:
                for diff_id, path in layers.items():
                    if not self._blob(diff_id).exists():
                        _flush(path)
                        self._blob(diff_id).hardlink_to(path)
                size = sum(self._blob(diff_id).stat().st_size for diff_id in layers)
                only_pulled = pulled and (config.id not in images or images[config.id].pulled)
                images[config.id] = _Record(config.diff_ids, size, config.settings, only_pulled)
                references.update(dict.fromkeys(names, config.id))
            _flush(self._root / "blobs")
            return self._save(images, references)

    def _unpack(self, image: Image, position: int, stage: Stage) -> None:
        from kubette.node.images.layers import unpack_layer

        blob = self._blob(image.diff_ids[position]) if image.diff_ids else Path(os.devnull)
        unpacked, final = stage.directory / "layer", image.layer_dirs[position]
        unpack_layer(blob, unpacked, image.layer_dirs[:position], stage.abandoned)
        _flush_file_system(stage.directory)
        with locked(self._root):
            if not final.exists():  # Another process may have been quicker.
                move(unpacked, final)

    def _hold(self, image: Image, holder: Path) -> None:
        with locked(self._root):
            if image.id not in self._catalog().images:
                raise ImageError(f"the image {_name_of(image)} has just been removed")
            add_hold(self._root / "holders", image.id, holder)

    def _remove(self, image_id: str, trash: Path) -> None:
        with locked(self._root):
            if image_id in self.in_use():
                raise ImageError("a pod uses it: delete the pod first")
            catalog = self._catalog()
            images = {key: record for key, record in catalog.images.items() if key != image_id}
            self._save(images, {name: target for name, target in catalog.references.items() if target != image_id})
            used: set[Path] = set()
            for record in images.values():
                used.update(map(self._blob, record.diff_ids), self._layer_dirs(record.diff_ids))
            for path in {*(self._root / "blobs").iterdir(), *(self._root / "layers").iterdir()} - used:
                move(path, trash / path.name)


def _name_of(image: Image) -> str:
    return image.names[0] if image.names else image.id


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_file_system(path: Path) -> None:
    """One call in place of an fsync per file. Without it, a power cut could leave a layer of empty files."""
    import ctypes

    descriptor = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
