"""How the agent stands with its hub, written on the member for whoever cannot see the hub."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import grpc

from muster_kube.client import Client
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata
from muster_member.names import NAMESPACE, STANDING_CONFIG_MAP
from muster_proto.limits import DEPARTED_METADATA, FAULT_METADATA


class Reason(StrEnum):
    JOINED = "Joined"
    CONNECTED = "Connected"
    NO_INVITATION = "NoInvitation"
    INVITATION_REFUSED = "InvitationRefused"
    NOT_ENROLLED = "NotEnrolled"
    CERTIFICATE_EXPIRED = "CertificateExpired"
    DENIED = "Denied"
    INCOMPATIBLE = "Incompatible"
    SUPERSEDED = "Superseded"
    HUB_UNREACHABLE = "HubUnreachable"
    HUB_FAULT = "HubFault"
    REFUSED = "Refused"
    CLUSTER_FAULT = "ClusterFault"


_REASONS = {
    grpc.StatusCode.UNAUTHENTICATED: Reason.NOT_ENROLLED,
    grpc.StatusCode.PERMISSION_DENIED: Reason.DENIED,
    grpc.StatusCode.FAILED_PRECONDITION: Reason.INCOMPATIBLE,
    grpc.StatusCode.UNIMPLEMENTED: Reason.INCOMPATIBLE,
    grpc.StatusCode.ABORTED: Reason.SUPERSEDED,
    grpc.StatusCode.INVALID_ARGUMENT: Reason.REFUSED,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Reason.REFUSED,
}


class Setback(Exception):
    """Something that the agent waits out. It never gives up."""

    def __init__(self, reason: Reason, message: str, *, has_departed: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.has_departed = has_departed

    @classmethod
    def of(cls, error: grpc.aio.AioRpcError, address: str) -> Self:
        marks = dict(error.trailing_metadata() or ())
        if FAULT_METADATA in marks:
            message = f"the hub says: {error.details()}. If this lasts, see the hub's log"
            return cls(Reason.HUB_FAULT, message)
        if reason := _REASONS.get(error.code()):
            departed = DEPARTED_METADATA in marks
            return cls(reason, f"the hub says: {error.details()}", has_departed=departed)
        return cls(Reason.HUB_UNREACHABLE, f"no link to the hub at {address}: {error.details()}")


@dataclass(frozen=True)
class Standing:
    reason: str
    message: str
    invitation: str = ""
    """The ID of the newest invitation that the agent had seen by then."""

    def repeats(self, other: "Standing") -> bool:
        # A hub that is out of reach is so at another address on each attempt.
        same_message = self.message == other.message or self.reason == Reason.HUB_UNREACHABLE
        return same_message and (self.reason, self.invitation) == (other.reason, other.invitation)

    @classmethod
    async def read(cls, client: Client) -> Self | None:
        return cls.of(await client.get(ConfigMap, STANDING_CONFIG_MAP, NAMESPACE))

    @classmethod
    def of(cls, found: ConfigMap | None) -> Self | None:
        if found is None:
            return None
        return cls(*(found.data.get(key, "") for key in ("reason", "message", "invitation")))

    async def write(self, client: Client) -> None:
        metadata = Metadata(name=STANDING_CONFIG_MAP, namespace=NAMESPACE)
        data = {"reason": self.reason, "message": self.message, "invitation": self.invitation}
        await client.apply(ConfigMap(metadata=metadata, data=data).manifest())
