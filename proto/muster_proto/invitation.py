"""An invitation as one line of text: `muster1.` and then base64url of compressed JSON."""

import base64
import zlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from muster_proto.certificates import Issued, Role, fingerprint, load_key, roots
from muster_proto.channel import Pass, check_address

_PREFIX = "muster1."
MAX_BYTES = 64 * 1024
LONGEST_TTL = timedelta(days=7)
# Where a Secret holds an invitation, on the hub and on a member alike.
SECRET_KEY = "invitation"
_DAMAGED = (
    ValueError,
    TypeError,
    RecursionError,
    zlib.error,
    msgspec.DecodeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


class InvalidInvitation(ValueError):
    """Its text names the cause, and never quotes the invitation."""


class _Fields(msgspec.Struct):
    addresses: tuple[str, ...]
    authorities: str
    certificate: str
    key: str


@dataclass(frozen=True)
class Invitation:
    credentials: Pass
    member: str
    id: str
    """The fingerprint of its key, which is no secret."""
    expires: datetime

    @classmethod
    def of(cls, credentials: Pass) -> Self:
        issued = Issued.read(credentials.certificate)
        holds_key = fingerprint(load_key(credentials.key).public_key()) == issued.key
        if issued.claim.role is not Role.INVITATION or not holds_key or not credentials.addresses:
            raise ValueError("its parts do not belong together")
        roots(credentials.authorities)
        return cls(credentials, issued.claim.subject, issued.key, issued.not_after)

    def encode(self) -> str:
        held = self.credentials
        fields = _Fields(
            held.addresses, held.authorities.decode(), held.certificate.decode(), held.key.decode()
        )
        packed = zlib.compress(msgspec.json.encode(fields))
        return _PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def decode(cls, saved: bytes) -> Self:
        """White space anywhere is ignored, since mail and chat wrap long lines."""
        if len(saved) > MAX_BYTES:
            raise InvalidInvitation(f"this is not an invitation: it is over {MAX_BYTES} bytes")
        try:
            text = "".join(saved.decode("utf-8-sig").split())
        except UnicodeDecodeError as error:
            raise InvalidInvitation("the invitation is not UTF-8 text. Save it as UTF-8") from error
        if not text.startswith(_PREFIX):
            cause = f"it does not start with {_PREFIX!r}" if text else "it is empty"
            raise InvalidInvitation(f"this is not an invitation: {cause}")
        if text.count(_PREFIX) > 1:
            raise InvalidInvitation("this holds more than one invitation. Keep only the newest")
        try:
            packed = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "==")
            fields = msgspec.json.decode(zlib.decompress(packed), type=_Fields)
            return cls.of(
                Pass(
                    addresses=tuple(map(check_address, fields.addresses)),
                    authorities=fields.authorities.encode(),
                    certificate=fields.certificate.encode(),
                    key=fields.key.encode(),
                )
            )
        except _DAMAGED as error:
            raise InvalidInvitation(
                "the invitation is cut short or damaged. Copy it again"
            ) from error

    @property
    def expiry_notice(self) -> str:
        return (
            f"the invitation expired at {self.expires:%Y-%m-%d %H:%M:%S} UTC. "
            f"Get a new one with: muster invite {self.member}"
        )
