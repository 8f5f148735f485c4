"""What kubette keeps in etcd.

    PREFIX/format                                            the Header
    PREFIX/data/GENERATION/objects/RESOURCE/NAMESPACE/NAME   a write's id, then the object with that id as its version
    PREFIX/data/GENERATION/last                              the id of the last write: every transaction puts it
    PREFIX/data/GENERATION/epoch                             every write is conditional on it

A restore fills a new generation and then switches the header, so it happens whole or not at all.
"""

import re
import secrets

import msgspec

from kubette.api.objects import Key, Object
from kubette.base import formats
from kubette.base.errors import UserError
from kubette.rpc.messages import Message
from kubette.store.contract import Record, stamped
from kubette.store.sealing import Seal, at_rest, in_use

_ID_BYTES = 32


class _Versioned(msgspec.Struct):
    version: int


class Header(_Versioned):
    generation: str
    offset: int
    """Added to etcd's revisions, so that a cluster that is moved here goes on above those that it has used."""
    seal: bytes
    keys: bytes
    """The cluster's keys, sealed."""

    @staticmethod
    def read(value: bytes, where: str) -> "Header":
        try:
            formats.refuse_newer(where, msgspec.json.decode(value, type=_Versioned).version, formats.ETCD)
            return msgspec.json.decode(value, type=Header)
        except msgspec.DecodeError as error:
            raise UserError(f"{where} is damaged, or is not kubette's: {error}. It was left as it is") from None


def new_id() -> bytes:
    return secrets.token_hex(_ID_BYTES // 2).encode()


def header_key(prefix: str) -> bytes:
    return f"{prefix}/format".encode()


def generations_of(prefix: str) -> bytes:
    return f"{prefix}/data/".encode()


def generation_holding(prefix: str, key: bytes) -> bytes | None:
    """Its folder, unless the key is in none that kubette could have named."""
    found = re.match(re.escape(generations_of(prefix)) + rb"[0-9a-f]{12}/", key)
    return found[0] if found else None


def below(folder: bytes) -> Message:
    """The range of the keys that start with `folder`, which ends with a slash."""
    return {"key": folder, "range_end": folder[:-1] + b"0"}


def put(key: bytes, value: bytes) -> Message:
    return {"request_put": {"key": key, "value": value}}


def unchanged(key: bytes, revision: int) -> Message:
    """The condition that a key was last written at one of etcd's revisions, or with 0 that it is absent."""
    return {"key": key, "target": "MOD", "result": "EQUAL", "mod_revision": revision}


class Layout:
    def __init__(self, prefix: str, header: Header, seal: Seal) -> None:
        self.offset, self.seal = header.offset, seal
        self.generations = generations_of(prefix)
        self.root = self.generations + f"{header.generation}/".encode()
        self.last, self.epoch, self._objects = self.root + b"last", self.root + b"epoch", self.root + b"objects/"

    def path(self, resource: str, key: Key) -> bytes:
        return self._objects + f"{resource}/{key.namespace}/{key.name}".encode()

    def holds_object(self, path: bytes) -> bool:
        return path.startswith(self._objects)

    def place(self, path: bytes) -> tuple[str, Key]:
        # A custom resource has a slash in it, which no namespace or name may have.
        resource, namespace, name = path.removeprefix(self._objects).decode().rsplit("/", 2)
        return resource, Key(namespace, name)

    def value(self, resource: str, key: Key, obj: Object, write: bytes) -> bytes:
        """An object's revision is known only once it is stored, so the write's id keeps its place."""
        return write + at_rest(self.seal, resource, key, stamped(obj, write.decode()))

    def record(self, stored: Message) -> tuple[str, Record]:
        """Raises ValueError for what kubette did not write."""
        (resource, key), revision = self.place(stored["key"]), stored["mod_revision"] + self.offset
        write, rest = stored["value"][:_ID_BYTES], stored["value"][_ID_BYTES:]
        before, found, after = in_use(self.seal, resource, key, rest).partition(write)
        if not found:
            raise ValueError(f"{resource}/{key} has no version")
        return resource, Record(key, revision, b"%b%d%b" % (before, revision, after))
