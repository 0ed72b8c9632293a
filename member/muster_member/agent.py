"""The member agent: enrols, then keeps a session with the hub for ever."""

import asyncio
import time
from datetime import UTC, datetime

import structlog
import tenacity
from msgspec.structs import replace

from muster_kube.client import Client
from muster_kube.errors import KubeError
from muster_kube.models import cluster_id
from muster_kube.queue import WorkQueue
from muster_kube.retry import backoff
from muster_kube.waiting import wait_at_most
from muster_member.deliveries import Deliveries
from muster_member.identity.membership import Memberships
from muster_member.identity.record import Membership
from muster_member.names import INVITATION_SECRET
from muster_member.session import Session
from muster_member.standing import Reason, Setback, Standing
from muster_member.watchers import Watchers
from muster_proto import link_pb2 as link
from muster_proto.limits import RECONNECT_SECONDS
from muster_proto.version import PROTOCOL, VERSION

log = structlog.get_logger()

_DISOWNED = (Reason.NOT_ENROLLED, Reason.CERTIFICATE_EXPIRED)


class Agent:
    def __init__(
        self,
        client: Client,
        watchers: Watchers,
        deliveries: Deliveries,
        *,
        invitation_secret: str = INVITATION_SECRET,
    ) -> None:
        self._client = client
        self._memberships = Memberships(client, invitation_secret=invitation_secret)
        self._publishing = WorkQueue("standing", self._publish)
        self._cluster_id = ""
        self._failures = 0
        self._turn = 0
        self._released = False
        self.watchers = watchers
        self.deliveries = deliveries
        self.standing: Standing | None = None
        self.setbacks = 0
        self._memberships.on_saved = self.watchers.announce
        self.deliveries.on_reopen = self._memberships.wake.set

    async def run(self) -> None:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Setback),
            wait=lambda attempt: backoff(attempt, cap=RECONNECT_SECONDS, failures=self._failures),
            before_sleep=self._set_back,
            sleep=self._sleep,
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._memberships.run(), name="memberships")
            tasks.create_task(self.watchers.run(), name="watchers")
            tasks.create_task(self.deliveries.run(), name="deliveries")
            tasks.create_task(self._publishing.run(), name="standing")
            while True:
                await retrying(self._attempt)

    @property
    def is_connected(self) -> bool:
        return bool(self.standing and self.standing.reason in (Reason.CONNECTED, Reason.JOINED))

    async def _attempt(self) -> None:
        """Returns when there is a new invitation to look at, or a new session is needed."""
        refusal = await self._settle()
        membership = self._memberships.current
        if refusal and membership is None:
            raise refusal
        assert membership
        # A scope without its exports would have every other member drop them.
        await self.deliveries.decided.wait()
        began = time.monotonic()
        try:
            await self._connect(membership)
        except Setback as setback:
            self._released = setback.reason is Reason.NOT_ENROLLED
            if setback.has_departed:
                self.deliveries.depart()
            if self.is_connected and time.monotonic() - began > RECONNECT_SECONDS:
                self._failures = 0
            # When the old membership is over, what matters is why the new invitation failed.
            raise (refusal if refusal and setback.reason in _DISOWNED else setback) from None

    async def _settle(self) -> Setback | None:
        try:
            self._cluster_id = self._cluster_id or await cluster_id(self._client)
            await self._memberships.settle(
                cluster_id=self._cluster_id, turn=self._turn, released=self._released
            )
        except Setback as setback:
            return setback
        except KubeError as error:
            return Setback(Reason.CLUSTER_FAULT, str(error))
        return None

    async def _connect(self, membership: Membership) -> None:
        hello = link.Hello(
            protocol=PROTOCOL,
            member=membership.member,
            cluster_id=self._cluster_id,
            agent_version=VERSION,
        )
        address = membership.addresses[self._turn % len(membership.addresses)]
        session = Session(self.watchers, self.deliveries, self, address=address)
        try:
            async with membership.credentials.channel(address) as channel:
                await session.run(channel, hello, until=self._memberships.wake)
        except Setback as setback:
            # TLS refuses an expired certificate without a word, so the agent has to look itself.
            silent = setback.reason is Reason.HUB_UNREACHABLE and not self.is_connected
            if silent and membership.expires < datetime.now(UTC):
                raise Setback(
                    Reason.CERTIFICATE_EXPIRED,
                    f"the agent's certificate expired at {membership.expires:%F %T} UTC. "
                    f"Enrol it again with: muster join {membership.member}",
                ) from setback
            raise

    def _set_back(self, attempt: tenacity.RetryCallState) -> None:
        setback = attempt.outcome.exception() if attempt.outcome else None
        assert isinstance(setback, Setback)
        self._failures += 1
        self.setbacks += 1
        if not self.is_connected:  # The address that has just worked is the likeliest to again.
            self._turn += 1
        self._stand(setback.reason, str(setback))

    async def _sleep(self, seconds: float) -> None:
        await wait_at_most(seconds, self._memberships.wake)
        self._memberships.wake.clear()

    def _stand(self, reason: Reason, message: str) -> None:
        invitation, membership = self._memberships.invitation, self._memberships.current
        desk = self.deliveries.desk
        if reason in (Reason.NOT_ENROLLED, Reason.NO_INVITATION):
            desk.stand(None, message)
        elif reason is Reason.DENIED:
            desk.stand(desk.member, message)
        elif membership and reason in (Reason.CONNECTED, Reason.JOINED):
            desk.stand(membership.member)
        before = self.standing
        self.standing = Standing(reason, message, invitation.id if invitation else "")
        if before and self.standing.repeats(before):
            log.debug("standing is unchanged", reason=reason, detail=message)
        else:
            tell = log.info if self.is_connected else log.warning
            tell("standing changed", reason=reason, detail=message)
            self._publishing.add("standing")

    async def _publish(self, _: str) -> None:
        if self.standing:
            await self.standing.write(self._client)

    # The session's owner.

    @property
    def saved_roots(self) -> list[str]:
        return self._memberships.saved_roots

    def directed(self, directions: link.Directions) -> None:
        membership = self._memberships.current
        assert membership
        self._released = False
        if directions.ready_to_join:
            self._stand(Reason.JOINED, f"joined as {membership.member}")
        else:
            self._stand(Reason.CONNECTED, f"{membership.member} is waiting for ReadyToJoin")
        if directions.addresses:
            self._memberships.update(replace(membership, addresses=tuple(directions.addresses)))

    def renewed(self, renewal: link.Certificate) -> None:
        membership = self._memberships.current
        assert membership
        log.info("certificate renewed")
        certificate, authorities = renewal.certificate.decode(), renewal.authorities.decode()
        self._memberships.update(
            replace(membership, certificate=certificate, authorities=authorities)
        )
