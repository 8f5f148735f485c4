"""One prefix of an etcd: opens the cluster that is there, or puts one there."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import msgspec

from kubette.api.objects import Key, Object
from kubette.base import formats
from kubette.base.errors import UserError
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Message
from kubette.store.etcd.layout import (
    Header,
    Layout,
    below,
    generation_holding,
    generations_of,
    header_key,
    new_id,
    put,
    unchanged,
)
from kubette.store.etcd.members import Members
from kubette.store.etcd.space import make_room
from kubette.store.etcd.store import PATIENCE_SECONDS, EtcdStore
from kubette.store.sealing import Seal, Secret

# Within etcd's default limits on a transaction: 128 operations and 1.5 MiB.
_BATCH_PUTS, _BATCH_BYTES = 100, 2**20
_PAGE_KEYS = 2000
_KEYS = "the cluster's keys"


class Damaged(UserError):
    pass


class Site:
    """Every failure is a UserError."""

    def __init__(self, members: Members, prefix: str, secret: Secret) -> None:
        self.members, self._prefix, self._secret = members, prefix, secret
        self._header: Header | None = None
        self._header_revision = self._position = 0

    def __str__(self) -> str:
        return f"{self._prefix} in {self.members}"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RpcError as error:
            raise UserError(f"cannot use {self.members}: {error.message}") from None
        except ValueError as error:
            raise Damaged(f"{self} is damaged: {error}. It was left as it is") from None

    async def _call(self, name: str, request: Message) -> Message:
        return await self.members.insist(name, request, time.monotonic() + PATIENCE_SECONDS)

    async def holds_cluster(self) -> bool:
        with self._explaining():
            reply = await self._call("Range", {"key": header_key(self._prefix)})
        self._position = reply["header"]["revision"]
        for found in reply["kvs"]:
            self._header, self._header_revision = Header.read(found["value"], str(self)), found["mod_revision"]
        return self._header is not None

    async def open(self) -> tuple[EtcdStore, dict[str, bytes]]:
        """The store and the keys of the cluster that it holds."""
        assert self._header
        seal = Seal.of(self._header.seal, self._secret, self)
        store = EtcdStore(self.members, Layout(self._prefix, self._header, seal))
        with self._explaining():
            keys = msgspec.json.decode(seal.open(self._header.keys, _KEYS), type=dict[str, bytes])
            # A server writes as it starts, so it could not start in order to make room later.
            if any("NOSPACE" in alarm for alarm in (await self._call("Status", {}))["errors"]):
                await make_room(self.members)
            await store.start()
        return store, keys

    async def create(self, keys: Mapping[str, bytes]) -> None:
        """An empty cluster, unless another server is quicker."""
        header, layout = self._next_generation(keys, 0)
        untouched = {**below(layout.generations), "target": "CREATE", "result": "EQUAL", "create_revision": 0}
        with self._explaining():
            await self._switch(header, layout, [untouched], [])
        if not await self.holds_cluster():
            await self._own_generations()
            raise UserError(f"{self} has objects but no header. It was left as it is: restore a snapshot over it")

    async def restore(self, objects: Iterable[tuple[str, Key, Object]], keys: Mapping[str, bytes], above: int) -> None:
        """Replace what is there. All revisions will be `above` this one, and above any that the prefix has had."""
        header, layout = self._next_generation(keys, above)
        # Only what was seen to be ours goes. Should failed restores have left very many, the next takes the rest.
        new, others = below(layout.root), map(below, (await self._own_generations())[:_BATCH_PUTS])
        puts = (put(layout.path(name, key), layout.value(name, key, obj, new_id())) for name, key, obj in objects)
        with self._explaining():
            try:
                for batch in _batches(puts):
                    await self._call("Txn", {"compare": [self._header_unchanged()], "success": batch})
            except RpcError:
                await self._call("DeleteRange", new)
                raise
            await self._switch(header, layout, [], [{"request_delete_range": each} for each in others])
        if not (await self.holds_cluster() and self._header == header):
            raise UserError(f"{self} was changed during the restore, which did not happen")

    async def _own_generations(self) -> list[bytes]:
        """Their folders, with the one in use first. Refuses if somebody else has keys among them."""
        folders: set[bytes] = set()
        page = below(generations_of(self._prefix)) | {"keys_only": True, "limit": _PAGE_KEYS}
        with self._explaining():
            while True:
                reply = await self._call("Range", page)
                for key in (each["key"] for each in reply["kvs"]):
                    if not (folder := generation_holding(self._prefix, key)) or await self._is_header(key):
                        raise UserError(
                            f"{self} has the key {key.decode(errors='replace')} below it, which is another cluster's "
                            "or program's. Nothing was changed: move that one, or choose another --etcd-prefix"
                        )
                    folders.add(folder)
                if not reply["more"]:
                    break
                page["key"] = reply["kvs"][-1]["key"] + b"\0"
        in_use = f"/{self._header.generation if self._header else ''}/".encode()
        return sorted(folders, key=lambda folder: not folder.endswith(in_use))

    async def _is_header(self, key: bytes) -> bool:
        """An object may have a header's name, but it starts with the id of a write."""
        found = (await self._call("Range", {"key": key}))["kvs"] if key.endswith(header_key("")) else ()
        return any(each["value"].startswith(b"{") for each in found)

    def _next_generation(self, keys: Mapping[str, bytes], above: int) -> tuple[Header, Layout]:
        old = self._header
        seal = Seal.of(old.seal, self._secret, self) if old else Seal(self._secret)
        offset = max(old.offset if old else 0, above - self._position)
        sealed_keys = seal.close(msgspec.json.encode(keys), _KEYS)
        header = Header(formats.ETCD, new_id().decode()[:12], offset, seal.header, sealed_keys)
        return header, Layout(self._prefix, header, seal)

    def _header_unchanged(self) -> Message:
        return unchanged(header_key(self._prefix), self._header_revision)

    async def _switch(self, header: Header, layout: Layout, conditions: list[Message], more: list[Message]) -> None:
        written = {header_key(self._prefix): msgspec.json.encode(header), layout.epoch: b"", layout.last: new_id()}
        puts = [put(key, value) for key, value in written.items()]
        await self._call("Txn", {"compare": [self._header_unchanged(), *conditions], "success": puts + more})


def _batches(puts: Iterable[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    room = _BATCH_BYTES
    for each in puts:
        size = len(each["request_put"]["value"])
        if batch and (len(batch) == _BATCH_PUTS or size > room):
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(each)
        room -= size
    if batch:
        yield batch
