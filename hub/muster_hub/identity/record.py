"""The enrolment record of a member name, and the rules for changing it. No I/O.

It is a Secret in muster-system that refers to no object's UID on the hub, so it survives a restore.
"""

from datetime import datetime
from typing import Self

import msgspec
from grpc import StatusCode
from msgspec.structs import replace

from muster_hub.names import MEMBER_LABEL, NAMESPACE, taken
from muster_hub.refusal import Refusal
from muster_kube.formats import read_versioned
from muster_kube.models import Secret
from muster_kube.resource import Metadata, Model

SECRET_TYPE = "muster.dev/enrolment"
_KEY = "enrolment.json"
_FORMAT = 1
_OPEN_INVITATIONS = 8


class Ticket(Model, frozen=True, kw_only=True):
    """An invitation that has not been used. Its certificate is worthless without this."""

    id: str
    expires: datetime
    root: str
    replace: bool = False


class Holder(Model, frozen=True, kw_only=True):
    """The cluster that has the name."""

    cluster_id: str = msgspec.field(name="clusterID")
    key: str
    invitation: str
    root: str
    """The root behind the newest certificate that the agent is known to have saved."""
    expires: datetime
    """When the newest certificate that it was sent ends."""
    synced: bool = False
    """The latch behind InitialSyncComplete."""


class Record(Model, frozen=True, kw_only=True):
    format: int
    member: str
    holder: Holder | None = None
    tickets: tuple[Ticket, ...] = ()

    @classmethod
    def read(cls, member: str, secret: Secret | None) -> Self:
        if secret is None:
            return cls(format=_FORMAT, member=member)
        return read_versioned(
            secret.data.get(_KEY, b""),
            cls,
            newest=_FORMAT,
            where=f"the Secret {NAMESPACE}/{secret.metadata.name}",
            if_damaged="Restore it, or delete it and join",
        )

    @classmethod
    def of(cls, secret: Secret) -> Self:
        """For a Secret of SECRET_TYPE that was found by listing."""
        return cls.read(secret.metadata.labels.get(MEMBER_LABEL, ""), secret)

    def secret(self) -> Secret:
        labels = {MEMBER_LABEL: self.member}
        metadata = Metadata(name=secret_name(self.member), namespace=NAMESPACE, labels=labels)
        return Secret(metadata=metadata, type=SECRET_TYPE, data={_KEY: msgspec.json.encode(self)})

    def open_tickets(self, now: datetime) -> tuple[Ticket, ...]:
        return tuple(ticket for ticket in self.tickets if ticket.expires > now)

    def roots(self, now: datetime) -> set[str]:
        """The roots that the member and its open invitations depend on."""
        held = {self.holder.root} if self.holder else set()
        return held | {ticket.root for ticket in self.open_tickets(now)}

    def invited(self, ticket: Ticket, now: datetime) -> Self:
        """An invitation to replace also closes those that the replaced cluster may hold."""
        still_open = () if ticket.replace else self.open_tickets(now)
        others = (other for other in still_open if other.id != ticket.id)
        return replace(self, tickets=(*others, ticket)[-_OPEN_INVITATIONS:])

    def enrolled(self, applicant: Holder, now: datetime) -> Self:
        """Spends every open invitation."""
        name, holder = self.member, self.holder
        if holder and holder.invitation == applicant.invitation:
            if (holder.key, holder.cluster_id) == (applicant.key, applicant.cluster_id):
                return self  # The answer to the first attempt was lost.
            raise Refusal(
                StatusCode.PERMISSION_DENIED,
                f"this invitation has been used. Get a new one with: muster invite {name}",
            )
        ticket = next((t for t in self.open_tickets(now) if t.id == applicant.invitation), None)
        if holder and holder.cluster_id != applicant.cluster_id and not (ticket and ticket.replace):
            raise Refusal(StatusCode.PERMISSION_DENIED, taken(name, holder.cluster_id))
        if ticket is None:
            raise Refusal(
                StatusCode.PERMISSION_DENIED,
                f"this invitation is no longer open. Get a new one with: muster invite {name}",
            )
        if holder and not ticket.replace:
            applicant = replace(applicant, synced=holder.synced)
        return replace(self, holder=applicant, tickets=())


def secret_name(member: str) -> str:
    return f"enrolment-{member}"
