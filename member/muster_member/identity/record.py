"""Who the agent is to its hub, as kept in a Secret on the member cluster."""

from datetime import datetime
from typing import Self

import msgspec
from msgspec.structs import replace

from muster_kube.cache import Cache
from muster_kube.formats import read_versioned
from muster_kube.models import Secret
from muster_kube.resource import Metadata, Model
from muster_member.names import IDENTITY_SECRET, NAMESPACE
from muster_proto.certificates import Issued, roots
from muster_proto.channel import Pass

_KEY = "identity.json"
_FORMAT = 1


class Membership(Model, frozen=True, kw_only=True):
    member: str
    invitation: str
    """The ID of the invitation that it came from."""
    addresses: tuple[str, ...]
    authorities: str
    certificate: str
    key: str

    @property
    def credentials(self) -> Pass:
        return Pass(
            addresses=self.addresses,
            authorities=self.authorities.encode(),
            certificate=self.certificate.encode(),
            key=self.key.encode(),
        )

    @property
    def expires(self) -> datetime:
        return Issued.read(self.certificate.encode()).not_after

    def is_with(self, authorities: bytes) -> bool:
        """Whether these are the roots of its hub."""
        return not set(roots(self.authorities.encode())).isdisjoint(roots(authorities))


class Application(Model, frozen=True, kw_only=True):
    """A key made for an invitation. It is saved first, so that enrolling can be repeated."""

    invitation: str
    key: str


class Identity(Model, frozen=True, kw_only=True):
    format: int
    membership: Membership | None = None
    application: Application | None = None

    @classmethod
    def read(cls, secret: Secret | None) -> Self:
        if secret is None:
            return cls(format=_FORMAT)
        return read_versioned(
            secret.data.get(_KEY, b""),
            cls,
            newest=_FORMAT,
            where=f"the Secret {NAMESPACE}/{IDENTITY_SECRET}",
            if_damaged="Delete it, and run muster join",
        )


class IdentityStore:
    def __init__(self, secrets: Cache[Secret]) -> None:
        self._secrets = secrets

    def read(self) -> Identity:
        return Identity.read(self._secrets.get(IDENTITY_SECRET, NAMESPACE))

    async def apply(self, application: Application) -> None:
        await self._save(replace(self.read(), application=application))

    async def enrolled(self, membership: Membership) -> None:
        await self._save(Identity(format=_FORMAT, membership=membership))

    async def _save(self, identity: Identity) -> None:
        """Conflicts if another agent has written since `read`, so no key is overwritten unseen."""
        data = {_KEY: msgspec.json.encode(identity)}
        if secret := self._secrets.get(IDENTITY_SECRET, NAMESPACE):
            await self._secrets.replace(replace(secret, data=data))
        else:
            metadata = Metadata(name=IDENTITY_SECRET, namespace=NAMESPACE)
            new = Secret(metadata=metadata, type="muster.dev/identity", data=data)
            await self._secrets.create(new)
