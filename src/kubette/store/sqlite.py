"""The store on SQLite. It holds current objects only: history starts anew when it is opened."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from kubette.api.ids import SECRETS
from kubette.api.objects import Key, Object
from kubette.base import formats
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.store.batches import batches
from kubette.store.contract import Change, Record, Unavailable
from kubette.store.memory import MemoryStore
from kubette.store.sealing import Seal, Secret, at_rest, in_use

_T = TypeVar("_T")

# A database gets the second format only with its first secret, so that until then an older kubette can open it.
_PLAIN_FORMAT, _SEALED_FORMAT = 1, 2
_PROBE_SECONDS = 1.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# A busy loop starves a writer thread, so commits run on the loop for as long as they are this quick.
_SLOW_COMMIT_SECONDS = 0.01
_MOST_BYTES_A_COMMIT = 2**20
# A request takes this many rounds of the loop from its socket to `swap`.
_ROUNDS_TO_THE_STORE, _MOST_GATHERING_SECONDS = 3, 0.02

_SETTINGS = f"""
PRAGMA journal_mode = WAL;
-- With a log this is the same as FULL. Where SQLite cannot have one it keeps its journal, and then FULL is not durable.
PRAGMA synchronous = EXTRA;
PRAGMA fullfsync = ON;
-- Otherwise the log never shrinks from what it grew to while a snapshot was being read.
PRAGMA journal_size_limit = {8 * 2**20};
"""

_CREATE = f"""
BEGIN;
CREATE TABLE objects (
    resource TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (resource, namespace, name)
);
CREATE TABLE counter (revision INTEGER NOT NULL);
INSERT INTO counter VALUES (1);
PRAGMA user_version = {_PLAIN_FORMAT};
COMMIT;
"""


class Damaged(UserError):
    """The database is not whole. One that is newer, encrypted or out of reach is not damaged."""


def _create_if_absent(path: Path) -> None:
    """In one step, so that an empty or missing file beside a log is always damage, and never a start cut short."""
    log = Path(f"{path}-wal")
    if path.exists() and not path.stat().st_size:
        raise ValueError("it is empty. Remove it to start a new cluster")
    if not path.exists():
        if log.exists() and log.stat().st_size:
            raise ValueError(f"it is missing. Put it back, or remove {log.name} too to start a new cluster")
        with closing(sqlite3.connect(":memory:")) as blank:
            blank.executescript(_CREATE)
            write_atomically(path, blank.serialize())


def refuse_newer_database(path: Path) -> None:
    """It only reads: a connection that may write folds a crash's log into the database as it closes."""
    # The version may be in the log. Where there is none, a plain reader would make one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
        formats.refuse_newer(path, database.execute("PRAGMA user_version").fetchone()[0], formats.DATABASE)


class SqliteStore(MemoryStore):
    """Writes that arrive together share one commit."""

    def __init__(self, path: Path, secret: Secret | None = None, *, seal_now: bool = True) -> None:
        """With a secret, the Secrets of a plain database are encrypted, unless `seal_now` is off."""
        self._path = path
        self._seal: Seal | None = None
        try:
            _create_if_absent(path)
            refuse_newer_database(path)
            self._db = sqlite3.connect(path, check_same_thread=False)
            try:
                self._load(secret)
                if secret and seal_now and not self._seal:
                    self._start_sealing(secret)
            except BaseException:
                self._db.close()
                raise
        except (sqlite3.Error, ValueError) as error:
            problem = f"cannot open the database {path}: {error}. It was left as it is"
            if isinstance(error, ValueError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                raise Damaged(f"{problem}. `kubette snapshot restore FILE` puts a snapshot in its place") from None
            raise UserError(problem) from None
        self._probe: asyncio.TimerHandle | None = None
        self._waiting: list[Change] = []
        self._told: dict[tuple[str, Key], list[asyncio.Future[str]]] = {}
        """Who waits to hear how the write of a key ends."""
        self._committer: asyncio.Task[None] | None = None
        self._commit_seconds = 0.0
        # Of its own, because large requests can keep all the shared threads busy.
        self._thread = ThreadPoolExecutor(1, "commits")

    def _load(self, secret: Secret | None) -> None:
        formats.refuse_newer(self._path, version := self._only("PRAGMA user_version", int), formats.DATABASE)
        if version < _PLAIN_FORMAT:
            raise ValueError("it is not kubette's")
        if version == _SEALED_FORMAT:
            self._seal = Seal.of(self._only("SELECT header FROM seal", bytes), secret, self._path)
        # As of one commit, even if a server is writing.
        self._db.execute("BEGIN")
        super().__init__(self._only("SELECT revision FROM counter", int))
        found: defaultdict[str, list[Record]] = defaultdict(list)
        namespaces: dict[str, str] = {}
        for resource, namespace, name, revision, data in self._db.execute("SELECT * FROM objects"):
            key = Key(namespaces.setdefault(namespace, namespace), name)
            found[resource].append(Record(key, revision, in_use(self._seal, resource, key, data)))
        # Counting goes through the index of keys, whose damage would otherwise show only in a later write.
        if self._only("SELECT count(*) FROM objects", int) != sum(map(len, found.values())):
            raise ValueError("it is damaged: its index does not match its objects")
        self._db.commit()
        for resource, records in found.items():
            self._table(resource).load(records)
        self._db.executescript(_SETTINGS)

    def _only(self, query: str, kind: type[_T]) -> _T:
        match self._db.execute(query).fetchall():
            case [(value,)] if isinstance(value, kind):
                return value
        raise ValueError(f"it is damaged: `{query}` does not give one value")

    def _start_sealing(self, secret: Secret) -> None:
        self._seal = Seal(secret)
        # Earlier states of Secrets linger in free pages and in the log. They go first, so that a crash leaves none.
        self._db.executescript("PRAGMA secure_delete = ON; VACUUM;")
        with self._db:
            self._db.execute("BEGIN")
            self._db.execute("CREATE TABLE seal (header BLOB NOT NULL)")
            self._db.execute("INSERT INTO seal VALUES (?)", (self._seal.header,))
            self._put((str(SECRETS), record) for record in self._table(str(SECRETS)).records.values())
            self._db.execute(f"PRAGMA user_version = {_SEALED_FORMAT}")
        self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")

    def _put(self, records: Iterable[tuple[str, Record]]) -> None:
        rows = [(name, *r.key, r.revision, at_rest(self._seal, name, r.key, r.data)) for name, r in records]
        # REPLACE moves a row to the end. Rows that grow in place, as pods do, would leave pages half empty.
        self._db.executemany("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?)", rows)

    async def swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        # What the key is at depends on how the write before this one ends.
        while (resource, key) in self._told:
            await self._outcome(resource, key)
        change = self._stage(resource, key, expected, obj)
        self._waiting.append(change)
        self._committer = self._committer or asyncio.create_task(self._commit_waiting())
        if failure := await self._outcome(resource, key):
            raise Unavailable(f"cannot write to {self._path}: {failure}")
        return change.record

    def _outcome(self, resource: str, key: Key) -> asyncio.Future[str]:
        self._told.setdefault((resource, key), []).append(outcome := asyncio.get_running_loop().create_future())
        return outcome

    def _try_again(self) -> None:
        """An empty commit shows that there is room again: nobody may send a write to a server that is not ready."""
        self._probe = None
        if self.failure and not self._committer:
            self._last_staged += 1
            self._committer = asyncio.create_task(self._commit_waiting())

    async def _commit_waiting(self) -> None:
        while True:
            await self._gather()
            batch = next(batches(self._waiting, attrgetter("record.data"), _MOST_BYTES_A_COMMIT), ())
            del self._waiting[: len(batch)]
            failure = self.failure = await self._store(batch)
            for change in batch:
                if not failure:
                    self._publish(change)
                for outcome in self._told.pop((change.resource, change.record.key)):
                    if not outcome.cancelled():
                        outcome.set_result(failure)
            if not self._waiting:
                break
        self._committer = None
        if self.failure and not self._probe:
            self._probe = asyncio.get_running_loop().call_later(_PROBE_SECONDS, self._try_again)

    async def _gather(self) -> None:
        """Let the requests that are already on their way get here. On an idle loop this takes microseconds."""
        give_up, quiet_rounds = time.monotonic() + _MOST_GATHERING_SECONDS, 0
        while quiet_rounds < _ROUNDS_TO_THE_STORE and time.monotonic() < give_up:
            before = len(self._waiting)
            await asyncio.sleep(0)
            quiet_rounds = quiet_rounds + 1 if len(self._waiting) == before else 0

    async def _store(self, batch: Sequence[Change]) -> str:
        """Returns why it failed, if it did."""
        try:
            # These only change pages in memory. In a thread, each row would wait for the interpreter's lock.
            self._put((c.resource, c.record) for c in batch if not c.deleted)
            if deleted := [(c.resource, *c.record.key) for c in batch if c.deleted]:
                self._db.executemany("DELETE FROM objects WHERE resource = ? AND namespace = ? AND name = ?", deleted)
            self._db.execute("UPDATE counter SET revision = ?", (self._last_staged,))
            if self._commit_seconds > _SLOW_COMMIT_SECONDS:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._commit)
            else:
                self._commit()
        except sqlite3.Error as error:
            # SQLite undoes the transaction by itself after some errors, and only the statement after others.
            with suppress(sqlite3.Error):
                self._db.rollback()
            return str(error)
        return ""

    def _commit(self) -> None:
        started = time.monotonic()
        self._db.commit()
        self._commit_seconds += (time.monotonic() - started - self._commit_seconds) / 8

    def overwrite(self, other: MemoryStore) -> None:
        """Make the database a copy of another store, in one commit. All that may follow is `close`."""
        try:
            with self._db:
                self._db.execute("DELETE FROM objects")
                self._put((name, record) for name, records in other.everything().items() for record in records)
                self._db.execute("UPDATE counter SET revision = ?", (other.revision,))
        except sqlite3.Error as error:
            raise UserError(f"cannot write to {self._path}: {error}. It was left as it is") from None

    async def close(self) -> None:
        if self._committer:
            await self._committer
        if self._probe:
            self._probe.cancel()
        self._thread.shutdown()
        self._db.close()
        await super().close()
