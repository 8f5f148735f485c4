"""Saves a stored cluster to a snapshot and puts one back, on either store. Each returns where the cluster is."""

import asyncio
import logging
import tempfile
from contextlib import suppress
from pathlib import Path

from kubette.api.ids import LEASES
from kubette.base.clock import system_time
from kubette.base.errors import UserError
from kubette.cluster.components import CONTROLLERS_NAME, SCHEDULER_NAME
from kubette.cluster.data_dir import DataDir
from kubette.cluster.election import lease_of
from kubette.cluster.keys import local_pems, read_keys, replace_pems
from kubette.cluster.settings import Settings
from kubette.cluster.snapshots import (
    Snapshot,
    keys_of,
    objects_of,
    pour,
    read_snapshot,
    revision_of,
    take_snapshot,
    write_snapshot,
)
from kubette.cluster.stores import etcd_site, secret_of
from kubette.kinds.service import servers
from kubette.store import sqlite
from kubette.store.contract import Record, Store
from kubette.store.memory import MemoryStore
from kubette.store.sqlite import SqliteStore

log = logging.getLogger(__name__)

# A damaged database does not say how far it had got, and no revision may be used again.
_LOST_REVISIONS = 10**9


def _outlives_servers(resource: str, record: Record) -> bool:
    is_election = resource == str(LEASES) and record.key in map(lease_of, (CONTROLLERS_NAME, SCHEDULER_NAME))
    return resource != servers.SERVER_RECORDS and not is_election


async def save_cluster(settings: Settings, path: Path) -> str:
    """The cluster may be running: the store is read as of one revision."""
    if not path.parent.is_dir():
        raise UserError(f"there is no folder {path.parent}")
    secret = secret_of(settings)

    async def save(store: MemoryStore, pems: dict[str, bytes]) -> None:
        snapshot = take_snapshot(store, system_time(), pems, _outlives_servers)
        await store.close()
        write_snapshot(snapshot, path, secret)

    if settings.etcd:
        async with etcd_site(settings) as site:
            if not await site.holds_cluster():
                raise UserError(f"{site} holds no cluster. Choose another --etcd-prefix")
            await save(*await site.open())
            return str(site)
    data_dir = _data_dir(settings)
    if not data_dir.database.exists():
        raise UserError(f"{data_dir.path} holds no cluster. Choose another --data-dir")
    data_dir.prepare()
    await save(SqliteStore(data_dir.database, secret, seal_now=False), local_pems(data_dir))
    return str(data_dir.path)


async def restore_cluster(settings: Settings, path: Path) -> str:
    """A snapshot without keys leaves the cluster those that it has."""
    snapshot = read_snapshot(path, secret_of(settings))
    if keys_of(snapshot):
        read_keys(keys_of(snapshot))
    return await (_restore_to_etcd if settings.etcd else _restore_to_sqlite)(settings, snapshot)


async def _restore_to_sqlite(settings: Settings, snapshot: Snapshot) -> str:
    data_dir = _data_dir(settings)
    with data_dir.claimed():
        revision = revision_of(snapshot)
        try:
            store = SqliteStore(data_dir.database, secret_of(settings))
        except sqlite.Damaged:
            _set_database_aside(data_dir)
            store, revision = SqliteStore(data_dir.database, secret_of(settings)), revision + _LOST_REVISIONS
        try:
            restored = MemoryStore(max(store.revision, revision) + 1)
            await pour(snapshot, restored)
            store.overwrite(restored)
        finally:
            await store.close()
        if keys_of(snapshot):
            replace_pems(data_dir, keys_of(snapshot))
    return str(data_dir.path)


def _set_database_aside(data_dir: DataDir) -> None:
    folder = Path(tempfile.mkdtemp(prefix="damaged-", dir=data_dir.path))
    for file in data_dir.database_files():
        file.rename(folder / file.name)
    log.warning("the database was damaged. Its files are kept in %s", folder)


async def _restore_to_etcd(settings: Settings, snapshot: Snapshot) -> str:
    from kubette.store.etcd.site import Damaged

    pems = keys_of(snapshot)
    async with etcd_site(settings) as site:
        if await site.holds_cluster():
            with suppress(Damaged):  # That is what a snapshot is for.
                store, present = await site.open()
                pems = pems or present
                try:
                    await _require_stopped(store)
                finally:
                    await store.close()
        await site.restore(objects_of(snapshot), pems or local_pems(None), revision_of(snapshot))
        return str(site)


async def _require_stopped(store: Store) -> None:
    """A server that was killed leaves its record behind, so only a renewal shows that one runs."""
    if listed := await servers.live_servers(store):
        renewed = asyncio.Event()
        store.subscribe(servers.SERVER_RECORDS, lambda change: None if change.deleted else renewed.set())
        with suppress(TimeoutError):
            await asyncio.wait_for(renewed.wait(), 2 * servers.RENEW_SECONDS)
            named = ", ".join(f"{host}:{port}" for host, port in listed)
            raise UserError(f"servers are using this store ({named}). Stop them all first")


def _data_dir(settings: Settings) -> DataDir:
    assert settings.data_dir
    return DataDir(settings.data_dir)
