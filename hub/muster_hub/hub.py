"""Puts the hub together and runs it."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

import grpc
import structlog
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from muster_hub.bundles.reconciler import Bundles
from muster_hub.bundles.service import BundleService
from muster_hub.caches import Caches
from muster_hub.config.config_maps import ConfigMaps
from muster_hub.identity.departures import Departures
from muster_hub.identity.enrolments import Enrolments
from muster_hub.identity.invitations import Invitations
from muster_hub.identity.signer import Signer
from muster_hub.identity.trust import Trust
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.data import Receiver
from muster_hub.link.gate import Gate
from muster_hub.link.service import LinkService
from muster_hub.link.sessions import Sessions
from muster_hub.link.steward import Steward
from muster_hub.members.profiles import Profiles
from muster_hub.members.reconciler import Reconciler
from muster_hub.memory import trim_after_bursts
from muster_hub.queries.service import InventoryService
from muster_hub.refusal import STOPPING, ParsingInterceptor, Refusal
from muster_hub.replicas.peers import Peers
from muster_hub.services.reconciler import Services
from muster_kube.client import Client
from muster_kube.daemon.holder import Holder, LeaseLost
from muster_kube.errors import ConfigError, first_of
from muster_proto.limits import GRPC_OPTIONS, PING_MILLISECONDS
from muster_proto.link_pb2_grpc import add_LinkServicer_to_server
from muster_proto.query_pb2_grpc import (
    add_BundlesServicer_to_server,
    add_InventoryServicer_to_server,
    add_ServicesServicer_to_server,
)
from muster_proto.version import VERSION

log = structlog.get_logger()

_TIDY_SECONDS = 3600
_DRAIN_SECONDS = 5
_CUT_OFF_SECONDS = 30
_YIELD_SECONDS = 1.5
_SERVER_OPTIONS = (
    *GRPC_OPTIONS,
    ("grpc.so_reuseport", 0),  # Or a second hub would silently share the port.
    ("grpc.keepalive_time_ms", 6 * PING_MILLISECONDS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", PING_MILLISECONDS // 2),
    # A connection keeps a buffer as large as its largest read, which is 350 kB after a snapshot.
    ("grpc.experimental.tcp_max_read_buffer_size", 8192),
    ("grpc.enable_channelz", 0),
    ("grpc.max_concurrent_streams", 16),
    # A client's closed channel keeps its connection until Python has collected its calls.
    ("grpc.max_connection_idle_ms", 5000),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    listen: str
    data_dir: Path
    database_url: str = field(default="", repr=False)
    """With one, `data_dir` is not used."""
    certificate_lifetime: timedelta


class Hub:
    """Every replica serves members and people. What must happen once is in `_lead`."""

    def __init__(self, client: Client, inventory: Inventory, options: Options) -> None:
        self._listen = options.listen
        self.inventory = inventory
        self.caches = caches = Caches(client)
        self.sessions = sessions = Sessions()
        self.enrolments = enrolments = Enrolments(client, caches.secrets)
        self.trust = trust = Trust(
            caches, enrolments, lifetime=options.certificate_lifetime, listen=options.listen
        )
        invitations = Invitations(client, caches.secrets, trust, enrolments)
        departures = Departures(caches.config_maps, enrolments)
        gate = Gate(client, caches.members, enrolments, departures)
        courier = Courier(sessions)
        self._signer = Signer(client, caches, trust, invitations)
        self._steward = steward = Steward(
            caches,
            ConfigMaps(client, caches.config_maps),
            trust=trust,
            gate=gate,
            sessions=sessions,
        )
        self._reconciler = reconciler = Reconciler(
            client,
            caches,
            enrolments=enrolments,
            invitations=invitations,
            departures=departures,
            sessions=sessions,
            inventory=inventory,
        )
        self.receiver = Receiver(
            sessions,
            inventory,
            spool_dir=None if inventory.is_shared else options.data_dir,
            on_objects=reconciler.objects_changed,
        )
        self._bundles = Bundles(
            client, caches, sessions=sessions, enrolments=enrolments, courier=courier
        )
        self._bundle_queries = BundleService(client, self._bundles, courier)
        self._services = services = Services(
            caches, inventory=inventory, sessions=sessions, departures=departures, courier=courier
        )
        self._peers = peers = (
            Peers(
                inventory,
                sessions,
                courier,
                on_objects=reconciler.objects_changed,
                on_claimed=services.catch_up_with,
            )
            if inventory.is_shared
            else None
        )
        self._link = LinkService(
            courier=courier,
            trust=trust,
            enrolments=enrolments,
            gate=gate,
            sessions=sessions,
            receiver=self.receiver,
            directions=steward.directions,
            claim=peers.announcer.claim if peers else lambda new: inventory.claim(new.seat),
        )
        self.queries = InventoryService(
            client, caches.members, sessions, inventory, services, courier
        )
        self._profiles = Profiles(client, caches.members)
        self._serving = asyncio.Event()
        self.is_leading = False
        trust.on_change = self._readdress
        inventory.on_reset = self._resync
        inventory.on_gap = self._reread

    @property
    def is_serving(self) -> bool:
        return self._serving.is_set()

    async def run(self, lease: Holder) -> None:
        await self.inventory.open()
        if self._peers is None:  # Nobody else could see this one's members.
            async with lease.holding():
                await self._serve(self._lead)
        await self._serve(partial(self._lead_in_turn, lease))

    async def _serve(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        server = grpc.aio.server(interceptors=[ParsingInterceptor()], options=_SERVER_OPTIONS)
        try:
            async with asyncio.TaskGroup() as tasks:
                for cache in self.caches:
                    tasks.create_task(cache.informer.run())
                if self._peers:
                    tasks.create_task(self._peers.run(), name="peers")
                    await self._peers.mirror.wait_known()
                # An object that has not been listed yet must never pass for one that is absent.
                for cache in self.caches:
                    await cache.informer.wait_synced()
                tasks.create_task(self.trust.queue.run(), name="trust")
                tasks.create_task(lead(), name="leader")
                await self.trust.ready.wait()
                await self._start(server)
                tasks.create_task(self.receiver.excuse_waiting(), name="waiting")
                tasks.create_task(trim_after_bursts(lambda: self.receiver.received_bytes))
                tasks.create_task(self._steward.queue.run(), name="sessions")
                tasks.create_task(self._bundles.sending.run(), name="bundles")
                tasks.create_task(self._bundles.storing.run(), name="bundle records")
                tasks.create_task(self._services.queue.run(), name="services")
        finally:
            # After the reconciler has stopped, so that no member is blamed for the hub's going.
            self._serving.clear()
            await self._stop(server)

    async def _lead_in_turn(self, lease: Holder) -> None:
        while True:
            try:
                async with lease.holding(), asyncio.TaskGroup() as tasks:
                    leading = tasks.create_task(self._lead(), name="leading")
                    await self._until_cut_off()
                    leading.cancel()
                log.warning("giving the lease up, for any replica that reaches the database")
                await asyncio.sleep(_YIELD_SECONDS)
            except* LeaseLost as errors:
                log.warning("lost the lease", error=str(first_of(errors)))

    async def _until_cut_off(self) -> None:
        """Without the database, other replicas' members would keep their last status for ever."""
        down = 0
        while down < _CUT_OFF_SECONDS:
            await asyncio.sleep(1)
            down = 0 if self.inventory.is_up.is_set() else down + 1

    async def _lead(self) -> None:
        self._set_leading(True)
        try:
            await self._serving.wait()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._signer.queue.run(), name="signer")
                tasks.create_task(self._reconciler.queue.run(), name="members")
                tasks.create_task(self._reconciler.recorder.run(), name="events")
                tasks.create_task(self._profiles.run(), name="profiles")
                tasks.create_task(self._tidy(), name="tidy")
        finally:
            self._set_leading(False)

    def _set_leading(self, leading: bool) -> None:
        self.is_leading = leading
        self.trust.lead(leading)
        self._bundles.lead(leading)

    async def _stop(self, server: grpc.aio.Server) -> None:
        """Lists may finish. Members and watches are sent on at once, to any other replica."""
        stopping = asyncio.create_task(server.stop(grace=_DRAIN_SECONDS))
        await asyncio.sleep(0)
        self.queries.end_watches()
        for session in self.sessions:
            session.end(Refusal(StatusCode.UNAVAILABLE, STOPPING))
        await stopping

    async def _start(self, server: grpc.aio.Server) -> None:
        add_LinkServicer_to_server(self._link, server)  # type: ignore[arg-type]
        add_InventoryServicer_to_server(self.queries, server)  # type: ignore[arg-type]
        add_ServicesServicer_to_server(self.queries, server)  # type: ignore[arg-type]
        add_BundlesServicer_to_server(self._bundle_queries, server)  # type: ignore[arg-type]
        checks = health.aio.HealthServicer()
        await checks.set("", health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        try:
            server.add_secure_port(self._listen, self.trust.server_credentials())
        except RuntimeError as error:
            raise ConfigError(
                f"cannot listen on {self._listen}. Choose another --listen"
            ) from error
        await server.start()
        self.sessions.start_waiting()
        self._services.contacts.start()
        self._serving.set()
        log.info("hub is serving", listen=self._listen, version=VERSION)

    def _readdress(self) -> None:
        self._steward.reconcile_all()
        self._reconciler.reconcile_all()

    def _reread(self) -> None:
        self._services.reload()
        if self._peers:
            self._peers.reload()

    def _resync(self) -> None:
        if self._peers:
            self._peers.mirror.forget()
        self._reread()
        for session in self.sessions:
            session.end(Refusal(StatusCode.UNAVAILABLE, "the inventory is being rebuilt"))

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(_TIDY_SECONDS)
            try:
                for member in await self.inventory.members():
                    if self.caches.members.get(member) is None:
                        await self.inventory.forget(member)
                await self.inventory.tidy()
            except InventoryError as error:
                log.warning("cannot tidy the inventory", error=str(error))
