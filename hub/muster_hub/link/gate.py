"""Whether a member's certificate may have a session."""

import structlog
from grpc import StatusCode

from muster_hub import rights
from muster_hub.api import MemberCluster
from muster_hub.identity.callers import check_unexpired
from muster_hub.identity.departures import Departures
from muster_hub.identity.enrolments import Enrolments
from muster_hub.refusal import Departed, Refusal
from muster_kube.auth.reviews import may
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_proto import link_pb2 as link
from muster_proto.certificates import Issued
from muster_proto.version import OLDEST_PROTOCOL, PROTOCOL, VERSION

log = structlog.get_logger()


class Gate:
    def __init__(
        self,
        client: Client,
        members: Cache[MemberCluster],
        enrolments: Enrolments,
        departures: Departures,
    ) -> None:
        self._client = client
        self._members = members
        self._enrolments = enrolments
        self._departures = departures

    async def admit(self, issued: Issued, hello: link.Hello) -> None:
        name = issued.claim.subject
        if not OLDEST_PROTOCOL <= hello.protocol <= PROTOCOL:
            older = "hub" if hello.protocol > PROTOCOL else "agent"
            log.warning("incompatible agent", member=name, protocol=hello.protocol, upgrade=older)
            raise Refusal(
                StatusCode.FAILED_PRECONDITION,
                f"agent {hello.agent_version[:32]} speaks protocol {hello.protocol}, and hub "
                f"{VERSION} speaks {OLDEST_PROTOCOL} to {PROTOCOL}. Upgrade the {older}",
            )
        if hello.member != name:
            message = f"this certificate is for {name}, not for {hello.member[:64]!r}"
            raise Refusal(StatusCode.PERMISSION_DENIED, message)
        try:
            self.check(issued, hello)
        except Refusal as refusal:
            if refusal.code is not StatusCode.UNAUTHENTICATED:
                raise
            await self._enrolments.refresh(name)  # Another replica may have just enrolled it.
            self.check(issued, hello)
        await self.authorise(name)

    async def authorise(self, name: str) -> None:
        if not await may(self._client, rights.member_user(name), rights.connect(name)):
            message = f"{name} has not been granted access. See: muster describe {name}"
            raise Refusal(StatusCode.PERMISSION_DENIED, message)

    def check(self, issued: Issued, hello: link.Hello) -> None:
        """All that needs no request, and so can be repeated while the session lasts."""
        name = issued.claim.subject
        check_unexpired(issued)
        holder = self._enrolments.get(name).holder
        if holder is None or (holder.key, holder.cluster_id) != (issued.key, hello.cluster_id):
            message = f"this cluster is not enrolled as {name}. Enrol it with: muster join {name}"
            replaced = holder is not None and holder.cluster_id != hello.cluster_id
            left = holder is None and issued.key in self._departures.keys
            raise (Departed if replaced or left else Refusal)(StatusCode.UNAUTHENTICATED, message)
        if self.member(name).spec.suspended:
            message = f"{name} is suspended. Let it back in with: muster resume {name}"
            raise Refusal(StatusCode.PERMISSION_DENIED, message)

    def member(self, name: str) -> MemberCluster:
        member = self._members.get(name)
        if member is None:
            raise Refusal(StatusCode.PERMISSION_DENIED, f"there is no MemberCluster {name}")
        if member.metadata.deletion_timestamp:
            raise Refusal(StatusCode.PERMISSION_DENIED, f"{name} is leaving the fleet")
        return member
