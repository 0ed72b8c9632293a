"""Reads the kinds that come as JSON: as their metadata and their conditions."""

import contextlib
from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from muster_kube.client import Client
from muster_kube.discovery import served_in, versions_of
from muster_kube.resource import Metadata, Model, Object, Resource
from muster_kube.watch.sources import JsonReading
from muster_member.services.api import ExportSpec, ServiceExport
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import Kind, Reported
from muster_proto.names_pb2 import Names

M = TypeVar("M", bound=Model)

# A custom resource may put anything in a condition. Words are kept, and essays are not.
_CONDITIONS = 16
_WORD_LENGTH = 128


class _Owner(Model, frozen=True, kw_only=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class _Metadata(Metadata, frozen=True, kw_only=True):
    owner_references: tuple[_Owner, ...] = ()


class _Any(Object, frozen=True, kw_only=True):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    status: msgspec.Raw = msgspec.Raw(b"{}")


class _Status(Model, frozen=True):
    conditions: tuple[msgspec.Raw, ...] = ()


class _Condition(Model, frozen=True):
    type: str
    status: str | bool
    reason: str | None = None
    last_transition_time: str | None = None


class OtherSource(JsonReading[objects.Other, _Any]):
    optional = True

    def __init__(self, kind: Kind[Reported]) -> None:
        super().__init__(_Any)
        self._kind = kind
        self.resources = (Resource(kind.api_version, "", kind.id),)
        self.names: Names | None = None

    async def locate(self, client: Client) -> tuple[Resource, ...]:
        """In the best version that serves it. An API server lists versions best first."""
        group, plural = self._kind.group, self._kind.plural
        for version in await versions_of(client, group):
            resource = Resource(f"{group}/{version}".removeprefix("/"), "", plural)
            for each in await served_in(client, resource.api_version):
                if each.name == plural:
                    self.names = Names(
                        kind=each.kind,
                        version=version,
                        namespaced=each.namespaced,
                        short_names=each.short_names[:8],
                    )
                    return (resource,)
        return ()

    def encode(self, found: _Any) -> bytes:
        return _narrowed(found).SerializeToString(deterministic=True)

    def decode(self, data: bytes) -> objects.Other:
        return objects.Other.FromString(data)

    def uid(self, data: bytes) -> str:
        return self.decode(data).metadata.uid


class _Export(_Any, frozen=True, kw_only=True):
    spec: ExportSpec = msgspec.field(default_factory=ExportSpec)


class ExportSource(JsonReading[objects.ServiceExport, _Export]):
    resources = (ServiceExport.resource,)

    def __init__(self) -> None:
        super().__init__(_Export)

    def encode(self, found: _Export) -> bytes:
        other, spec = _narrowed(found), objects.ServiceExport.Spec(**asdict(found.spec))
        export = objects.ServiceExport(metadata=other.metadata, status=other.status, spec=spec)
        return export.SerializeToString(deterministic=True)

    def decode(self, data: bytes) -> objects.ServiceExport:
        return objects.ServiceExport.FromString(data)

    def uid(self, data: bytes) -> str:
        return self.decode(data).metadata.uid


def _narrowed(found: _Any) -> objects.Other:
    meta = found.metadata
    owners = [objects.OwnerReference(**asdict(owner)) for owner in meta.owner_references]
    other = objects.Other(
        metadata=objects.ObjectMeta(
            name=meta.name,
            namespace=meta.namespace,
            uid=meta.uid,
            labels=meta.labels,
            owner_references=owners,
        )
    )
    _stamp(other.metadata.creation_timestamp, meta.creation_timestamp)
    _stamp(other.metadata.deletion_timestamp, meta.deletion_timestamp)
    status = _leniently(found.status, _Status)
    for raw in status.conditions[:_CONDITIONS] if status else ():
        if condition := _leniently(raw, _Condition):
            other.status.conditions.append(_condition(condition))
    return other


def _leniently(raw: msgspec.Raw, model: type[M]) -> M | None:
    """One object with a status of its own design must not make its whole kind unreadable."""
    try:
        return msgspec.json.decode(raw, type=model)
    except msgspec.ValidationError:
        return None


def _condition(condition: _Condition) -> objects.Condition:
    reason = condition.reason or ""
    kept = objects.Condition(
        type=condition.type[:_WORD_LENGTH],
        status=str(condition.status)[:_WORD_LENGTH],
        reason=reason if reason.split() == [reason[:_WORD_LENGTH]] else "",
    )
    with contextlib.suppress(ValueError):
        _stamp(
            kept.last_transition_time, datetime.fromisoformat(condition.last_transition_time or "")
        )
    return kept


def _stamp(field: objects.Time, moment: datetime | None) -> None:
    if moment:
        field.seconds = int(moment.timestamp())
