"""Failures, encoded as an API server would encode them for a given request."""

import json
from http import HTTPStatus

from muster_kube.wire import JSON, PROTOBUF
from muster_proto import envelope_pb2

_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}
_MESSAGES = {
    403: '{resource} is forbidden: User "relayed" cannot access resource "{resource}"',
    404: "the server could not find the requested resource",
    410: "too old resource version: 1 (2)",
    429: "Too many requests, please try again later.",
    500: "Internal error occurred: etcdserver: request timed out",
}
_STATUS_TYPE = b"\x0a\x0c\x0a\x02v1\x12\x06Status"  # The envelope's field 1.


def content_type(request, *, stream=False):
    if not request.accept.startswith(PROTOBUF):
        return JSON
    return f"{PROTOBUF};stream=watch" if stream else PROTOBUF


def status(request, code, *, message=None, retry_after=None):
    phrase = HTTPStatus(code).phrase
    reason = _REASONS.get(code, phrase.replace(" ", ""))
    message = message or _MESSAGES.get(code, phrase).format(resource=request.resource)
    if content_type(request) == PROTOBUF:
        encoded = envelope_pb2.Status(code=code, reason=reason, message=message)
        encoded.details.retry_after_seconds = retry_after or 0
        envelope = envelope_pb2.Envelope(raw=encoded.SerializeToString())
        return b"k8s\0" + _STATUS_TYPE + envelope.SerializeToString()
    body = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
    body |= {"message": message, "reason": reason, "code": code}
    if retry_after:
        body["details"] = {"retryAfterSeconds": retry_after}
    return json.dumps(body).encode()


def expired_event(request):
    """One whole frame of a watch."""
    gone = status(request, HTTPStatus.GONE.value)
    if content_type(request) == JSON:
        return b'{"type":"ERROR","object":' + gone + b"}\n"
    event = envelope_pb2.WatchEvent(type="ERROR", object={"raw": gone}).SerializeToString()
    return len(event).to_bytes(4, "big") + event
