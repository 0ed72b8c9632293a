"""The inventory for the event loop. All database work happens in threads, one of them writing."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, select

from muster_hub.inventory import finder, reader
from muster_hub.inventory.database import Database
from muster_hub.inventory.edits import Edit, Evict
from muster_hub.inventory.exports import CONCERNED, News, news_of
from muster_hub.inventory.feed import Feed
from muster_hub.inventory.schema import about
from muster_hub.inventory.search import Search
from muster_hub.inventory.writer import Writer, drop_unused_terms
from muster_proto.kinds import Kind, Reported

T = TypeVar("T")
Batch = tuple[str, list[bytes]]


class Inventory:
    def __init__(self, path: Path) -> None:
        self._loop = asyncio.get_running_loop()
        self._database = Database(path, on_reset=self._was_reset)
        self._writing = ThreadPoolExecutor(1, "inventory-writer")
        self._comparing = ThreadPoolExecutor(1, "inventory-comparer")
        # Held by each write, so that a watch can begin exactly between two of them.
        self._committing = threading.Lock()
        self._feeds: set[Feed] = set()
        self.on_reset: Callable[[], None] = lambda: None
        self.on_news: Callable[[News], None] = lambda _: None

    def close(self) -> None:
        for threads in (self._writing, self._comparing):
            threads.shutdown(cancel_futures=True)
        self._database.close()

    async def write(self, member: str, cluster_id: str, edit: Edit) -> None:
        """Edits are applied in the order of the calls."""
        await self._loop.run_in_executor(self._writing, self._write, member, cluster_id, edit)

    async def forget(self, member: str) -> None:
        await self.write(member, "", Evict())

    async def tidy(self) -> None:
        await self._loop.run_in_executor(self._writing, self._with_connection, drop_unused_terms)

    async def differing(self, member: str, kind: str, digests: Sequence[int]) -> list[int]:
        def compare(db: Connection) -> list[int]:
            db.exec_driver_sql("PRAGMA shrink_memory")  # Cached pages would hide damage on disk.
            return reader.differing(db, member, kind, digests)

        return await self._loop.run_in_executor(self._comparing, self._with_connection, compare)

    async def read(self, reading: Callable[[Connection], T]) -> T:
        """In one transaction, so all that it reads is of one moment."""
        return await asyncio.to_thread(self._with_connection, reading)

    async def counts(self, member: str) -> dict[str, int]:
        return await self.read(lambda db: reader.counts(db, member))

    async def other_kinds(self) -> list[Kind[Reported]]:
        return await self.read(reader.other_kinds)

    async def members(self) -> set[str]:
        return await self.read(reader.members)

    @asynccontextmanager
    async def finding(
        self, search: Search, feed: Feed | None = None
    ) -> AsyncIterator[AsyncIterator[Batch]]:
        """The matches as of one moment. `feed` gets every change after that moment."""
        found = self._find(search, feed)
        thread = ThreadPoolExecutor(1, "inventory-query")

        async def stream() -> AsyncIterator[Batch]:
            while batch := await self._loop.run_in_executor(thread, next, found, None):
                yield batch

        try:
            yield stream()
        finally:
            # In the query's thread, so after any step of `found` that is still running.
            thread.submit(found.close)
            if feed:
                thread.submit(self._feeds.discard, feed)
            thread.shutdown(wait=False)

    def _find(self, search: Search, feed: Feed | None) -> Generator[Batch]:
        with self._database.transaction() as db:
            if feed:
                with self._committing:
                    db.scalar(select(about))  # The first read fixes what the transaction sees.
                    self._feeds.add(feed)
            yield from finder.find(db, search)

    def _write(self, member: str, cluster_id: str, edit: Edit) -> None:
        with self._committing, self._database.transaction() as db:
            feeds = list(self._feeds)
            observed = CONCERNED.union(*(feed.search.depends_on for feed in feeds))
            writer = Writer(db, member, cluster_id, observed=observed)
            writer.apply(edit)
        # From this thread, because the caller may have been cancelled by now.
        if news := news_of(member, edit, writer):
            self._loop.call_soon_threadsafe(self.on_news, news)
        for feed in feeds:
            if feed.is_named_by(edit):  # The query was read without knowing the kind's scope.
                self._loop.call_soon_threadsafe(feed.close, "the kind has just been installed")
            elif feed.is_outdated_by(member, writer):
                self._loop.call_soon_threadsafe(feed.relist)
            elif messages := feed.translate(member, writer.differences):
                self._loop.call_soon_threadsafe(feed.push, messages)

    def _with_connection(self, use: Callable[[Connection], T]) -> T:
        with self._database.transaction() as db:
            return use(db)

    def _was_reset(self) -> None:
        for feed in list(self._feeds):
            self._loop.call_soon_threadsafe(feed.close, "the inventory is being rebuilt")
        self._loop.call_soon_threadsafe(self.on_reset)
