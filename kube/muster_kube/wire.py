"""The two encodings in which an API server answers."""

import msgspec
from google.protobuf.message import DecodeError

from muster_kube.errors import ApiError
from muster_proto import envelope_pb2
from muster_proto.kinds import text_of

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
# An API server stores JSON that is nested deeper than Python can follow.
UNREADABLE = (msgspec.DecodeError, DecodeError, RecursionError)

_MAGIC = b"k8s\0"


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: int = 0


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _Details | None = None


def unwrap(body: bytes) -> bytes:
    """The object inside a protobuf body."""
    if not body.startswith(_MAGIC):
        raise DecodeError("it is not Kubernetes protobuf")
    return envelope_pb2.Envelope.FromString(memoryview(body)[len(_MAGIC) :]).raw  # type: ignore[arg-type]


def error_from_status(body: bytes) -> ApiError:
    """Reads a Status. Errors from early in a server's handling are JSON, whatever was asked for."""
    if body.startswith(_MAGIC):
        status = envelope_pb2.Status.FromString(unwrap(body))
        return ApiError(
            status.code, text_of(status.message), retry_after=status.details.retry_after_seconds
        )
    parsed = msgspec.json.decode(body, type=_Status)
    wait = parsed.details.retry_after_seconds if parsed.details else 0
    return ApiError(parsed.code, parsed.message, retry_after=wait)
