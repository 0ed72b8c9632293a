"""Who is calling. TLS has verified the chain, but only once, at the handshake."""

from datetime import UTC, datetime
from typing import Any

import grpc
from grpc import StatusCode

from muster_hub.refusal import Refusal
from muster_proto.certificates import Issued, Role


def caller(context: grpc.aio.ServicerContext[Any, Any], role: Role) -> Issued:
    try:
        (pem,) = context.auth_context()["x509_pem_cert"]
        issued = Issued.read(pem)
    except (KeyError, ValueError) as error:
        raise Refusal(StatusCode.UNAUTHENTICATED, "this is not a Muster certificate") from error
    if issued.claim.role is not role:
        message = f"this call needs a certificate of the role {role}, not {issued.claim.role}"
        raise Refusal(StatusCode.PERMISSION_DENIED, message)
    check_unexpired(issued)
    return issued


def check_unexpired(issued: Issued) -> None:
    if issued.not_after < datetime.now(UTC):
        raise Refusal(StatusCode.UNAUTHENTICATED, "the certificate has expired")
