"""What the agent needs to know of a live object, and the watches that keep that current.

Drift is read from managedFields. Whoever changes or removes a field that Muster applied takes it
out of Muster's entry there. So the entry changes exactly when a declared field does, whatever the
API server has defaulted or normalised, and whatever else others have set.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from functools import partial
from http import HTTPStatus

import msgspec

from muster_kube.client import Client
from muster_kube.errors import ignoring
from muster_kube.resource import Metadata, Model, Object, Resource
from muster_kube.watch import Informer, Phase, Selection
from muster_kube.watch.sources import JsonReading
from muster_kube.wire import at_any_depth
from muster_member.delivery.readiness import readiness
from muster_proto.kinds import key_of

FIELD_MANAGER = "muster-delivery"
CUSTOM_ANNOTATION = "muster.dev/custom"


class Place(Model, frozen=True, kw_only=True):
    """Where one object is."""

    api_version: str
    kind: str
    plural: str
    namespace: str = ""
    name: str
    has_status: bool = False

    @property
    def resource(self) -> Resource:
        return Resource(self.api_version, self.kind, self.plural)

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    @property
    def group_kind(self) -> str:
        return group_kind(self.api_version, self.kind)

    @property
    def id(self) -> str:
        """The same in every version of the kind."""
        return f"{self.group_kind} {key_of(self.namespace, self.name)}"


def group_kind(api_version: str, kind: str) -> str:
    return f"{kind}.{api_version.rpartition('/')[0]}".removesuffix(".")


class Sighting(Model, frozen=True, kw_only=True):
    uid: str
    generation: int
    owner: str
    """The parcel that last applied it. Empty if the label is absent, or someone's copy."""
    is_custom: bool
    is_deleting: bool
    fields: str
    """A digest of the fields that Muster owns."""
    last_writer: str
    silent_since: datetime | None
    """When it was made, if it has no status at all."""
    state: int
    message: str
    detail: msgspec.Raw = msgspec.Raw(b"null")
    """Whatever more the keeper has asked to know."""


class _Write(Model, frozen=True, kw_only=True):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    time: datetime | None = None
    fields_v1: msgspec.Raw = msgspec.Raw(b"{}")


class _Metadata(Metadata, frozen=True, kw_only=True):
    managed_fields: tuple[_Write, ...] = ()


class Live(Object, frozen=True, kw_only=True):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


def _sighting(kind: str, live: Live, label: str) -> Sighting:
    meta = live.metadata
    ours = [w for w in meta.managed_fields if (w.manager, w.operation) == (FIELD_MANAGER, "Apply")]
    others = [w for w in meta.managed_fields if w not in ours and w.subresource != "status"]
    latest = max(
        others, key=lambda write: write.time.timestamp() if write.time else 0, default=None
    )
    owned = msgspec.json.encode([msgspec.json.decode(w.fields_v1) for w in ours], order="sorted")
    labelled_by_us = f'"f:{label}"'.encode() in owned
    state, message = readiness(kind, meta.generation, live.spec, live.status)
    return Sighting(
        uid=meta.uid,
        generation=meta.generation,
        owner=meta.labels.get(label, "") if labelled_by_us else "",
        is_custom=meta.annotations.get(CUSTOM_ANNOTATION, "false").lower() != "false",
        is_deleting=meta.deletion_timestamp is not None,
        fields=hashlib.sha256(owned).hexdigest()[:16],
        silent_since=meta.creation_timestamp if bytes(live.status) == b"{}" else None,
        last_writer=latest.manager if latest else "",
        state=state,
        message=message,
    )


class _Source(JsonReading[Sighting, Live]):
    optional = True

    def __init__(self, resource: Resource, sight: Callable[[Live], Sighting]) -> None:
        super().__init__(Live)
        self._sight = sight
        self.resources = (resource,)

    def encode(self, found: Live) -> bytes:
        return msgspec.json.encode(self._sight(found))

    def decode(self, data: bytes) -> Sighting:
        return msgspec.json.decode(data, type=Sighting)

    def uid(self, data: bytes) -> str:
        return self.decode(data).uid


class Sightings(ABC):
    """Sees the objects that carry one label."""

    label: str

    def __init__(self, client: Client) -> None:
        self._client = client

    @abstractmethod
    def _watch_of(self, place: Place) -> Informer[Sighting] | None: ...

    @abstractmethod
    def expect(self, parcel: str, place: Place) -> None:
        """Before a write, so that no change after it is missed."""

    def cached(self, place: Place) -> Sighting | None:
        """It may be behind, so nothing is ever written on its word alone."""
        watch = self._watch_of(place)
        return None if watch is None else watch.get(place.name, place.namespace)

    def failure(self, place: Place) -> str:
        watch = self._watch_of(place)
        return watch.state.error if watch is not None and watch.state.phase is Phase.FAILING else ""

    async def live(self, place: Place) -> tuple[Sighting, str] | None:
        with ignoring(HTTPStatus.NOT_FOUND):
            return self.read(place, await self._client.request("GET", place.path))
        return None

    def read(self, place: Place, body: bytes) -> tuple[Sighting, str]:
        """Also gives the resourceVersion."""

        def sight(json: bytes) -> tuple[Sighting, str]:
            live = msgspec.json.decode(json, type=Live)
            return self._sight(place.resource, live), live.metadata.resource_version

        with self._client.reading():
            return at_any_depth(sight, body)

    def _sight(self, resource: Resource, live: Live) -> Sighting:
        return _sighting(group_kind(resource.api_version, resource.kind), live, self.label)

    def _informer(
        self, resource: Resource, namespace: str, on_state: Callable[[], None]
    ) -> Informer[Sighting]:
        source = _Source(resource, partial(self._sight, resource))
        selection: Selection[Sighting] = Selection(namespace=namespace, labels=self.label)
        return Informer(self._client, source, selection, on_state=on_state)
