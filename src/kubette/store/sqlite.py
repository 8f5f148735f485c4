"""The store on SQLite. It holds current objects only: history starts anew when it is opened."""

import asyncio
import itertools
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubette.api.objects import Key, Object
from kubette.base.errors import UserError
from kubette.store.contract import Change, Record, Unavailable
from kubette.store.memory import MemoryStore

FORMAT_VERSION = 1

# A busy loop starves a writer thread, so commits run on the loop for as long as they are this quick.
_SLOW_COMMIT_SECONDS = 0.01

_CREATE = f"""
BEGIN;
CREATE TABLE objects (
    resource TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (resource, namespace, name)
);
CREATE TABLE counter (revision INTEGER NOT NULL);
INSERT INTO counter VALUES (1);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class SqliteStore(MemoryStore):
    """Writes that arrive together share one commit."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, check_same_thread=False)
            try:
                self._load()
            except BaseException:
                self._db.close()
                raise
        except sqlite3.Error as error:
            raise UserError(f"cannot open the database {path}: {error}. It was left as it is") from None
        self._waiting: list[Change] = []
        self._outcomes: dict[tuple[str, Key], asyncio.Future[str]] = {}
        self._committer: asyncio.Task[None] | None = None
        self._commit_seconds = 0.0
        # Of its own, because large requests can keep all the shared threads busy.
        self._thread = ThreadPoolExecutor(1, "commits")

    def _load(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise UserError(f"{self._path} has format {version}, which needs a newer kubette than this one")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")
        if version == 0:
            self._db.executescript(_CREATE)
        super().__init__(self._db.execute("SELECT revision FROM counter").fetchone()[0])
        rows = self._db.execute("SELECT resource, namespace, name, revision, data FROM objects ORDER BY resource")
        for resource, group in itertools.groupby(rows, key=lambda row: row[0]):
            self._table(resource).load(Record(Key(row[1], row[2]), row[3], row[4]) for row in group)

    async def swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        # What the key is at depends on how the write before this one ends.
        while earlier := self._outcomes.get((resource, key)):
            await asyncio.shield(earlier)
        change = self._stage(resource, key, expected, obj)
        self._waiting.append(change)
        outcome = self._outcomes[resource, key] = asyncio.get_running_loop().create_future()
        self._committer = self._committer or asyncio.create_task(self._commit_waiting())
        if failure := await asyncio.shield(outcome):
            raise Unavailable(f"cannot write to {self._path}: {failure}")
        return change.record

    async def _commit_waiting(self) -> None:
        while batch := self._waiting:
            self._waiting = []
            slow = self._commit_seconds > _SLOW_COMMIT_SECONDS
            in_thread = asyncio.get_running_loop().run_in_executor
            failure = self.failure = await in_thread(self._thread, self._commit, batch) if slow else self._commit(batch)
            for change in batch:
                if not failure:
                    self._publish(change)
                self._outcomes.pop((change.resource, change.record.key)).set_result(failure)
        self._committer = None

    def _commit(self, batch: list[Change]) -> str:
        """Returns why it failed, if it did."""
        started = time.monotonic()
        try:
            with self._db:
                self._db.executemany(
                    "INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?)",
                    [(c.resource, *c.record.key, c.record.revision, c.record.data) for c in batch if not c.deleted],
                )
                self._db.executemany(
                    "DELETE FROM objects WHERE resource = ? AND namespace = ? AND name = ?",
                    [(c.resource, *c.record.key) for c in batch if c.deleted],
                )
                self._db.execute("UPDATE counter SET revision = ?", (batch[-1].record.revision,))
        except sqlite3.Error as error:
            return str(error)
        self._commit_seconds += (time.monotonic() - started - self._commit_seconds) / 8
        return ""

    def overwrite(self, other: MemoryStore) -> None:
        """Make the database a copy of another store, in one commit. All that may follow is `close`."""
        rows = [(name, *r.key, r.revision, r.data) for name, records in other.everything().items() for r in records]
        try:
            with self._db:
                self._db.execute("DELETE FROM objects")
                self._db.executemany("INSERT INTO objects VALUES (?, ?, ?, ?, ?)", rows)
                self._db.execute("UPDATE counter SET revision = ?", (other.revision,))
        except sqlite3.Error as error:
            raise UserError(f"cannot write to {self._path}: {error}. It was left as it is") from None

    async def close(self) -> None:
        if self._committer:
            await self._committer
        self._thread.shutdown()
        self._db.close()
        await super().close()
