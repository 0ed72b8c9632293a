"""One running `Find`: a list, and for a watch the changes after it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from grpc import StatusCode

from muster_hub.inventory.finding.feed import Feed
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.inventory import Batch, Inventory
from muster_hub.link.sessions import Sessions
from muster_hub.queries.view import View
from muster_hub.refusal import Refusal
from muster_proto.names_pb2 import Names
from muster_proto.query_pb2 import Answer, Coverage, Listed, Listing, Objects

# An open list keeps SQLite from reclaiming its log, so it may not last for ever.
_LIST_SECONDS = 600
# Looking at every member, or listing again, happens at most this often however busy the fleet is.
_REVIEW_SECONDS = 0.25


class Finding:
    def __init__(
        self,
        search: Search,
        view: View,
        *,
        inventory: Inventory,
        sessions: Sessions,
        write: Callable[[Answer], Awaitable[None]],
    ) -> None:
        self._search = search
        self._view = view
        self._inventory = inventory
        self._sessions = sessions
        self._write = write
        self._members: frozenset[str] = frozenset()
        self._coverage = Coverage()
        self._feed: Feed | None = None
        self._review: asyncio.TimerHandle | None = None
        self._review_due = False

    async def run(self, *, watch: bool) -> None:
        while True:
            self._members = await self._view.members()
            search = replace(
                self._search, members=None if self._view.is_everyone else self._members
            )
            self._feed = feed = Feed(search) if watch else None
            # A sync that ends just after the list's moment is not in the list.
            earlier = self._gaps()
            async with self._inventory.finding(search, feed) as found:
                await self._list(found, earlier)
                if feed is None:
                    return
                await self._watch(feed)
            await asyncio.sleep(_REVIEW_SECONDS)

    def member_changed(self, _: str) -> None:
        def due() -> None:
            self._review, self._review_due = None, True
            if self._feed:
                self._feed.wake.set()

        if self._review is None:
            self._review = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, due)

    async def _list(self, found: AsyncIterator[Batch], earlier: Coverage) -> None:
        kind = self._search.kind
        names = Names(kind=kind.name, version=kind.versions[0], namespaced=kind.namespaced)
        stale = {gap.member: gap for gap in (*earlier.gaps, *self._gaps().gaps)}
        self._coverage = Coverage(gaps=[stale[member] for member in sorted(stale)])
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                listing = Listing(kind=kind.id, names=None if kind.is_built_in else names)
                await self._write(Answer(listing=listing))
                await self._write(Answer(coverage=self._coverage))
                async for member, batch in found:
                    if member in self._members:
                        objects = Objects(member=member, stale=member in stale, objects=batch)
                        await self._write(Answer(objects=objects))
        except TimeoutError as error:
            message = f"the answer was not read within {_LIST_SECONDS} s"
            raise Refusal(StatusCode.DEADLINE_EXCEEDED, message) from error
        await self._write(Answer(listed=Listed()))

    async def _watch(self, feed: Feed) -> None:
        """Returns when only a new list can say what the caller should hold."""
        while not feed.needs_relist:
            feed.wake.clear()
            coverage = None
            if self._review_due:
                self._review_due = False
                before, self._members = self._members, await self._view.members()
                if self._members != before and not self._view.is_everyone:
                    return
                coverage = self._gaps()
            # A member is vouched for only after the objects that its sync brought.
            while (objects := feed.pop()) is not None:
                await self._write(Answer(objects=objects))
            if coverage is not None and coverage != self._coverage and not feed.needs_relist:
                self._coverage = coverage
                await self._write(Answer(coverage=coverage))
            await feed.wake.wait()

    def _gaps(self) -> Coverage:
        coverage = Coverage()
        for member in sorted(self._members):
            reasons = (self._sessions.gap(member, kind) for kind in self._search.depends_on)
            if reason := next(filter(None, reasons), ""):
                coverage.gaps.add(member=member, reason=reason)
        return coverage
