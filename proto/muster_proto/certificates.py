"""Keys, and the claim that each Muster certificate makes about its holder.

A claim is the certificate's one URI name, `muster:<role>/<subject>`, and only the hub writes it.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Self
from urllib.parse import quote, unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID


class Role(StrEnum):
    INVITATION = "invitation"
    MEMBER = "member"
    USER = "user"


@dataclass(frozen=True)
class Claim:
    role: Role
    subject: str
    """A member's name, or a person's whole identity as JSON."""

    @property
    def uri(self) -> str:
        return f"muster:{self.role}/{quote(self.subject, safe='')}"


@dataclass(frozen=True)
class Issued:
    """What a client certificate says. Reading one does not verify it."""

    claim: Claim
    key: str
    """The fingerprint of the holder's key."""
    not_before: datetime
    not_after: datetime
    certificate: x509.Certificate = field(repr=False)

    @classmethod
    def read(cls, pem: bytes) -> Self:
        """Raises ValueError for anything but a Muster client certificate."""
        certificate = x509.load_pem_x509_certificate(pem)
        try:
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except x509.ExtensionNotFound as error:
            raise ValueError("the certificate makes no claim") from error
        (uri,) = names.value.get_values_for_type(x509.UniformResourceIdentifier)
        role, subject = uri.removeprefix("muster:").split("/")
        return cls(
            Claim(Role(role), unquote(subject)),
            fingerprint(certificate.public_key()),
            certificate.not_valid_before_utc,
            certificate.not_valid_after_utc,
            certificate,
        )


def new_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption(),
    )


def load_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is not an elliptic-curve key")
    return key


def fingerprint(key: CertificatePublicKeyTypes) -> str:
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(der).hexdigest()


def roots(authorities: bytes) -> list[str]:
    """The fingerprints of a hub's roots. The first is the one that signs."""
    return [fingerprint(root.public_key()) for root in x509.load_pem_x509_certificates(authorities)]


@dataclass(frozen=True)
class Request:
    """A signing request whose sender has proved that it holds the key."""

    key: CertificatePublicKeyTypes
    name: str
    replace: bool

    @classmethod
    def read(cls, pem: bytes) -> Self:
        request = x509.load_pem_x509_csr(pem)
        key = request.public_key()
        if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
            raise ValueError("its key must be ECDSA P-256")
        if not request.is_signature_valid:
            raise ValueError("its signature is wrong")
        names = request.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        units = request.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)
        name = str(names[0].value) if names else ""
        return cls(key, name, replace=any(unit.value == "replace" for unit in units))


def signing_request(key: bytes, name: str, *, replace: bool = False) -> bytes:
    subject = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
    if replace:
        subject.append(x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, "replace"))
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(subject))
    return builder.sign(load_key(key), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
