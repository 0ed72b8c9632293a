"""What the agent needs to know of a live object, and the watches that keep that current.

Drift is read from managedFields. Whoever changes or removes a field that Muster applied takes it
out of Muster's entry there. So the entry changes exactly when a declared field does, whatever the
API server has defaulted or normalised, and whatever else others have set.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterable
from datetime import datetime
from http import HTTPStatus

import msgspec

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Metadata, Model, Object, Resource
from muster_kube.watch import Event, Informer, InitialListComplete, Phase, Selection
from muster_kube.watch.sources import JsonReading
from muster_member.delivery.readiness import readiness
from muster_proto.kinds import key_of, split_key

FIELD_MANAGER = "muster-delivery"
OWNER_LABEL = "muster.dev/bundle"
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


class _Write(Model, frozen=True, kw_only=True):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    time: datetime | None = None
    fields_v1: msgspec.Raw = msgspec.Raw(b"{}")


class _Metadata(Metadata, frozen=True, kw_only=True):
    managed_fields: tuple[_Write, ...] = ()


class _Live(Object, frozen=True, kw_only=True):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


def sight(place: Place, body: bytes) -> tuple[Sighting, str]:
    """Also gives the resourceVersion."""
    live = msgspec.json.decode(body, type=_Live)
    return _sighting(place.group_kind, live), live.metadata.resource_version


def _sighting(kind: str, live: _Live) -> Sighting:
    meta = live.metadata
    ours = [w for w in meta.managed_fields if (w.manager, w.operation) == (FIELD_MANAGER, "Apply")]
    others = [w for w in meta.managed_fields if w not in ours and w.subresource != "status"]
    latest = max(
        others, key=lambda write: write.time.timestamp() if write.time else 0, default=None
    )
    owned = msgspec.json.encode([msgspec.json.decode(w.fields_v1) for w in ours], order="sorted")
    labelled_by_us = f'"f:{OWNER_LABEL}"'.encode() in owned
    state, message = readiness(kind, meta.generation, live.spec, live.status)
    return Sighting(
        uid=meta.uid,
        generation=meta.generation,
        owner=meta.labels.get(OWNER_LABEL, "") if labelled_by_us else "",
        is_custom=meta.annotations.get(CUSTOM_ANNOTATION, "false").lower() != "false",
        is_deleting=meta.deletion_timestamp is not None,
        fields=hashlib.sha256(owned).hexdigest()[:16],
        silent_since=meta.creation_timestamp if bytes(live.status) == b"{}" else None,
        last_writer=latest.manager if latest else "",
        state=state,
        message=message,
    )


class _Source(JsonReading[Sighting, _Live]):
    optional = True

    def __init__(self, place: Place) -> None:
        super().__init__(_Live)
        self._kind = place.group_kind
        self.resources = (place.resource,)

    def encode(self, found: _Live) -> bytes:
        return msgspec.json.encode(_sighting(self._kind, found))

    def decode(self, data: bytes) -> Sighting:
        return msgspec.json.decode(data, type=Sighting)

    def uid(self, data: bytes) -> str:
        return self.decode(data).uid


_Scope = tuple[Resource, str]


class Sightings:
    """One watch for each kind and namespace with a delivered object, since rights end there."""

    def __init__(self, client: Client, *, notify: Callable[[str], None]) -> None:
        """`notify` is given the name of each parcel that has to look again."""
        self._client = client
        self._notify = notify
        self._tasks = asyncio.TaskGroup()
        self._watches: dict[_Scope, tuple[Informer[Sighting], asyncio.Task[None]]] = {}
        self._watchers: dict[_Scope, dict[str, set[str]]] = {}

    async def run(self) -> None:
        async with self._tasks:
            await asyncio.Event().wait()

    def expect(self, parcel: str, place: Place) -> None:
        """Before a write, so that no change is missed between it and `follow`."""
        watchers = self._watchers.setdefault((place.resource, place.namespace), {})
        watchers.setdefault(parcel, set()).add(place.name)

    def follow(self, parcel: str, places: Iterable[Place]) -> None:
        """Replaces what is followed for the parcel."""
        by_scope: dict[_Scope, dict[str, Place]] = {}
        for place in places:
            by_scope.setdefault((place.resource, place.namespace), {})[place.name] = place
        for scope, named in by_scope.items():
            self._watchers.setdefault(scope, {})[parcel] = set(named)
            if scope not in self._watches:
                self._start(scope, next(iter(named.values())))
        for scope in self._watchers.keys() - by_scope.keys():
            self._watchers[scope].pop(parcel, None)
            if not self._watchers[scope]:
                del self._watchers[scope]
                if watch := self._watches.pop(scope, None):
                    watch[1].cancel()

    def cached(self, place: Place) -> Sighting | None:
        """It may be behind, so nothing is ever written on its word alone."""
        watch = self._watches.get((place.resource, place.namespace))
        return watch[0].get(place.name, place.namespace) if watch else None

    def failure(self, place: Place) -> str:
        watch = self._watches.get((place.resource, place.namespace))
        return watch[0].state.error if watch and watch[0].state.phase is Phase.FAILING else ""

    async def live(self, place: Place) -> tuple[Sighting, str] | None:
        try:
            body = await self._client.request("GET", place.path)
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise
        with self._client.reading():
            return sight(place, body)

    def _start(self, scope: _Scope, example: Place) -> None:
        def changed(event: Event[Sighting]) -> None:
            if not isinstance(event, InitialListComplete):
                name = split_key(event.key)[1]
                for parcel, names in self._watchers.get(scope, {}).items():
                    if name in names:
                        self._notify(parcel)

        def entered() -> None:
            for parcel in self._watchers.get(scope, {}):
                self._notify(parcel)

        selection: Selection[Sighting] = Selection(namespace=example.namespace, labels=OWNER_LABEL)
        informer = Informer(self._client, _Source(example), selection, on_state=entered)
        informer.subscribe(changed)
        self._watches[scope] = (
            informer,
            self._tasks.create_task(informer.run(), name=example.plural),
        )
