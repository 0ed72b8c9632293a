"""The inventory for the event loop. All database work happens in threads."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

import structlog
import tenacity
from sqlalchemy import Connection

from muster_hub.inventory import reader
from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.edits import Claim, Edit, Evict, Replace, Seat
from muster_hub.inventory.errors import THROUGH_OUTAGES, InventoryError, Outage
from muster_hub.inventory.exports import CONCERNED, News, news_of
from muster_hub.inventory.finding import finder
from muster_hub.inventory.finding.feed import Feed
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.stores.store import Store
from muster_hub.inventory.writing.committer import Committer
from muster_proto.kinds import Kind, Reported

log = structlog.get_logger()

T = TypeVar("T")
Batch = tuple[str, list[bytes]]

_READERS = 2
_BRIEF_OUTAGE_SECONDS = 10


class Inventory:
    """Use as `async with Inventory(store) as inventory`."""

    def __init__(self, store: Store) -> None:
        self._loop = asyncio.get_running_loop()
        self._store = store
        store.listener = self
        self.replica = secrets.token_hex(8)
        self._reading = ThreadPoolExecutor(_READERS, "inventory-reader")
        self._comparing = ThreadPoolExecutor(1, "inventory-comparer")
        # Held while a commit is passed on, so that a watch can begin exactly between two.
        self._passing_on = threading.RLock()
        self._committer = Committer(
            store, replica=self.replica, lock=self._passing_on, observes=self._observes
        )
        self._counts: dict[str, asyncio.Future[dict[str, int]]] = {}
        self._feeds: set[Feed] = set()
        self.is_up = asyncio.Event()
        self.on_reset: Callable[[], None] = lambda: None
        self.on_gap: Callable[[], None] = lambda: None
        """Commits may have gone unheard."""
        self.on_news: Callable[[News], None] = lambda _: None
        self.on_bulletin: Callable[[Bulletin], None] = lambda _: None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._committer.close()
        for threads in (self._reading, self._comparing):
            threads.shutdown(cancel_futures=True, wait=not self.is_shared)
        self._store.close()

    async def open(self) -> None:
        """Waits for a database that is away."""

        def tell(attempt: tenacity.RetryCallState) -> None:
            if attempt.outcome and attempt.attempt_number % 30 == 1:
                log.warning("waiting for the database", error=str(attempt.outcome.exception()))

        retrying = tenacity.AsyncRetrying(**THROUGH_OUTAGES, before_sleep=tell)
        await retrying(asyncio.to_thread, self._store.open)
        self._committer.start()
        await self.is_up.wait()

    @property
    def is_shared(self) -> bool:
        return self._store.is_shared

    def claim(self, seat: Seat, presence: bytes | None = None) -> None:
        """If it fails, so does the session's next write."""
        self.write_soon(seat, Claim(presence))

    def write_soon(self, seat: Seat, edit: Edit) -> None:
        self._committer.submit(seat, edit, None)

    def write(self, seat: Seat, edit: Edit) -> asyncio.Future[None]:
        """Edits are applied in the order of the calls. One waits for a database that is away."""
        self._committer.submit(seat, edit, done := self._loop.create_future())
        if isinstance(edit, Replace):  # Its bulletin may come later.
            done.add_done_callback(lambda _: self._counts.pop(seat.member, None))
        return done

    async def forget(self, member: str, *, but: str = "") -> None:
        """Forgets what any cluster has reported under this name, `but` the one of this ID.

        A database that is away or failing holds nothing up: the edit waits, or tidying does it.
        """
        forgotten = self.write(Seat(member, but), Evict())
        with contextlib.suppress(TimeoutError, InventoryError):
            await asyncio.wait_for(forgotten, _BRIEF_OUTAGE_SECONDS * self.is_up.is_set())

    async def tidy(self) -> None:
        await asyncio.to_thread(self._committer.tidy)

    async def differing(self, member: str, kind: str, digests: Sequence[int]) -> list[int]:
        def compare(db: Connection) -> list[int]:
            self._store.distrust_caches(db)
            return reader.differing(db, member, kind, digests)

        return await self._despite_outage(self._comparing, compare, seconds=float("inf"))

    async def read(self, reading: Callable[[Connection], T], *, seconds: float = 0) -> T:
        """All that it reads is of one moment. It waits out `seconds` of an outage."""
        return await self._despite_outage(self._reading, reading, seconds=seconds)

    async def counts(self, member: str) -> dict[str, int]:
        """Remembered until a commit changes them."""
        if (known := self._counts.get(member)) is not None and known.done():
            return known.result()
        self._counts[member] = known = self._loop.create_future()
        known.set_result(await self.read(lambda db: reader.counts(db, member)))
        return known.result()

    async def other_kinds(self) -> list[Kind[Reported]]:
        return await self.read(reader.other_kinds, seconds=_BRIEF_OUTAGE_SECONDS)

    async def members(self) -> set[str]:
        return await self.read(reader.members)

    @asynccontextmanager
    async def finding(
        self, search: Search, feed: Feed | None = None
    ) -> AsyncIterator[AsyncIterator[Batch]]:
        """The matches as of one moment. `feed` gets every change after that moment."""
        await self.wait_up()
        found = self._find(search, feed)
        thread = ThreadPoolExecutor(1, "inventory-query")

        async def stream() -> AsyncIterator[Batch]:
            while batch := await self._loop.run_in_executor(thread, next, found, None):
                yield batch

        try:
            await self._loop.run_in_executor(thread, next, found)
            yield stream()
        finally:
            # In the query's thread, so after any step of `found` that is still running.
            thread.submit(found.close)
            if feed:
                thread.submit(self._feeds.discard, feed)
            thread.shutdown(wait=False)

    async def wait_up(self) -> None:
        """A restart of the database is waited out. A longer outage is the caller's to know of."""
        try:
            async with asyncio.timeout(_BRIEF_OUTAGE_SECONDS):
                await self.is_up.wait()
        except TimeoutError as error:
            raise Outage("its database is away") from error

    def _find(self, search: Search, feed: Feed | None) -> Generator[Batch]:
        """Its first step fixes the moment, and yields nothing of worth."""
        with contextlib.ExitStack() as stack:
            with self._passing_on if feed else contextlib.nullcontext():
                db = stack.enter_context(self._store.reading())
                if feed:
                    feed.begin_after(reader.versions(db))
                    self._feeds.add(feed)
            yield "", []
            yield from finder.find(db, search)

    async def _despite_outage(
        self, threads: ThreadPoolExecutor, use: Callable[[Connection], T], *, seconds: float
    ) -> T:
        def read() -> T:
            with self._store.reading() as db:
                return use(db)

        async def attempt() -> T:
            return await self._loop.run_in_executor(threads, read)

        if not (seconds and self.is_shared):
            return await attempt()
        stop = tenacity.stop_after_delay(seconds)
        return await tenacity.AsyncRetrying(**THROUGH_OUTAGES, stop=stop)(attempt)

    def _observes(self, member: str, kind: str) -> bool:
        """What other replicas watch is not known here."""
        searches = (feed.search for feed in list(self._feeds))
        watched = (kind in each.depends_on and each.covers(member) for each in searches)
        return self.is_shared or kind in CONCERNED or any(watched)

    def _soon(self, call: Callable[..., object], *args: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, as the hub stops.
            self._loop.call_soon_threadsafe(call, *args)

    def _end_feeds(self, why: str) -> None:
        self._counts.clear()
        for feed in list(self._feeds):
            self._soon(feed.close, why)

    # The store's listener.

    def heard(self, bulletin: Bulletin) -> None:
        with self._passing_on:
            for feed in list(self._feeds):
                if effect := feed.effect_of(bulletin.changes):
                    self._soon(effect)
        for change in bulletin.changes:
            if change.has_objects or change.known_or_forgotten:
                self._counts.pop(change.member, None)
        self._soon(self._pass_on, list(filter(None, map(news_of, bulletin.changes))), bulletin)

    def _pass_on(self, news: list[News], bulletin: Bulletin) -> None:
        for each in news:
            self.on_news(each)
        if self.is_shared:
            self.on_bulletin(bulletin)

    def was_reset(self) -> None:
        self._end_feeds("the inventory is being rebuilt")
        self._soon(lambda: self.on_reset())

    def went_away(self) -> None:
        self._soon(self.is_up.clear)
        self._end_feeds("its database is away")

    def came_back(self) -> None:
        self._end_feeds("its database was away")
        self._soon(lambda: self.on_gap())
        self._soon(self.is_up.set)
