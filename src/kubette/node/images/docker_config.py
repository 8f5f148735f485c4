"""The credentials that `docker login` has stored, in its config or with a credential helper."""

import logging
from pathlib import Path

import msgspec

from kubette.node.images.credentials import Credentials, credentials_for, location
from kubette.node.images.errors import ImageError
from kubette.node.images.manifests import decode
from kubette.node.images.programs import ask
from kubette.node.images.reference import DEFAULT_REGISTRY, Reference

log = logging.getLogger(__name__)

_HUB_SERVER = "https://index.docker.io/v1/"


class _Helpers(msgspec.Struct, rename="camel"):
    creds_store: str | None = None
    cred_helpers: dict[str, str] | None = None


class _Answer(msgspec.Struct, rename="pascal"):
    username: str = ""
    secret: str = ""


async def stored_credentials(path: Path, image: Reference) -> list[Credentials]:
    """What goes wrong is logged, since the image may need no credentials."""
    found: list[Credentials] = []
    try:
        content = path.read_text(encoding="utf-8-sig")
        helpers = decode(content.encode().strip() or b"{}", _Helpers, "it")
        found = credentials_for(image.name, [content.strip() or "{}"])
        by_registry = {location(server)[0]: helper for server, helper in (helpers.cred_helpers or {}).items()}
        if helper := by_registry.get(image.registry, helpers.creds_store):
            found = [*await _from_helper(helper, image.registry), *found]
    except FileNotFoundError:
        pass
    except (ImageError, OSError, UnicodeError) as error:
        log.warning("cannot get credentials for %s from %s: %s", image.registry, path, error)
    return found


async def _from_helper(helper: str, registry: str) -> list[Credentials]:
    server = _HUB_SERVER if registry == DEFAULT_REGISTRY else registry
    try:
        output = await ask([f"docker-credential-{helper}", "get"], server.encode())
    except ImageError as error:
        if "credentials not found" in str(error):
            return []
        raise
    answer = decode(output, _Answer, f"the answer of docker-credential-{helper}")
    if answer.username == "<token>":
        return [Credentials("", "", answer.secret)]
    return [Credentials(answer.username, answer.secret)] if answer.secret else []
