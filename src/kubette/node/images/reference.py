"""Image references, read and completed as Docker does."""

import re
from typing import NamedTuple

from kubette.node.images.errors import InvalidReference

DEFAULT_REGISTRY = "docker.io"
MAX_REPOSITORY_LENGTH = 255

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REPOSITORY = rf"{_COMPONENT}(?:/{_COMPONENT})*"
_TAG = r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}"
_DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"


class Reference(NamedTuple):
    """A complete reference: it has a tag, a digest, or both."""

    registry: str
    repository: str
    tag: str | None
    digest: str | None

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}"

    def __str__(self) -> str:
        """The form under which the image is stored. A digest overrules a tag."""
        return f"{self.name}@{self.digest}" if self.digest else f"{self.name}:{self.tag}"


def is_digest(text: str) -> bool:
    return re.fullmatch(_DIGEST, text) is not None


def parse_reference(text: str) -> Reference:
    def invalid(cause: str) -> InvalidReference:
        return InvalidReference(f'couldn\'t parse image name "{text}": invalid reference format: {cause}')

    if re.fullmatch("[0-9a-f]{64}", text):
        raise invalid("64 hexadecimal digits are an image's ID")
    rest, at, digest = text.partition("@")
    if at and not is_digest(digest):
        raise invalid("the digest is malformed")

    registry, slash, path = rest.partition("/")
    looks_like_host = "." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()
    if not (slash and looks_like_host):
        registry, path = DEFAULT_REGISTRY, rest
    elif registry == "index.docker.io":
        registry = DEFAULT_REGISTRY
    elif not re.fullmatch(_REGISTRY, registry):
        raise invalid("the registry is not a host with an optional port")

    repository, colon, tag = path.partition(":")
    if colon and not re.fullmatch(_TAG, tag):
        raise invalid("the tag is malformed")
    if repository != repository.lower():
        raise invalid(f"repository name ({repository}) must be lowercase")
    if not re.fullmatch(_REPOSITORY, repository):
        raise invalid("the repository name is malformed")
    if registry == DEFAULT_REGISTRY and "/" not in repository:
        repository = f"library/{repository}"
    if len(repository) > MAX_REPOSITORY_LENGTH:
        raise invalid(f"repository name must not be more than {MAX_REPOSITORY_LENGTH} characters")
    return Reference(registry, repository, tag or (None if digest else "latest"), digest or None)
