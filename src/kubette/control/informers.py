"""Informers keep caches up to date by listing and watching."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, uid_of
from kubette.api.replies import Document, Event
from kubette.api.status import ApiError, Expired, NotFound
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.journal import Written
from kubette.control.cache import Cache
from kubette.control.decoding import Decoded

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
OBJECTS_PER_TURN = 100


class Informer:
    def __init__(
        self, client: Client, clock: Clock, cache: Cache, resource: ResourceId, namespace: str, fields: str
    ) -> None:
        self.cache = cache
        self.synced = False
        self.stopped = False
        self.needed = False
        """Whether to wait for its first list even while listing fails."""
        self._failed = False
        self._client, self._clock = client, clock
        self._resource, self._namespace, self._fields = resource, namespace, fields
        self._revision = 0
        self._progress: asyncio.Event | None = None
        self._showing = False

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._follow()
                except Expired:
                    continue
                except NotFound:
                    # A resource that is not served has no objects.
                    await self._replace(())
                    self._advance(0)
                except ApiError as error:
                    log.info("cannot watch %s: %s", self._resource, error)
                except Exception:
                    log.exception("watching %s failed", self._resource)
                self._failed = True
                self._announce()
                await self._clock.sleep(_RETRY_SECONDS)
        finally:
            self.stopped = True
            self._announce()

    def finish(self) -> None:
        """Its resource is gone, and with it the objects."""
        self.stopped = True
        self._announce()
        for key in self.cache:
            self._store(key, None)

    async def progress(self) -> None:
        """Wait for the next batch of changes."""
        self._progress = self._progress or asyncio.Event()
        await self._progress.wait()

    async def started(self) -> None:
        """Wait until all who follow the cache have seen its first list."""
        while self._showing or not (self.synced or self.stopped or (self._failed and not self.needed)):
            await self.progress()

    def serve_latecomers(self, tasks: Tasks) -> None:
        if self.cache.has_latecomers and not self._showing:
            self._showing, label = True, f"indexing {self._resource}"
            self._clock.count(tasks.spawn(self._show_latecomers(), label), label)

    async def _show_latecomers(self) -> None:
        shown = 0
        while self.cache.has_latecomers:
            try:
                self.cache.show_latecomers()
            except Exception:
                log.exception("an observer of %s failed", self._resource)
            if (shown := shown + 1) % OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)
        self._showing = False
        self._announce()

    def shows(self, write: Written) -> bool:
        """Whether the cache has caught up with a write."""
        if self.stopped or not self.synced or self._revision >= write.revision > 0:
            return True
        if write.revision and not (self._fields or self._namespace):
            return False
        if not (write.revision or write.deleted_uid) or (held := self.cache.documents.get(write.key)) is None:
            return True
        return held.revision >= write.revision if write.revision else uid_of(held.decode()) != write.deleted_uid

    async def _follow(self) -> None:
        """List, then watch from there for as long as that can be done."""
        label = f"listing {self._resource}"
        with self._clock.busy(label):
            listing = await self._client.listing(self._resource, self._namespace, fields=self._fields)
            await self._replace(listing.documents)
            self._advance(int(listing.metadata["resourceVersion"]))
        while True:
            watch = await self._client.watch(self._resource, self._namespace, fields=self._fields, since=self._revision)
            with closing(watch):
                while events := await watch.next():
                    self._apply(events)

    async def _replace(self, documents: Sequence[Document]) -> None:
        if self.cache:
            for key in sorted(self.cache.documents.keys() - {document.key for document in documents}):
                self._store(key, None)
        for count, document in enumerate(documents, 1):
            held = self.cache.documents.get(document.key)
            if held is None or held.revision != document.revision:
                self._store(document.key, document)
            if count % OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def _apply(self, events: Sequence[Event]) -> None:
        for kind, document in events:
            if kind == "ERROR":
                raise ApiError.from_status(document.decode())
            if kind != "BOOKMARK":
                self._store(document.key, None if kind == "DELETED" else document)
        self._advance(events[-1].document.revision)

    def _store(self, key: Key, document: Document | None) -> None:
        try:
            self.cache.store(key, document)
        except Exception:
            # One object that an observer cannot read must not stop the cache for all others.
            log.exception("an observer of %s failed on %s", self._resource, key)

    def _advance(self, revision: int) -> None:
        self._revision, self.synced = revision, True
        self._announce()

    def _announce(self) -> None:
        if self._progress:
            self._progress.set()
            self._progress = None


class Informers:
    """Shares one informer among all who ask for the same objects."""

    def __init__(self, client: Client, clock: Clock, tasks: Tasks, decoded: Decoded | None = None) -> None:
        self._client, self._clock, self._tasks = client, clock, tasks
        self.decoded = decoded or Decoded()
        self._running: dict[ResourceId, dict[tuple[str, str], tuple[Informer, asyncio.Task[None]]]] = {}

    def __getitem__(self, resource: ResourceId) -> Cache:
        return self.informer(resource).cache

    def informer(self, resource: ResourceId, namespace: str = "", fields: str = "", *, needed: bool = True) -> Informer:
        """Starts it, if this is the first use. Its cache is empty until it has synced.

        One that is not `needed` holds up nobody while it fails, as a custom resource does until its webhook runs.
        """
        running = self._running.setdefault(resource, {})
        if (namespace, fields) not in running:
            informer = Informer(self._client, self._clock, Cache(self.decoded), resource, namespace, fields)
            running[namespace, fields] = informer, self._tasks.spawn(informer.run(), f"informer of {resource}")
        informer = running[namespace, fields][0]
        informer.needed |= needed
        return informer

    def stop(self, resource: ResourceId) -> None:
        """For a resource that is no longer served."""
        for informer, task in self._running.pop(resource, {}).values():
            task.cancel()
            informer.finish()

    @contextmanager
    def gradually(self) -> Iterator[None]:
        """Indexes, views and observers that are added to a large cache in this block see it fill, as at a start.

        So they do not hold the loop, and are complete once `synced` returns. The block must not wait.
        """
        large = [informer for informer in self._all() if len(informer.cache) > OBJECTS_PER_TURN]
        try:
            with ExitStack() as stack:
                for informer in large:
                    stack.enter_context(informer.cache.admitting_late())
                yield
        finally:
            for informer in large:
                informer.serve_latecomers(self._tasks)

    def _all(self) -> list[Informer]:
        return [informer for running in self._running.values() for informer, _ in running.values()]

    async def synced(self) -> None:
        """Wait until each informer that has been asked for so far holds its first list."""
        for informer in self._all():
            await informer.started()

    async def caught_up(self, writes: Sequence[Written]) -> None:
        for write in writes:
            for informer, _ in list(self._running.get(write.resource, {}).values()):
                while not informer.shows(write):
                    await informer.progress()
