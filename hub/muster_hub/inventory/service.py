"""Answers queries, as the person asking and with what the hub cannot vouch for."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import grpc
import msgspec
from grpc import StatusCode

from muster_hub import rights
from muster_hub.api import MemberCluster
from muster_hub.identity.callers import caller, check_unexpired
from muster_hub.inventory.feed import Feed
from muster_hub.inventory.inventory import Batch, Inventory
from muster_hub.inventory.reader import Search
from muster_hub.link.sessions import Sessions
from muster_hub.refusal import Refusal, answering
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.reviews import User, may
from muster_kube.selectors import SelectorError, parse_labels
from muster_proto.certificates import Issued, Role
from muster_proto.kinds import KINDS
from muster_proto.query_pb2 import Answer, Coverage, Listed, Objects, Query

Context: TypeAlias = grpc.aio.ServicerContext[Query, Answer]

MAX_QUERIES = 256
_QUERY_BYTES = 64 * 1024
_MAX_REQUIREMENTS = 64
# An open list keeps SQLite from reclaiming its log, so it may not last for ever.
_LIST_SECONDS = 600
_REVIEW_SECONDS = 10


class InventoryService:
    def __init__(
        self,
        client: Client,
        members: Cache[MemberCluster],
        sessions: Sessions,
        inventory: Inventory,
    ) -> None:
        self._client = client
        self._members = members
        self._sessions = sessions
        self._inventory = inventory
        self._outdated: set[Feed] = set()
        self._feeds: set[Feed] = set()
        self.running = 0
        sessions.subscribe(lambda _: self._coverage_changed())
        members.on_change(lambda _: self._coverage_changed())

    async def Find(self, query: Query, context: Context) -> None:
        async with answering(context):
            issued = caller(context, Role.USER)
            await self._authorise(issued, query)
            search = self._search(query)
            feed = Feed(search) if query.watch else None
            with self._admitted(feed):
                async with self._inventory.finding(search, feed) as found:
                    coverage = await self._list(search, found, context)
                    if feed:
                        async with asyncio.TaskGroup() as tasks:
                            tasks.create_task(self._keep_authorising(issued, query))
                            await self._watch(feed, coverage, context)

    async def _list(
        self, search: Search, found: AsyncIterator[Batch], context: Context
    ) -> Coverage:
        coverage = self._coverage(search)
        stale = {gap.member for gap in coverage.gaps}
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                await context.write(Answer(coverage=coverage))
                async for member, batch in found:
                    if member in self._members.informer.encoded:
                        objects = Objects(member=member, stale=member in stale, objects=batch)
                        await context.write(Answer(objects=objects))
        except TimeoutError as error:
            message = f"the answer was not read within {_LIST_SECONDS} s"
            raise Refusal(StatusCode.DEADLINE_EXCEEDED, message) from error
        await context.write(Answer(listed=Listed()))
        return coverage

    async def _watch(self, feed: Feed, told: Coverage, context: Context) -> None:
        while True:
            feed.wake.clear()
            while (objects := feed.pop()) is not None:
                await context.write(Answer(objects=objects))
            if feed in self._outdated:
                self._outdated.remove(feed)
                if (coverage := self._coverage(feed.search)) != told:
                    await context.write(Answer(coverage=(told := coverage)))
            await feed.wake.wait()

    def _search(self, query: Query) -> Search:
        if query.ByteSize() > _QUERY_BYTES:
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"the query is over {_QUERY_BYTES} bytes")
        if query.kind not in KINDS:
            message = f"this hub does not know the kind {query.kind!r}. Upgrade the hub"
            raise Refusal(StatusCode.UNIMPLEMENTED, message)
        for member in query.members:
            if self._members.get(member) is None:
                message = f"there is no member {member!r}. List them with: muster members"
                raise Refusal(StatusCode.NOT_FOUND, message)
        try:
            labels = parse_labels(query.label_selector)
            if len(labels) > _MAX_REQUIREMENTS:
                raise SelectorError(f"a selector may have at most {_MAX_REQUIREMENTS} terms")
        except SelectorError as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from error
        return Search(
            kind=query.kind,
            namespace=query.namespace if KINDS[query.kind].namespaced else "",
            name=query.name,
            labels=labels,
            members=frozenset(query.members),
        )

    def _coverage(self, search: Search) -> Coverage:
        names = sorted(filter(search.covers, self._members.informer.encoded))
        gaps = ((name, self._sessions.gap(name, search.kind)) for name in names)
        return Coverage(gaps=[Coverage.Gap(member=name, reason=why) for name, why in gaps if why])

    def _coverage_changed(self) -> None:
        self._outdated |= self._feeds
        for feed in self._feeds:
            feed.wake.set()

    async def _authorise(self, issued: Issued, query: Query) -> None:
        user = msgspec.json.decode(issued.claim.subject, type=User)
        action = rights.read_inventory(watch=query.watch)
        if not await may(self._client, user, action):
            raise Refusal(StatusCode.PERMISSION_DENIED, rights.denial(user, action))

    async def _keep_authorising(self, issued: Issued, query: Query) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            check_unexpired(issued)
            await self._authorise(issued, query)

    @contextmanager
    def _admitted(self, feed: Feed | None) -> Iterator[None]:
        if self.running >= MAX_QUERIES:
            message = f"the hub is answering {MAX_QUERIES} queries already. Try again"
            raise Refusal(StatusCode.RESOURCE_EXHAUSTED, message)
        feeds = {feed} if feed else set()
        self.running += 1
        self._feeds |= feeds
        try:
            yield
        finally:
            self.running -= 1
            self._feeds -= feeds
            self._outdated -= feeds
