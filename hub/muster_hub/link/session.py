"""One member's connection to this replica."""

import asyncio
import secrets
import time
from collections.abc import Hashable

from muster_hub.inventory.edits import Seat
from muster_hub.link.presence import SETTLE_SECONDS, Presence
from muster_hub.refusal import Refusal
from muster_proto import link_pb2 as link
from muster_proto.certificates import Issued
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS, MISSED_HEARTBEATS


class Session(Presence):
    def __init__(self, issued: Issued, hello: link.Hello, *, credit: link.Credit) -> None:
        super().__init__(
            id=secrets.token_urlsafe(),
            member=issued.claim.subject,
            agent_version=hello.agent_version[:64],
            key=issued.key,
            expires=issued.not_after,
        )
        self.seat = Seat(self.member, hello.cluster_id, self.id)
        self.issued = issued
        """The newest certificate for the session's key."""
        self.hello = hello
        self.began = time.monotonic()
        self.credit = credit
        self.directions = link.Directions()
        self.may_be_ahead = False
        """Whether its member may have had newer services from another replica than this one has."""
        self.streams: set[str] = set()
        self.renewed_roots: list[str] = []
        self.ended: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        self._period = DEFAULT_HEARTBEAT_SECONDS
        # One entry for each subject, so that a member that does not read cannot make it grow.
        self._unsent: dict[Hashable, link.FromHub] = {}
        self._has_unsent = asyncio.Event()

    def end(self, why: Refusal) -> None:
        if not self.ended.done():
            self.seat.is_vacated = True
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

    def direct(self, directions: link.Directions) -> bool:
        """Returns whether they are new, and so have to be sent."""
        if directions.config != self.directions.config:
            self.settles_at = time.monotonic() + SETTLE_SECONDS
        before, self.directions = self.directions, directions
        self.is_configured = directions.HasField("config")
        return directions != before

    def patience(self) -> float:
        """How long the next heartbeat may take, given the config that the agent last confirmed."""
        config = self.directions.config
        if config.revision:
            confirmed = self.state and self.state.config_revision == config.revision
            period = config.heartbeat_seconds
            self._period = period if confirmed else max(period, self._period)
        return self._period * MISSED_HEARTBEATS
