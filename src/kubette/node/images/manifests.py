"""The JSON documents that make up an image, in their OCI and Docker forms."""

import hashlib
import platform
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from kubette.node.images.errors import ImageError
from kubette.node.images.reference import is_digest

MAX_DOCUMENT_BYTES = 4 * 2**20
MAX_INDEX_DEPTH = 4
MAX_LAYERS = 500  # What overlayfs can stack.

MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",
    "",
)
# What each machine runs, best first, as (architecture, variant).
_ARM = [("arm", "v7"), ("arm", ""), ("arm", "v6"), ("arm", "v5")]
_ARM64 = [("arm64", ""), ("arm64", "v8"), ("arm64", "v8.0"), *_ARM]
_AMD64 = [("amd64", ""), ("amd64", "v1"), ("386", "")]
_RUNS = {
    "x86_64": _AMD64,
    "amd64": _AMD64,
    "i686": [("386", "")],
    "aarch64": _ARM64,
    "arm64": _ARM64,
    "armv8l": _ARM,
    "armv7l": _ARM,
    "armv6l": _ARM[2:],
    "ppc64le": [("ppc64le", ""), ("ppc64le", "power8")],
    "riscv64": [("riscv64", ""), ("riscv64", "rva20u64")],
}

T = TypeVar("T")


class Platform(msgspec.Struct):
    os: str = ""
    architecture: str = ""
    variant: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))


class Descriptor(msgspec.Struct, rename="camel"):
    digest: str
    size: int
    media_type: str = ""
    platform: Platform | None = None
    annotations: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if not is_digest(self.digest):
            raise ValueError(f"{self.digest!r} is not a digest")

    @property
    def may_be_image(self) -> bool:
        """False for attestations and whatever else travels beside an image."""
        return (
            self.media_type in (*MANIFEST_TYPES, "")
            and (self.platform is None or self.platform.os != "unknown")
            and not {"vnd.docker.reference.type", "io.containerd.manifest.subject"} & set(self.annotations or ())
        )


class Manifest(msgspec.Struct, rename="camel"):
    """An image's manifest, or an index of them."""

    schema_version: int = 2
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None

    def image_config(self) -> Descriptor:
        if self.schema_version != 2:
            raise ImageError(f"manifests of schema version {self.schema_version} are not supported")
        if self.config is None:
            raise ImageError("the manifest names no config")
        if self.config.media_type not in _CONFIG_TYPES:
            raise ImageError(f"not a container image: its config is {self.config.media_type}")
        return self.config


class _RunSettings(msgspec.Struct, rename="pascal", omit_defaults=True):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    env: list[str] | None = None
    user: str | None = None
    working_dir: str | None = None
    stop_signal: str | None = None
    volumes: dict[str, Any] | None = None
    labels: dict[str, str] | None = None


class _RootFilesystem(msgspec.Struct):
    diff_ids: list[str] | None = None


class _ConfigFile(msgspec.Struct):
    rootfs: _RootFilesystem
    os: str = ""
    config: _RunSettings | None = None


class Config(NamedTuple):
    """What the store keeps of an image's config. Its digest is the image's ID."""

    id: str
    diff_ids: list[str]
    settings: dict[str, Any]


def decode(content: bytes, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(content, type=shape)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ImageError(f"{what} is malformed: {error}") from None


def read_config(content: bytes, layer_count: int) -> Config:
    file = decode(content, _ConfigFile, "the image's config")
    diff_ids = file.rootfs.diff_ids or []
    if file.os not in ("linux", ""):
        raise ImageError(f"the image is for {file.os}, not linux")
    if len(diff_ids) != layer_count:
        raise ImageError(f"the manifest lists {layer_count} layers and the config {len(diff_ids)}")
    if layer_count > MAX_LAYERS:
        raise ImageError(f"the image has more than {MAX_LAYERS} layers")
    if not all(map(is_digest, diff_ids)):
        raise ImageError("the image's config has a malformed diff_id")
    return Config(digest_of(content), diff_ids, msgspec.to_builtins(file.config or {}))


def algorithm_of(digest: str) -> str:
    return digest.partition(":")[0]


def digest_of(content: bytes, algorithm: str = "sha256") -> str:
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def check_content(content: bytes, digest: str, size: int | None = None) -> bytes:
    check_size(digest, len(content), size)
    check_digest(digest_of(content, algorithm_of(digest)), digest)
    return content


def check_size(digest: str, size: int, expected: int | None) -> None:
    if expected is not None and size != expected:
        raise ImageError(f"size mismatch: {digest} has {size} bytes, not {expected}")


def check_digest(digest: str, expected: str) -> None:
    if digest != expected:
        raise ImageError(f"digest mismatch: expected {expected}, got {digest}")


def for_this_machine(entries: Sequence[Descriptor]) -> Descriptor:
    """The entry of an index that suits this machine best. One that states no platform comes last."""
    machine = platform.machine().lower()
    runs = _RUNS.get(machine, [(machine, "")])
    images = [entry for entry in entries if entry.may_be_image]
    for architecture, variant in runs:
        for entry in images:
            if entry.platform == Platform("linux", architecture, variant):
                return entry
    for entry in images:
        if entry.platform in (None, Platform()):
            return entry
    offered = ", ".join(dict.fromkeys(str(entry.platform) for entry in images)) or "none"
    raise ImageError(f"no match for platform linux/{runs[0][0]} in manifest (it has: {offered})")
