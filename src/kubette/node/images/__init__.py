"""Container images: their names, the store on disk, archives and pulls."""

from kubette.node.images.credentials import Credentials, credentials_for
from kubette.node.images.errors import ImageError, ImageNotFound, InvalidReference, RegistryUnreachable, Unauthorized
from kubette.node.images.reference import Reference, parse_reference
from kubette.node.images.store import Image, ImageStore

__all__ = [
    "Credentials",
    "Image",
    "ImageError",
    "ImageNotFound",
    "ImageStore",
    "InvalidReference",
    "Reference",
    "RegistryUnreachable",
    "Unauthorized",
    "credentials_for",
    "parse_reference",
]
