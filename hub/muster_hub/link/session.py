"""What the hub knows of one connected member."""

import asyncio
import secrets
import time
from collections.abc import Hashable

from muster_hub.api import KindState, KindStatus
from muster_hub.refusal import Refusal
from muster_proto import link_pb2 as link
from muster_proto.certificates import Issued
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS, MISSED_HEARTBEATS

_SETTLE_SECONDS = 15.0


class Session:
    def __init__(self, issued: Issued, hello: link.Hello, *, window: int) -> None:
        self.id = secrets.token_urlsafe()
        self.member = issued.claim.subject
        self.issued = issued
        """The newest certificate for the session's key."""
        self.hello = hello
        self.first_window = window
        self.state: link.MemberState | None = None
        self.usage = link.Usage()
        self.directions = link.Directions()
        self.clock_skew = 0.0
        self.scope: frozenset[str] | None = None
        self.settles_at = time.monotonic() + _SETTLE_SECONDS
        """Until this monotonic time, a sync in progress is routine."""
        self.committed: set[str] = set()
        """The kinds of the scope whose snapshot is in the inventory."""
        self.streams: set[str] = set()
        self.renewed_roots: list[str] = []
        self.ended: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        self._period = DEFAULT_HEARTBEAT_SECONDS
        # One entry for each subject, so that a member that does not read cannot make it grow.
        self._unsent: dict[Hashable, link.FromHub] = {}
        self._has_unsent = asyncio.Event()

    @property
    def is_synced(self) -> bool:
        return self.scope is not None and self.committed >= self.scope

    def end(self, why: Refusal) -> None:
        if not self.ended.done():
            self.ended.set_result(why)

    def send(self, message: link.FromHub) -> None:
        """Supersedes an unsent message on the same subject."""
        self._unsent[message.WhichOneof("message"), message.want.kind] = message
        self._has_unsent.set()

    async def next_to_send(self) -> link.FromHub:
        while not self._unsent:
            self._has_unsent.clear()
            await self._has_unsent.wait()
        return self._unsent.pop(next(iter(self._unsent)))

    def direct(self, directions: link.Directions) -> None:
        if directions.config != self.directions.config:
            self.settles_at = time.monotonic() + _SETTLE_SECONDS
        if directions != self.directions:
            self.directions = directions
            self.send(link.FromHub(directions=directions))

    def patience(self) -> float:
        """How long the next heartbeat may take, given the config that the agent last confirmed."""
        config = self.directions.config
        if config.revision:
            confirmed = self.state and self.state.config_revision == config.revision
            period = config.heartbeat_seconds
            self._period = period if confirmed else max(period, self._period)
        return self._period * MISSED_HEARTBEATS

    def kind_status(self, kind: str) -> KindStatus:
        watch = (
            next((w for w in self.state.watches if w.kind == kind), None) if self.state else None
        )
        if watch and watch.phase == link.WatchState.FAILING:
            return KindStatus(name=kind, state=KindState.FAILING, message=watch.error[:512])
        if not watch or watch.phase == link.WatchState.SYNCING or kind not in self.committed:
            return KindStatus(name=kind, state=KindState.SYNCING)
        served = watch.phase != link.WatchState.NOT_SERVED
        return KindStatus(name=kind, state=KindState.CURRENT if served else KindState.NOT_SERVED)
