"""What can go wrong with an image."""

from collections.abc import Iterator
from contextlib import contextmanager

from kubette.base.errors import UserError


class ImageError(UserError):
    """An image cannot be loaded, pulled or unpacked."""


class InvalidReference(ImageError):
    """The text is not an image's name."""


class ImageNotFound(ImageError):
    """The registry has no such image."""


class Unauthorized(ImageError):
    """The registry wants other credentials."""


class RegistryUnreachable(ImageError):
    """The registry does not answer, or cannot serve now."""


@contextmanager
def explained(context: str) -> Iterator[None]:
    """Put `context` before the message of a failure, which keeps its class."""
    try:
        yield
    except ImageError as error:
        raise type(error)(f"{context}: {error}") from error
    except OSError as error:
        raise ImageError(f"{context}: {error}") from error
