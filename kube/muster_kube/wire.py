"""The two encodings in which an API server answers."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec
from google.protobuf.message import DecodeError

from muster_kube.errors import ApiError
from muster_proto import envelope_pb2
from muster_proto.kinds import text_of
from muster_proto.limits import MANIFEST_DEPTH

T = TypeVar("T")

JSON = "application/json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
UNREADABLE = (msgspec.DecodeError, DecodeError, RecursionError)

_MAGIC = b"k8s\0"
_KEPT_DEPTH = 2 * MANIFEST_DEPTH  # So that a manifest that has been cut is still refused.
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[\[\]{}]')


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


def at_any_depth(read: Callable[[bytes], T], json: bytes) -> T:
    """An API server stores JSON that is nested deeper than Python can follow.

    One such object must not make its kind unreadable, so its depths are then read as `null`.
    """
    try:
        return read(json)
    except RecursionError:
        kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(json):
        if token[0] in b"[{" and (depth := depth + 1) == _KEPT_DEPTH:
            kept.append(json[start : token.start()])
        elif token[0] in b"]}" and (depth := depth - 1) == _KEPT_DEPTH - 1:
            start = token.end()
    return read(b"null".join([*kept, json[start:]]))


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
