"""The imported objects on this cluster, which are their own ledger.

Endpoints change too often to be written down twice. So three watches over all namespaces say what
the agent holds: the objects on which it has itself set its label.
"""

import asyncio
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from muster_kube.client import Client
from muster_kube.conditions import Condition
from muster_kube.resource import Model, Resource
from muster_kube.syntax.names import is_dns_label
from muster_kube.watch import Added, Event, Informer, InitialListComplete, Phase, Updated
from muster_member.delivery.sightings import Live, Place, Sighting, Sightings
from muster_member.names import BUNDLE_LABEL
from muster_member.services.api import IMPORT, SERVICE, SLICE
from muster_member.services.rendering import place_of
from muster_proto.kinds import key_of, split_key
from muster_proto.services import IMPORT_LABEL, SOURCE_LABEL


class _Cluster(Model, frozen=True):
    cluster: str


class _Port(Model, frozen=True):
    name: str = ""
    protocol: str = "TCP"
    port: int = 0


class _Spec(Model, frozen=True, kw_only=True):
    type: str = ""
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")
    ports: tuple[_Port, ...] = ()
    traffic_distribution: str = ""


class _Status(Model, frozen=True, kw_only=True):
    clusters: tuple[_Cluster, ...] = ()
    conditions: tuple[Condition, ...] = ()


class Detail(Model, frozen=True, kw_only=True):
    spec: _Spec
    conditions: tuple[Condition, ...]
    sources: tuple[str, ...]
    """The exporters that it names."""


def detail_of(seen: Sighting) -> Detail:
    return msgspec.json.decode(seen.detail, type=Detail)


class Holdings(Sightings):
    label = IMPORT_LABEL

    def __init__(
        self, client: Client, *, notify: Callable[[str], None], on_failing: Callable[[], None]
    ) -> None:
        """`notify` is given the key of each service that has to be looked at again."""
        super().__init__(client)
        self._notify = notify
        self._on_failing = on_failing
        self._watches = {r: self._informer(r, "", self._entered) for r in (IMPORT, SERVICE, SLICE)}
        self._decoded: dict[Place, Sighting] = {}
        self.by_service: dict[str, dict[Place, Sighting]] = {}
        for resource, informer in self._watches.items():
            informer.subscribe(partial(self._changed, resource))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for resource, informer in self._watches.items():
                tasks.create_task(informer.run(), name=resource.plural)

    async def wait_synced(self) -> None:
        for informer in self._watches.values():
            await informer.wait_synced()

    def expect(self, parcel: str, place: Place) -> None:
        """Everything is watched already."""

    def cached(self, place: Place) -> Sighting | None:
        return self._decoded.get(place)

    def _watch_of(self, place: Place) -> Informer[Sighting]:
        return self._watches[place.resource]

    def _sight(self, resource: Resource, live: Live) -> Sighting:
        seen, meta = super()._sight(resource, live), live.metadata
        status = msgspec.json.decode(live.status, type=_Status) if resource == IMPORT else _Status()
        source = meta.labels.get(SOURCE_LABEL) if resource == SLICE else None
        detail = Detail(
            spec=msgspec.json.decode(live.spec, type=_Spec),
            conditions=status.conditions,
            sources=(source,) if source else tuple(each.cluster for each in status.clusters),
        )
        # Bundles write as the same manager, and one may hold a copy of an imported object.
        is_ours = is_dns_label(seen.owner) and BUNDLE_LABEL not in meta.labels
        owner = key_of(meta.namespace, seen.owner) if is_ours else ""
        return replace(seen, owner=owner, detail=msgspec.Raw(msgspec.json.encode(detail)))

    def _changed(self, resource: Resource, event: Event[Sighting]) -> None:
        if isinstance(event, InitialListComplete):
            return
        place = place_of(resource, *split_key(event.key))
        if (old := self._decoded.pop(place, None)) and old.owner:
            del self.by_service[old.owner][place]
            if not self.by_service[old.owner]:
                del self.by_service[old.owner]
            self._notify(old.owner)
        if isinstance(event, Added | Updated):
            self._decoded[place] = new = event.object
            if new.owner:
                self.by_service.setdefault(new.owner, {})[place] = new
                self._notify(new.owner)

    def _entered(self) -> None:
        if any(informer.state.phase is Phase.FAILING for informer in self._watches.values()):
            self._on_failing()
        for key in self.by_service:
            self._notify(key)
