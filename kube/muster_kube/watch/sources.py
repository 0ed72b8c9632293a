"""How the lists and watches of a kind are read.

A source narrows each object to the fields that its type declares and yields them as bytes. Equal
bytes mean that nothing of interest has changed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import msgspec
from google.protobuf.message import DecodeError

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Object, Resource
from muster_kube.wire import JSON, PROTOBUF, at_any_depth, error_from_status, unwrap
from muster_proto import envelope_pb2
from muster_proto.kinds import Kind, Reported, key_of

T = TypeVar("T")
M = TypeVar("M", bound=Reported)
J = TypeVar("J", bound=Object)


class Page(NamedTuple):
    objects: list[tuple[str, bytes]]
    version: str
    continue_token: str


class Notice(NamedTuple):
    """One event of a watch. A BOOKMARK has only a version."""

    type: str
    version: str
    key: str = ""
    data: bytes = b""


class WatchError(ApiError):
    """A watch that had opened ended with an ERROR event."""


class Source(ABC, Generic[T]):
    accept: str
    resources: tuple[Resource, ...]
    """The versions in which a cluster may serve the kind, best first."""
    optional = False

    async def locate(self, client: Client) -> tuple[Resource, ...]:
        """Where to look for the kind. Asked before each list."""
        return self.resources

    @abstractmethod
    def decode(self, data: bytes) -> T: ...

    @abstractmethod
    def uid(self, data: bytes) -> str: ...

    @abstractmethod
    def page(self, body: bytes) -> Page: ...

    @abstractmethod
    def notices(self, buffer: bytearray) -> Iterator[Notice]:
        """Takes the whole frames off the front of `buffer`."""


def _watch_error(status: bytes) -> WatchError:
    error = error_from_status(status)
    return WatchError(error.code, str(error), retry_after=error.retry_after)


def _change(type_: str) -> str:
    if type_ not in ("ADDED", "MODIFIED", "DELETED"):
        raise DecodeError(f"an event has the unknown type {type_[:32]!r}")
    return type_


def _text(field: str | bytes) -> str:
    """Protobuf yields bytes for a string that is not UTF-8."""
    if isinstance(field, bytes):
        raise DecodeError("a version or a token is not UTF-8")
    return field


def _key(namespace: str | bytes, name: str | bytes) -> str:
    if isinstance(namespace, bytes) or isinstance(name, bytes) or not name or "/" in name:
        raise DecodeError("an object has no valid name")
    return key_of(namespace, name)


class _ProtobufSource(Source[M]):
    accept = PROTOBUF

    def __init__(self, kind: Kind[M]) -> None:
        self._parse = kind.message.FromString
        self.optional = kind.optional
        self.resources = tuple(
            Resource(f"{kind.group}/{version}".removeprefix("/"), kind.name, kind.plural)
            for version in kind.versions
        )

    def decode(self, data: bytes) -> M:
        return self._parse(data)

    def uid(self, data: bytes) -> str:
        return self._parse(data).metadata.uid

    def page(self, body: bytes) -> Page:
        found = envelope_pb2.List.FromString(unwrap(body))
        objects = [self._narrow(item) for item in found.items]
        return Page(
            objects, _text(found.metadata.resource_version), _text(found.metadata.continue_token)
        )

    def notices(self, buffer: bytearray) -> Iterator[Notice]:
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            event = envelope_pb2.WatchEvent.FromString(bytes(buffer[4:end]))
            del buffer[:end]
            if event.type == "ERROR":
                raise _watch_error(event.object.raw)
            whole = unwrap(event.object.raw)
            version = _text(envelope_pb2.Versioned.FromString(whole).metadata.resource_version)
            if event.type == "BOOKMARK":
                yield Notice(event.type, version)
            else:
                yield Notice(_change(event.type), version, *self._narrow(whole))

    def _narrow(self, whole: bytes) -> tuple[str, bytes]:
        message = self._parse(whole)
        message.DiscardUnknownFields()
        meta = message.metadata
        return _key(meta.namespace, meta.name), message.SerializeToString(deterministic=True)


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(name="resourceVersion")
    continue_token: str = msgspec.field(name="continue", default="")


class _JsonList(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _JsonEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class JsonReading(Source[T], Generic[T, J]):
    """Reads each object as `model`, and keeps what `encode` makes of that."""

    accept = JSON

    def __init__(self, model: type[J]) -> None:
        self._decoder = msgspec.json.Decoder(model)

    @abstractmethod
    def encode(self, found: J) -> bytes: ...

    def page(self, body: bytes) -> Page:
        return at_any_depth(self._page, body)

    def notices(self, buffer: bytearray) -> Iterator[Notice]:
        while end := buffer.find(b"\n") + 1:
            line = bytes(buffer[:end])
            del buffer[:end]
            yield at_any_depth(self._notice, line)

    def _page(self, body: bytes) -> Page:
        found = msgspec.json.decode(body, type=_JsonList)
        objects = [self._narrow(self._decoder.decode(item)) for item in found.items or ()]
        return Page(objects, found.metadata.version, found.metadata.continue_token)

    def _notice(self, line: bytes) -> Notice:
        event = msgspec.json.decode(line, type=_JsonEvent)
        if event.type == "ERROR":
            raise _watch_error(bytes(event.object))
        if event.type == "BOOKMARK":  # It lacks the fields that the model requires.
            empty = msgspec.json.decode(event.object, type=Object)
            return Notice(event.type, empty.metadata.resource_version)
        found = self._decoder.decode(event.object)
        return Notice(_change(event.type), found.metadata.resource_version, *self._narrow(found))

    def _narrow(self, found: J) -> tuple[str, bytes]:
        return _key(found.metadata.namespace, found.metadata.name), self.encode(found)


class _JsonSource(JsonReading[J, J]):
    def __init__(self, model: type[J]) -> None:
        super().__init__(model)
        self.resources = (model.resource,)

    def encode(self, found: J) -> bytes:
        return msgspec.json.encode(found)

    def decode(self, data: bytes) -> J:
        return at_any_depth(self._decoder.decode, data)

    def uid(self, data: bytes) -> str:
        return self.decode(data).metadata.uid


def protobuf_source(kind: Kind[M]) -> Source[M]:
    """For the kinds of objects.proto. No Python code walks an object's fields."""
    return _ProtobufSource(kind)


def json_source(model: type[J]) -> Source[J]:
    """For any kind, custom resources included."""
    return _JsonSource(model)
