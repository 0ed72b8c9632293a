"""Issues invitations: for a signing request, and into the Secret that `spec.invitation` names."""

from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

from muster_hub.api import MemberCluster
from muster_hub.identity.enrolments import Enrolments
from muster_hub.identity.record import Record, Ticket
from muster_hub.identity.trust import Trust
from muster_hub.names import MEMBER_LABEL, NAMESPACE
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from muster_kube.syntax.durations import parse_seconds
from muster_proto.certificates import Claim, Role, fingerprint, load_key, new_key
from muster_proto.channel import Pass
from muster_proto.invitation import LONGEST_TTL, SECRET_KEY, InvalidInvitation, Invitation

_SECRET_TYPE = "muster.dev/invitation"


class Invitations:
    def __init__(
        self, client: Client, secrets: Cache[Secret], trust: Trust, enrolments: Enrolments
    ) -> None:
        self._client = client
        self._secrets = secrets
        self._trust = trust
        self._enrolments = enrolments

    async def issue(
        self, member: str, key: CertificatePublicKeyTypes, *, ttl: timedelta, replace: bool
    ) -> bytes:
        now, authority, ttl = datetime.now(UTC), self._trust.authority, min(ttl, LONGEST_TTL)
        ticket = Ticket(id=fingerprint(key), expires=now + ttl, root=authority.id, replace=replace)
        await self._enrolments.update(member, lambda record: record.invited(ticket, now))
        return authority.issue(Claim(Role.INVITATION, member), key, now=now, lifetime=ttl)

    async def publish(self, member: MemberCluster) -> datetime | None:
        """Keeps an open invitation in the member's Secret until it enrols. Returns its expiry."""
        name, spec = member.metadata.name, member.spec.invitation
        if spec is None or member.metadata.deletion_timestamp:
            return None
        if (record := self._enrolments.get(name)).holder:
            return None
        if not self._trust.addresses:
            raise ConfigError("the hub has no address to put in an invitation yet")
        secret = self._secrets.get(spec.secret_name, NAMESPACE)
        if secret and not _is_for(secret, name):
            raise ConfigError(
                f"the Secret {NAMESPACE}/{spec.secret_name} holds something else. "
                "Choose another spec.invitation.secretName"
            )
        invitation = self._still_good(secret, record) if secret else None
        if invitation is None:
            key, ttl = new_key(), timedelta(seconds=parse_seconds(spec.ttl))
            invitation = Invitation.of(
                Pass(
                    addresses=self._trust.addresses,
                    authorities=self._trust.authority.trusted,
                    certificate=await self.issue(
                        name, load_key(key).public_key(), ttl=ttl, replace=False
                    ),
                    key=key,
                )
            )
            labels = {MEMBER_LABEL: name}
            metadata = Metadata(name=spec.secret_name, namespace=NAMESPACE, labels=labels)
            data = {SECRET_KEY: invitation.encode().encode()}
            new = Secret(metadata=metadata, type=_SECRET_TYPE, data=data)
            await (self._secrets.ensure(new) if secret else self._secrets.create(new))
        return invitation.expires

    async def withdraw(self, member: str) -> None:
        for secret in self._secrets:
            if _is_for(secret, member):
                await self._client.delete(Secret.resource, secret.metadata.name, NAMESPACE)

    def _still_good(self, secret: Secret, record: Record) -> Invitation | None:
        try:
            invitation = Invitation.decode(secret.data.get(SECRET_KEY, b""))
        except InvalidInvitation:
            return None
        now, root = datetime.now(UTC), self._trust.authority.id
        is_open = any((t.id, t.root) == (invitation.id, root) for t in record.open_tickets(now))
        reaches_us = invitation.credentials.addresses == self._trust.addresses
        return invitation if is_open and reaches_us and invitation.expires > now else None


def _is_for(secret: Secret, member: str) -> bool:
    return secret.type == _SECRET_TYPE and secret.metadata.labels.get(MEMBER_LABEL) == member
