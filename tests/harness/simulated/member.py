"""A real `Agent`, with stand-ins for the three parts that need a cluster."""

import asyncio
import contextlib
import time
import uuid
from types import SimpleNamespace

import msgspec
from msgspec.structs import replace

from muster_kube.models import Namespace, Secret
from muster_kube.resource import Metadata
from muster_member.agent import Agent
from muster_member.delivery.desk import Desk
from muster_member.names import INVITATION_SECRET, NAMESPACE
from muster_proto import link_pb2 as link
from muster_proto.delivery_pb2 import Receipt, Result
from muster_proto.invitation import SECRET_KEY
from muster_proto.kinds import SERVICE_EXPORTS, key_of
from muster_proto.limits import DEFAULT_HEARTBEAT_SECONDS
from muster_proto.services import is_service
from tests.harness.simulated import clusters


class Member:
    def __init__(self, name, tag, blueprint):
        self.tag = tag
        self._api = _ApiServer(cluster_id=str(uuid.uuid5(uuid.NAMESPACE_DNS, name)))
        self.watchers = _Watchers(blueprint, tag)
        self.deliveries = _Deliveries(self._api)
        self.agent = Agent(self._api, self.watchers, self.deliveries)

    async def run(self, invitation):
        if invitation:
            metadata = Metadata(name=INVITATION_SECRET, namespace=NAMESPACE)
            await self._api.create(Secret(metadata=metadata, data={SECRET_KEY: invitation}))
        try:
            await self.agent.run()
        finally:  # An agent runs only once.
            self.agent = Agent(self._api, self.watchers, self.deliveries)

    def enable_services(self):
        self.watchers.reports_exports = True
        self.deliveries.on_reopen()


class _ApiServer:
    """As much of a `Client` as it takes to keep the agent's Secrets."""

    def __init__(self, cluster_id):
        self._cluster_id = cluster_id
        self._secrets = {}
        self._version = 1
        self._events = asyncio.Queue()

    reading = staticmethod(contextlib.nullcontext)

    async def get(self, model, name):
        assert (model, name) == (Namespace, "kube-system")
        return Namespace(metadata=Metadata(name=name, uid=self._cluster_id))

    async def apply(self, manifest):
        """Only the standing comes this way, and the agent has that itself."""

    async def replace(self, new, subresource=""):
        self._version += 1
        new = replace(new, metadata=replace(new.metadata, resource_version=str(self._version)))
        self._secrets[new.metadata.name] = new
        self._events.put_nowait(msgspec.json.encode({"type": "MODIFIED", "object": new}) + b"\n")
        return new

    create = replace

    async def request(self, method, path, **_):
        assert (method, path) == ("GET", Secret.resource.path(NAMESPACE))
        self._events = asyncio.Queue()
        head = {"resourceVersion": str(self._version)}
        return msgspec.json.encode({"metadata": head, "items": list(self._secrets.values())})

    @contextlib.asynccontextmanager
    async def open(self, method, path, **_):
        async def events():
            while True:
                yield await self._events.get()

        yield SimpleNamespace(content=SimpleNamespace(iter_any=events))


class _Watchers:
    """Every kind but `unlisted` is current. Selectors are ignored, and `usage` never changes."""

    def __init__(self, blueprint, tag):
        self._held = blueprint.copy(tag)
        self._tag = tag
        self.usage = blueprint.usage
        self.reports_exports = False
        self.unlisted = None
        self.listener = None
        self.configure(link.AgentConfig(heartbeat_seconds=DEFAULT_HEARTBEAT_SECONDS))

    async def run(self):
        pass

    def configure(self, config):
        self.heartbeat_seconds = config.heartbeat_seconds
        self.kinds = [watch.kind for watch in config.watches]
        self.kinds += [SERVICE_EXPORTS.id] * self.reports_exports
        self._state = link.MemberState(
            config_revision=config.revision,
            kubernetes_version="v1.34.3",
            watches=[{"kind": kind, "phase": link.WatchState.CURRENT} for kind in self.kinds],
            pod_cidrs=[clusters.pod_cidr(self._tag)],
            service_cidrs=[clusters.service_cidr(self._tag)],
        )

    def state(self):
        state = link.MemberState()
        state.CopyFrom(self._state)
        if self.unlisted in self.kinds:
            state.watches[self.kinds.index(self.unlisted)].phase = link.WatchState.SYNCING
        return state

    def names(self, kind):
        return None

    def is_reportable(self, kind):
        return kind != self.unlisted

    def objects(self, kind):
        return self._held.setdefault(kind, {})

    def announce(self):
        if self.listener:
            self.listener.state_changed()

    def set(self, kind, key, data):
        """`None` deletes."""
        if data is None:
            del self._held[kind][key]
        else:
            self._held[kind][key] = data
        if self.listener:
            self.listener.object_changed(kind, key)


class _Deliveries:
    """Applies nothing, and says that all is ready."""

    def __init__(self, client):
        self.desk = Desk(client)
        self.decided = asyncio.Event()
        self.parcels = {}
        self.arrivals = {}

    async def run(self):
        for event in (self.decided, self.desk.bundles_accounted, self.desk.imports_accounted):
            event.set()

    def accept(self, parcel):
        name = parcel.name
        if parcel.as_before:
            news, parcel = parcel, self.parcels.get(name)
            if parcel is not None:
                parcel.id, parcel.paused = news.id, news.paused
        if parcel is None or parcel.withdrawn:
            self._drop(name)
            return
        self.desk.receipts[name] = _receipt(parcel, self.desk.receipts.get(name, Receipt()))
        self.parcels[name], self.arrivals[name] = parcel, time.monotonic()
        self.desk.on_receipt(name)

    def depart(self):
        for name in list(filter(is_service, self.parcels)):
            self._drop(name)

    def _drop(self, name):
        for held in (self.parcels, self.arrivals, self.desk.receipts):
            held.pop(name, None)
        self.desk.on_receipt(name)


def _receipt(parcel, before):
    imported = parcel.imported
    sources = {export.member for export in imported.service.exports} | set(imported.spared)
    if not imported.HasField("service"):  # The ServiceImport stays as it is.
        sources.update(before.sources)
    receipt = Receipt(
        name=parcel.name, id=parcel.id, revision=parcel.revision, sources=sorted(sources)
    )
    for manifest in map(msgspec.json.decode, parcel.objects):
        meta, group = manifest["metadata"], manifest["apiVersion"].rpartition("/")[0]
        kind = f"{manifest['kind']}.{group}".removesuffix(".")
        key = key_of(meta.get("namespace", ""), meta["name"])
        receipt.results.add(object=f"{kind} {key}", state=Result.READY)
    return receipt
