"""Trades the invitation on the member cluster for a membership."""

from datetime import UTC, datetime

import grpc

from muster_kube.models import Secret
from muster_member.identity.record import Application, IdentityStore, Membership
from muster_member.names import NAMESPACE
from muster_member.standing import Reason, Setback
from muster_proto import link_pb2 as link
from muster_proto.certificates import new_key, signing_request
from muster_proto.invitation import SECRET_KEY, InvalidInvitation, Invitation
from muster_proto.link_pb2_grpc import LinkStub

# Long, since a repeat only adds to the queue of a busy hub. Pings find one that has gone.
_ENROL_SECONDS = 60


def read_invitation(secret: Secret) -> Invitation:
    try:
        return Invitation.decode(secret.data.get(SECRET_KEY, b""))
    except InvalidInvitation as error:
        where = f"key {SECRET_KEY!r} of the Secret {NAMESPACE}/{secret.metadata.name}"
        raise Setback(Reason.INVITATION_REFUSED, f"{where}: {error}") from error


async def enrol(
    store: IdentityStore, invitation: Invitation, *, cluster_id: str, address: str
) -> Membership:
    # Each invitation gets a new key, so that no certificate of an earlier enrolment works again.
    application = store.read().application
    if application is None or application.invitation != invitation.id:
        application = Application(invitation=invitation.id, key=new_key().decode())
        await store.apply(application)

    request = link.EnrolRequest(
        signing_request=signing_request(application.key.encode(), invitation.member),
        cluster_id=cluster_id,
    )
    try:
        async with invitation.credentials.channel(address) as channel:
            issued = await LinkStub(channel).Enrol(request, timeout=_ENROL_SECONDS)
    except grpc.aio.AioRpcError as error:
        raise _diagnose(Setback.of(error, address), invitation) from error

    membership = Membership(
        member=invitation.member,
        invitation=invitation.id,
        addresses=invitation.credentials.addresses,
        authorities=issued.authorities.decode(),
        certificate=issued.certificate.decode(),
        key=application.key,
    )
    await store.enrolled(membership)
    return membership


def _diagnose(setback: Setback, invitation: Invitation) -> Setback:
    """TLS refuses an expired certificate without a word. This clock only words the guess."""
    if setback.reason in (Reason.NOT_ENROLLED, Reason.DENIED):
        return Setback(Reason.INVITATION_REFUSED, str(setback))
    if setback.reason is Reason.HUB_UNREACHABLE and invitation.expires < datetime.now(UTC):
        return Setback(Reason.INVITATION_REFUSED, invitation.expiry_notice)
    return setback
