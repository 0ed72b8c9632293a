"""The hub's certificate authority. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID

from muster_hub.names import CA_SECRET, NAMESPACE
from muster_kube.errors import ConfigError
from muster_kube.formats import check_format
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from muster_proto.certificates import Claim, fingerprint, load_key, new_key, roots
from muster_proto.channel import HUB_SERVER_NAME
from muster_proto.issuing import as_authority, draft, named, signed

_ROOT_LIFETIME = timedelta(days=20 * 365)
_FORMAT = b"1"


@dataclass(frozen=True)
class Authority:
    """All PEM."""

    key: bytes = field(repr=False)
    root: bytes
    retiring: bytes = b""
    """The root before this one, trusted until every member has moved."""
    bridge: bytes = b""
    """This root as signed by the one before, so that a member that was away can verify the hub."""

    @classmethod
    def new(cls, now: datetime) -> Self:
        key = new_key()
        return cls(key, _root_certificate(load_key(key), signer=load_key(key), now=now))

    def successor(self, now: datetime) -> "Authority":
        new = Authority.new(now)
        bridge = _root_certificate(new._signer, signer=self._signer, now=now)
        return Authority(new.key, new.root, retiring=self.root, bridge=bridge)

    @property
    def trusted(self) -> bytes:
        return self.root + self.retiring

    @cached_property
    def ids(self) -> list[str]:
        """Of the trusted roots."""
        return roots(self.trusted)

    @property
    def id(self) -> str:
        return self.ids[0]

    def issue(
        self, claim: Claim, key: CertificatePublicKeyTypes, *, now: datetime, lifetime: timedelta
    ) -> bytes:
        name = x509.UniformResourceIdentifier(claim.uri)
        return self._leaf(claim.role, name, ExtendedKeyUsageOID.CLIENT_AUTH, key, now, lifetime)

    def issue_serving(self, *, now: datetime, lifetime: timedelta) -> tuple[bytes, bytes]:
        """A new key, and its chain."""
        key, name, use = new_key(), x509.DNSName(HUB_SERVER_NAME), ExtendedKeyUsageOID.SERVER_AUTH
        leaf = self._leaf("hub", name, use, load_key(key).public_key(), now, lifetime)
        return key, leaf + self.bridge

    def secret(self) -> Secret:
        data = {"ca.key": self.key, "ca.crt": self.root}
        data |= {"format": _FORMAT, "retiring.crt": self.retiring, "bridge.crt": self.bridge}
        metadata = Metadata(name=CA_SECRET, namespace=NAMESPACE)
        return Secret(metadata=metadata, type="muster.dev/ca", data=data)

    @classmethod
    def read(cls, secret: Secret) -> Self:
        where, data = f"the Secret {NAMESPACE}/{CA_SECRET}", secret.data
        check_format(data.get("format"), _FORMAT, where=where)
        try:
            retiring, bridge = data.get("retiring.crt", b""), data.get("bridge.crt", b"")
            authority = cls(data["ca.key"], data["ca.crt"], retiring, bridge)
            if fingerprint(authority._signer.public_key()) != authority.id:
                raise ValueError("the key is not the certificate's")
        except (KeyError, ValueError, TypeError) as error:
            raise ConfigError(f"{where} is damaged. Restore it from a backup") from error
        return authority

    @cached_property
    def _signer(self) -> ec.EllipticCurvePrivateKey:
        return load_key(self.key)

    def _leaf(
        self,
        subject: str,
        name: x509.GeneralName,
        use: x509.ObjectIdentifier,
        key: CertificatePublicKeyTypes,
        now: datetime,
        lifetime: timedelta,
    ) -> bytes:
        builder = (
            _builder(named(subject), key, self._signer, now, lifetime)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        )
        return signed(builder, self._signer)


def _root_certificate(
    key: ec.EllipticCurvePrivateKey, *, signer: ec.EllipticCurvePrivateKey, now: datetime
) -> bytes:
    builder = _builder(_root_name(key), key.public_key(), signer, now, _ROOT_LIFETIME)
    return signed(as_authority(builder), signer)


def _builder(
    subject: x509.Name,
    key: CertificatePublicKeyTypes,
    signer: ec.EllipticCurvePrivateKey,
    now: datetime,
    lifetime: timedelta,
) -> x509.CertificateBuilder:
    return draft(subject, key, issuer=_root_name(signer), signer=signer, now=now, lifetime=lifetime)


def _root_name(key: ec.EllipticCurvePrivateKey) -> x509.Name:
    return named(f"Muster CA {fingerprint(key.public_key())[:16]}")
