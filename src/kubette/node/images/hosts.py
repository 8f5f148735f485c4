"""Where a registry's images are fetched from, and whom to trust there: a directory in containerd's `certs.d` layout."""

import logging
import ssl
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import msgspec
from yarl import URL

from kubette.node.images.errors import ImageError
from kubette.node.images.reference import DEFAULT_REGISTRY

log = logging.getLogger(__name__)

Capability: TypeAlias = Literal["pull", "resolve", "push", "referrers"]

_DEFAULT_REGISTRY_HOST = "registry-1.docker.io"


class RegistryHost(NamedTuple):
    url: URL
    """Up to and with `/v2`."""
    is_mirror: bool = False
    capabilities: Sequence[Capability] = ("pull", "resolve")
    tls: ssl.SSLContext | None = None
    headers: Mapping[str, str] = {}


class _Entry(msgspec.Struct):
    capabilities: list[Capability] | None = None
    ca: str | list[str] = []
    client: str | list[str | list[str]] = []
    skip_verify: bool = False
    header: dict[str, str | list[str]] = {}
    override_path: bool = False


class _HostsFile(_Entry):
    server: str = ""
    host: dict[str, _Entry] = {}


def own_host(registry: str) -> RegistryHost:
    return RegistryHost(_url(_DEFAULT_REGISTRY_HOST if registry == DEFAULT_REGISTRY else registry))


def hosts_for(registry: str, root: Path | None) -> list[RegistryHost]:
    """Its mirrors in order, and then the registry itself."""
    name, colon, port = registry.rpartition(":")
    names = [f"{name}_{port}_"] * bool(colon) + [registry, "_default"]
    directory = next((root / each for each in names if (root / each).is_dir()), None) if root else None
    if directory is None:
        return [own_host(registry)]
    path = directory / "hosts.toml"
    if not path.exists():
        # Docker's layout.
        pairs: list[str | list[str]] = [[c.name, f"{c.stem}.key"] for c in sorted(directory.glob("*.cert"))]
        entry = _Entry(ca=[each.name for each in directory.glob("*.crt")], client=pairs)
        return [own_host(registry)._replace(tls=_tls(entry, directory))]
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        file = msgspec.convert(document, _HostsFile)
    except (ValueError, msgspec.ValidationError) as error:
        raise ImageError(f"{path} is malformed: {error}") from None
    ignored = document.keys() - set(_HostsFile.__struct_fields__)
    ignored |= {key for entry in document.get("host", {}).values() for key in entry} - set(_Entry.__struct_fields__)
    if ignored:
        log.warning("%s: these fields are ignored: %s", path, ", ".join(sorted(ignored)))
    mirrors = [_host(address, entry, directory) for address, entry in file.host.items()]
    own = own_host(registry).url
    server = _host(file.server or str(own), file, directory)
    return [*(each._replace(is_mirror=each.url.host_port_subcomponent != registry) for each in mirrors), server]


def _url(address: str, *, as_given: bool = False) -> URL:
    try:
        url = URL(address if "://" in address else f"https://{address}")
    except ValueError as error:
        raise ImageError(f"{address} is not an address: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ImageError(f"{address} is not the address of an HTTP server")
    path = url.path.rstrip("/")
    return url.with_path(path if as_given or path.endswith("/v2") else f"{path}/v2")


def _host(address: str, entry: _Entry, directory: Path) -> RegistryHost:
    return RegistryHost(
        _url(address, as_given=entry.override_path),
        capabilities=entry.capabilities or ("pull", "resolve"),
        tls=_tls(entry, directory),
        headers={name: value if isinstance(value, str) else ", ".join(value) for name, value in entry.header.items()},
    )


def _tls(entry: _Entry, directory: Path) -> ssl.SSLContext | None:
    """The authorities add to the system's."""
    if not (entry.ca or entry.client or entry.skip_verify):
        return None
    tls, file = ssl.create_default_context(), directory
    # A private authority is often made by hand, and lacks extensions that Docker and containerd do not ask for.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if entry.skip_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    try:
        for name in [entry.ca] if isinstance(entry.ca, str) else entry.ca:
            tls.load_verify_locations(file := directory / name)
        for pair in [entry.client] if isinstance(entry.client, str) else entry.client:
            certificate, key = [*([pair] if isinstance(pair, str) else pair), "", ""][:2]
            tls.load_cert_chain(file := directory / certificate, directory / key if key else None, password="")
    except OSError as error:
        raise ImageError(f"cannot use the certificate {file}: {error.strerror}") from None
    return tls
