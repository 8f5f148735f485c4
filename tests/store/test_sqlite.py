import asyncio
import contextlib
import sqlite3

import pytest

from kubette.api.objects import Key
from kubette.base.errors import UserError
from kubette.store import sqlite
from kubette.store.contract import Compacted, Unavailable
from kubette.store.sqlite import SqliteStore

THING = {"metadata": {}}


@pytest.mark.parametrize("slow_seconds", [1, -1], ids=["on the loop", "in a thread"])
async def test_objects_and_the_revision_of_a_deletion_outlive_a_restart(tmp_path, monkeypatch, slow_seconds):
    monkeypatch.setattr(sqlite, "_SLOW_COMMIT_SECONDS", slow_seconds)
    store = SqliteStore(tmp_path / "db")
    kept, gone = await asyncio.gather(*(store.swap("things", Key("", name), 0, THING) for name in "ab"))
    last = await store.swap("things", gone.key, gone.revision, None)
    await store.close()
    store = SqliteStore(tmp_path / "db")
    assert [record.data for record in (await store.scan("things")).records] == [kept.data]
    assert (await store.swap("things", gone.key, 0, THING)).revision > last.revision
    with pytest.raises(Compacted):
        store.changes("things", kept.revision)
    await store.close()


async def test_a_write_that_cannot_be_stored_is_not_seen_and_service_resumes(tmp_path):
    store, key = SqliteStore(tmp_path / "db"), Key("", "a")
    store._db.execute("PRAGMA max_page_count = 5")
    with pytest.raises(Unavailable, match="disk is full"):
        await store.swap("things", key, 0, THING | {"filler": "x" * 100_000})
    assert store.failure
    assert await store.get("things", key) is None
    await store.swap("things", key, 0, THING)
    assert not store.failure
    await store.close()


def test_a_damaged_or_newer_database_is_refused_and_left_alone(tmp_path):
    (damaged := tmp_path / "damaged").write_bytes(b"not a database" * 100)
    with contextlib.closing(sqlite3.connect(newer := tmp_path / "newer")) as database:
        database.execute("PRAGMA user_version = 99")
    for path, cause in ((damaged, "not a database"), (newer, "needs a newer kubette")):
        before = path.read_bytes()
        with pytest.raises(UserError, match=cause):
            SqliteStore(path)
        assert path.read_bytes() == before
