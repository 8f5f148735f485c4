"""`kubette snapshot`."""

import argparse
import asyncio

from kubette.base.clock import system_time
from kubette.base.errors import UserError
from kubette.cluster.data_dir import DataDir
from kubette.cluster.snapshots import Snapshot, pour, revision_of, take_snapshot
from kubette.store.memory import MemoryStore
from kubette.store.sqlite import SqliteStore


def save(options: argparse.Namespace) -> None:
    """The cluster may be running: the database is read as of one commit."""
    data_dir = DataDir(options.data_dir)
    if not data_dir.database.exists():
        raise UserError(f"{data_dir.path} holds no cluster. Choose another --data-dir")
    if not options.file.parent.is_dir():
        raise UserError(f"there is no folder {options.file.parent}")
    data_dir.prepare()
    store = SqliteStore(data_dir.database)
    snapshot = take_snapshot(store, system_time())
    asyncio.run(store.close())
    snapshot.save(options.file)
    print(f"Saved the objects of {data_dir.path} to {options.file}")


def restore(options: argparse.Namespace) -> None:
    snapshot, data_dir = Snapshot.load(options.file), DataDir(options.data_dir)
    with data_dir.claimed():
        asyncio.run(_overwrite(SqliteStore(data_dir.database), snapshot))
    print(f"Restored {options.file} to {data_dir.path}")


async def _overwrite(store: SqliteStore, snapshot: Snapshot) -> None:
    try:
        restored = MemoryStore(max(store.revision, revision_of(snapshot)) + 1)
        await pour(snapshot, restored)
        store.overwrite(restored)
    finally:
        await store.close()
