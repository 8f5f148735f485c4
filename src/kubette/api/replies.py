"""What a request is answered with. Objects travel as JSON bytes, and are decoded only by those who look inside."""

import socket
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import msgspec

from kubette.api.objects import Key, Object
from kubette.api.request import Request
from kubette.api.streams import Session, Tunnel


def parse_revision(version: str) -> int | None:
    """The number in a resourceVersion, which is 0 if it is empty, or None if it is no number."""
    return (
        int(version or 0) if not version or (version.isascii() and version.isdecimal() and len(version) <= 20) else None
    )


class Document:
    """One encoded object."""

    __slots__ = ("data", "key", "revision")

    def __init__(self, key: Key, revision: int, data: bytes) -> None:
        self.key, self.revision, self.data = key, revision, data

    @staticmethod
    def of(obj: Object, revision: int = 0) -> "Document":
        meta = obj.get("metadata") or {}
        key = Key(meta.get("namespace", ""), meta.get("name", ""))
        return Document(key, revision or parse_revision(meta.get("resourceVersion", "")) or 0, msgspec.json.encode(obj))

    def decode(self) -> Object:
        """A fresh copy, which the caller may change."""
        obj: Object = msgspec.json.decode(self.data)
        return obj


class Single(NamedTuple):
    """An object, or the Status of a success."""

    document: Document
    code: int = 200


class Listing(NamedTuple):
    api_version: str
    item_kind: str
    documents: Sequence[Document]
    metadata: Object


class Event(NamedTuple):
    type: str
    """ADDED, MODIFIED, DELETED, BOOKMARK or ERROR."""
    document: Document


class Watch(Protocol):
    async def next(self) -> Sequence[Event]:
        """Wait for events, and return all that there are. None at all means that the watch has ended."""

    def close(self) -> None: ...


class Stream(NamedTuple):
    """Bytes that are not an object, such as a container's log."""

    content_type: str
    chunks: AsyncGenerator[bytes, None]


class Forward(NamedTuple):
    """The caller's own request is to be passed on to another server."""

    connect: Callable[[], Awaitable[socket.socket]]
    host: str
    path: str
    tls: ssl.SSLContext | None
    headers: Sequence[tuple[str, str]] = ()
    prefix: str = ""
    """The path at which the caller sees that server's root."""


Reply: TypeAlias = Single | Forward | Listing | Stream | Session | Tunnel | Watch
Handler: TypeAlias = Callable[[Request], Awaitable[Reply]]
