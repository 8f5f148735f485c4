"""Image archives: OCI layouts, and what `docker save` wrote before it wrote those."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kubette.node.images.blobs import check_blob, check_diff_id, decompressed, pour
from kubette.node.images.errors import ImageError, explained
from kubette.node.images.manifests import (
    MAX_DOCUMENT_BYTES,
    MAX_INDEX_DEPTH,
    Config,
    Descriptor,
    Manifest,
    check_content,
    decode,
    for_this_machine,
    read_config,
)
from kubette.node.images.reference import is_digest, parse_reference
from kubette.node.images.staging import Arrival, Stage
from kubette.node.images.tar_stream import tar_entries

_MAX_LINKS = 8


class _SavedImage(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None
    repo_tags: list[str] | None = None


def read_archive(path: Path, stage: Stage) -> list[Arrival]:
    """Every image of the archive, checked, with its layers in the stage's directory."""
    archive = _Archive(path, stage)
    if not (archive.has("index.json") or archive.has("manifest.json")):
        raise ImageError("not an image archive: it has neither index.json nor manifest.json")
    if arrivals := list(archive.indexed_images()) or list(archive.saved_images()):
        return arrivals
    raise ImageError("it holds no image")


def _clean(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))[1:]


def _blob_name(descriptor: Descriptor) -> str:
    return "blobs/" + descriptor.digest.replace(":", "/")


def _digest_in(name: str) -> str | None:
    """The digest that a file's name states, as blobs/ALGORITHM/HEX or HEX.json."""
    digest = name.removeprefix("blobs/").replace("/", ":") if "/" in name else f"sha256:{name.removesuffix('.json')}"
    return digest if is_digest(digest) else None


def _name_of(entry: Descriptor) -> str | None:
    annotations = entry.annotations or {}
    if name := annotations.get("io.containerd.image.name"):
        return name
    # The standard annotation holds a whole name with some tools, and a mere tag with others.
    name = annotations.get("org.opencontainers.image.ref.name", "")
    return name if "/" in name or ":" in name else None


class _Archive:
    """An archive's files. It is read once, front to back, so it may be compressed or a pipe."""

    def __init__(self, path: Path, stage: Stage) -> None:
        self._abandoned = stage.abandoned
        self._files: dict[str, Path] = {}
        self._links: dict[str, str] = {}
        self._checked: set[tuple[Path, str | None, int | None, str]] = set()
        with decompressed(path) as content:
            for number, (tar, entry) in enumerate(tar_entries(content, self._abandoned)):
                name = _clean(entry.name)
                if entry.issym():
                    self._links[name] = _clean(posixpath.join(posixpath.dirname(name), entry.linkname))
                elif entry.islnk():
                    self._links[name] = _clean(entry.linkname)
                elif entry.isreg() and (source := tar.extractfile(entry)):
                    # Files get numbers, so that no name from the archive reaches the file system.
                    self._files[name] = stage.directory / str(number)
                    with self._files[name].open("wb") as file:
                        pour(source, file.write, self._abandoned)

    def has(self, name: str) -> bool:
        return name in self._files or name in self._links

    def indexed_images(self) -> Iterator[Arrival]:
        if not self.has("index.json"):
            return
        named: dict[str, list[Descriptor]] = {}
        unnamed: list[Descriptor] = []
        for entry in decode(self._read("index.json"), Manifest, "index.json").manifests or ():
            if entry.may_be_image:
                (named.setdefault(name, []) if (name := _name_of(entry)) else unnamed).append(entry)
        for name, entries in named.items():
            yield self._indexed_image(entries, name)
        # index.json may itself be the index of one image's platforms.
        if len({str(entry.platform) for entry in unnamed if entry.platform}) > 1:
            yield self._indexed_image(unnamed, None)
        else:
            yield from (self._indexed_image([entry], None) for entry in unnamed)

    def saved_images(self) -> Iterator[Arrival]:
        for saved in self._saved():
            content = self._read(saved.config)
            if digest := _digest_in(_clean(saved.config)):
                check_content(content, digest)
            names = saved.layers or []
            config = read_config(content, len(names))
            layers = self._layers(config, [(name, _digest_in(_clean(name)), None) for name in names])
            yield Arrival(config, layers, [str(parse_reference(tag)) for tag in saved.repo_tags or ()])

    def _saved(self) -> list[_SavedImage]:
        if not self.has("manifest.json"):
            return []
        return decode(self._read("manifest.json"), list[_SavedImage], "manifest.json")

    def _indexed_image(self, entries: list[Descriptor], name: str | None) -> Arrival:
        top = entries[0] if len(entries) == 1 else self._choose(entries)
        manifest = self._manifest(top)
        descriptor = manifest.image_config()
        blobs = manifest.layers or []
        config = read_config(self._document(descriptor), len(blobs))
        layers = self._layers(config, [(_blob_name(blob), blob.digest, blob.size) for blob in blobs])
        if name:
            names = [name]
        else:
            saved = (image for image in self._saved() if _digest_in(_clean(image.config)) == descriptor.digest)
            names = [tag for image in saved for tag in image.repo_tags or ()]
        references = [parse_reference(name) for name in names]
        return Arrival(config, layers, [*map(str, references), *(f"{each.name}@{top.digest}" for each in references)])

    def _choose(self, entries: list[Descriptor]) -> Descriptor:
        # An export keeps the whole index, but the content of only some platforms.
        return for_this_machine([entry for entry in entries if self.has(_blob_name(entry))] or entries)

    def _manifest(self, descriptor: Descriptor) -> Manifest:
        for _ in range(MAX_INDEX_DEPTH + 1):
            manifest = decode(self._document(descriptor), Manifest, f"manifest {descriptor.digest}")
            if manifest.manifests is None:
                return manifest
            descriptor = self._choose(manifest.manifests)
        raise ImageError(f"indexes nest more than {MAX_INDEX_DEPTH} deep")

    def _layers(self, config: Config, blobs: list[tuple[str, str | None, int | None]]) -> dict[str, Path]:
        layers = {}
        for diff_id, (name, digest, size) in zip(config.diff_ids, blobs, strict=True):
            path = layers[diff_id] = self._path(name)
            if (claim := (path, digest, size, diff_id)) not in self._checked:
                with explained(name):
                    if digest:
                        check_blob(path, digest, size, self._abandoned)
                    check_diff_id(path, diff_id, self._abandoned)
                self._checked.add(claim)
        return layers

    def _document(self, descriptor: Descriptor) -> bytes:
        return check_content(self._read(_blob_name(descriptor)), descriptor.digest, descriptor.size)

    def _read(self, name: str) -> bytes:
        path = self._path(name)
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise ImageError(f"{name} is larger than {MAX_DOCUMENT_BYTES} bytes")
        return path.read_bytes()

    def _path(self, name: str) -> Path:
        target = _clean(name)
        for _ in range(_MAX_LINKS):
            target = self._links.get(target, target)
        if target not in self._files:
            raise ImageError(f"{name} is missing from the archive")
        return self._files[target]
