"""One running `Survey`: the members in view, and for a watch those that change."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice

import msgspec
from msgspec.structs import replace

from muster_hub.api import MemberCluster
from muster_hub.link.presence import Presence
from muster_hub.link.sessions import Sessions
from muster_hub.members.resources import resources_of
from muster_hub.queries.view import View
from muster_kube.cache import Cache
from muster_proto.kinds import NODES, PODS
from muster_proto.query_pb2 import Roll

_ENTRIES_PER_MESSAGE = 50
_PACE_SECONDS = 0.25


class Surveying:
    def __init__(
        self,
        view: View,
        *,
        members: Cache[MemberCluster],
        sessions: Sessions,
        write: Callable[[Roll], Awaitable[None]],
    ) -> None:
        self._view = view
        self._members = members
        self._sessions = sessions
        self._write = write
        self._changed: set[str] = set()
        self._wake = asyncio.Event()

    async def run(self, *, watch: bool) -> None:
        shown = await self._view.members()
        await self._send(shown, gone=frozenset())
        while watch:
            await self._wake.wait()
            await asyncio.sleep(_PACE_SECONDS)
            self._wake.clear()
            changed, self._changed = self._changed, set()
            before, shown = shown, await self._view.members()
            if (news := (shown - before) | (shown & changed)) or before - shown:
                await self._send(news, gone=before - shown)

    def member_changed(self, name: str) -> None:
        self._changed.add(name)
        self._wake.set()

    async def _send(self, names: frozenset[str], *, gone: frozenset[str]) -> None:
        entries = map(self._entry, filter(None, map(self._members.get, sorted(names))))
        while batch := list(islice(entries, _ENTRIES_PER_MESSAGE)):
            await self._write(Roll(entries=batch, continues=True))
        await self._write(Roll(gone=sorted(gone)))

    def _entry(self, member: MemberCluster) -> Roll.Entry:
        name = member.metadata.name
        # Someone with a Role on the inventory need not have one on MemberClusters.
        status = replace(member.status, config=replace(member.status.config, last_valid=""))
        session = self._sessions.get(name)
        # The last written figures stand in while a member syncs, but not if no more are coming.
        resources = status.figures.resources
        if session and not _reports_usage(session):
            resources = None
        elif session and session.usage.known:
            resources = resources_of(session.usage)
        status = replace(status, figures=replace(status.figures, resources=resources))
        shown = replace(member, metadata=replace(member.metadata, annotations={}), status=status)
        gap = self._sessions.gap(name, NODES.id) or self._sessions.gap(name, PODS.id)
        return Roll.Entry(member_cluster=msgspec.json.encode(shown), gap=gap)


def _reports_usage(session: Presence) -> bool:
    return session.scope is None or session.scope >= {NODES.id, PODS.id}
