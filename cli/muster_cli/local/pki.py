"""Keys and certificates for local control planes. All are P-256, which takes no time to make."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from muster_cli.files import write_private
from muster_proto.issuing import as_authority, draft, named, signed

_LIFETIME = timedelta(days=365)
_LOOPBACK = [x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName("localhost")]


@dataclass(frozen=True)
class KeyPair:
    """Two PEM files."""

    certificate: Path
    key: Path


class Authority:
    """A CA that writes what it issues into `folder`. Its own key never leaves memory."""

    def __init__(self, name: str, folder: Path) -> None:
        self._folder = folder
        self._key = _new_key()
        self._name = named(f"{name}-ca"[-64:])
        self.pem = signed(as_authority(self._draft(self._name, self._key)), self._key)
        self.certificate = write_private(folder / "ca.crt", self.pem)

    def issue(self, name: str, *, group: str = "") -> KeyPair:
        """A certificate that can both serve on loopback and act as the user `name`."""
        key = _new_key()
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name)]
        if group:
            subject.append(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group))
        usages = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = (
            self._draft(x509.Name(subject), key)
            .add_extension(x509.SubjectAlternativeName(_LOOPBACK), critical=False)
            .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        )
        return KeyPair(
            certificate=write_private(self._folder / f"{name}.crt", signed(builder, self._key)),
            key=write_private(self._folder / f"{name}.key", _key_pem(key)),
        )

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey
    ) -> x509.CertificateBuilder:
        issuer, signer, now = self._name, self._key, datetime.now(UTC)
        return draft(
            subject, key.public_key(), issuer=issuer, signer=signer, now=now, lifetime=_LIFETIME
        )


def write_signing_key(path: Path) -> Path:
    return write_private(path, _key_pem(_new_key()))


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
