"""Registry credentials, picked from Docker's config files by the kubelet's rules."""

import base64
import json
import logging
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from kubette.node.images.reference import DEFAULT_REGISTRY, Reference, parse_reference

log = logging.getLogger(__name__)


class Credentials(NamedTuple):
    username: str
    password: str
    identity_token: str = ""

    def __repr__(self) -> str:
        return f"Credentials({self.username!r}, ...)"

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def credentials_for(reference: str, configs: Iterable[bytes | str]) -> list[Credentials]:
    """The credentials to try, the most specific first, from `.dockerconfigjson` or `.dockercfg` contents.

    What cannot be read is logged and passed over: one broken secret must not stop a pull that another allows.
    """
    image = parse_reference(reference)
    found: list[tuple[tuple[int, int], Credentials]] = []
    for config in configs:
        for key, entry in _entries(config):
            host, path = location(key)
            if covers(host, path, image) and (credentials := _read(key, entry)):
                found.append(((host.count("*"), -len(path)), credentials))
    found.sort(key=lambda match: match[0])
    return list(dict.fromkeys(credentials for _, credentials in found))


def _entries(config: bytes | str) -> Iterator[tuple[str, Any]]:
    try:
        document = json.loads(config)
        yield from document.get("auths", document).items()
    except (ValueError, AttributeError, RecursionError):
        log.warning("ignoring a pull secret that is not a Docker config")


def location(key: str) -> tuple[str, str]:
    host, _, path = key.removeprefix("https://").removeprefix("http://").partition("/")
    if path.startswith(("v1/", "v2/")):
        path = path[3:]
    return DEFAULT_REGISTRY if host == "index.docker.io" else host, path


def covers(host: str, path: str, image: Reference) -> bool:
    if not image.repository.startswith(path):
        return False
    if host == image.registry:
        return True
    (pattern, _, wanted_port), (name, _, port) = host.partition(":"), image.registry.partition(":")
    patterns, labels = pattern.split("."), name.split(".")
    return wanted_port == port and len(patterns) == len(labels) and all(map(fnmatchcase, labels, patterns))


def _read(key: str, entry: Any) -> Credentials | None:
    try:
        username, password = entry.get("username", ""), entry.get("password", "")
        if auth := entry.get("auth"):
            # Some tools leave the padding out, and extra padding does no harm.
            username, password = base64.b64decode(auth + "==").decode().split(":", 1)
        credentials = Credentials(username, password, entry.get("identitytoken", ""))
        return credentials if "".join(credentials).encode() else None
    except (ValueError, AttributeError, TypeError):
        log.warning("ignoring the malformed credentials for %s", key)
        return None
