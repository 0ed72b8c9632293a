"""The CertificateSigningRequest API."""

from msgspec import field

from muster_kube.auth.reviews import User
from muster_kube.resource import Model, Object, Resource


class RequestSpec(Model, frozen=True, kw_only=True):
    request: bytes
    signer_name: str
    usages: tuple[str, ...] = ()
    expiration_seconds: int | None = None
    # The API server fills in the rest, and none of it can be changed afterwards.
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def requester(self) -> User:
        return User(name=self.username, uid=self.uid, groups=self.groups, extra=self.extra)


class RequestCondition(Model, frozen=True, kw_only=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class RequestStatus(Model, frozen=True, kw_only=True):
    conditions: tuple[RequestCondition, ...] = ()
    certificate: bytes = b""

    @property
    def refusal(self) -> RequestCondition | None:
        return next((c for c in self.conditions if c.type in ("Denied", "Failed")), None)


class SigningRequest(Object, frozen=True, kw_only=True):
    resource = Resource(
        "certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests"
    )
    spec: RequestSpec
    status: RequestStatus = RequestStatus()
