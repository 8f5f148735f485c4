import asyncio
import contextlib
import sqlite3

import pytest

from kubette.api.objects import Key
from kubette.base.errors import UserError
from kubette.store import sqlite
from kubette.store.contract import Compacted, Unavailable
from kubette.store.sealing import Secret
from kubette.store.sqlite import SqliteStore
from tests.support.etcd import eventually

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
    await eventually(lambda: not store.failure)
    await store.swap("things", key, 0, THING)
    await store.close()


def test_a_damaged_or_newer_database_is_refused_and_left_alone(tmp_path):
    (damaged := tmp_path / "damaged").write_bytes(b"not a database" * 100)
    with contextlib.closing(sqlite3.connect(newer := tmp_path / "newer")) as database:
        database.execute("PRAGMA user_version = 99")
    (emptied := tmp_path / "emptied").touch()
    causes = {damaged: "not a database", newer: "needs a newer kubette", emptied: "it is empty"}
    for name, statement, cause in (
        ("foreign", "PRAGMA user_version = 0", "not kubette's"),
        ("uncounted", "DELETE FROM counter", "damaged"),
        ("garbled", "INSERT INTO objects VALUES ('things', '', 'a', 1, x'7b00')", "things/a is not JSON"),
    ):
        asyncio.run(SqliteStore(tmp_path / name).close())
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as database:
            database.executescript(statement)
        causes[tmp_path / name] = cause
    for path, cause in causes.items():
        before = path.read_bytes()
        with pytest.raises(UserError, match=cause):
            SqliteStore(path)
        assert path.read_bytes() == before


async def test_a_secret_encrypts_the_secrets_that_are_there_and_those_to_come(tmp_path):
    def secret(content):
        (file := tmp_path / "secret").write_bytes(content)
        return Secret.read(file)

    def readable():
        return [file.name for file in tmp_path.glob("db*") if b"hunter2" in file.read_bytes()]

    def version():
        with contextlib.closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    path, password = tmp_path / "db", THING | {"data": "hunter2" * 2000}
    store = SqliteStore(path)
    kept, gone = [await store.swap("secrets", Key("default", name), 0, password) for name in "ab"]
    await store.swap("secrets", gone.key, gone.revision, None)
    await store.close()
    assert (readable(), version()) == (["db"], 1)

    store = SqliteStore(path, secret(b"correct horse battery"))
    later = await store.swap("secrets", Key("default", "c"), 0, password)
    assert (readable(), version()) == ([], 2)
    await store.close()

    for wrong, cause in ((None, "Give its secret with --secret-file"), (secret(b"x" * 20), "holds the wrong secret")):
        with pytest.raises(UserError, match=cause):
            SqliteStore(path, wrong)
    with pytest.raises(UserError, match="must have 16 to 4096 bytes"):
        secret(b"\r\n")
    store = SqliteStore(path, secret(b"\xef\xbb\xbfcorrect horse battery\r\n"))
    assert [record.data for record in (await store.scan("secrets")).records] == [kept.data, later.data]
    await store.close()
