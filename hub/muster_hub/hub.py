"""Puts the hub together and runs it."""

import asyncio
import fcntl
import os
import socket
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import grpc
import structlog
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from muster_hub import names
from muster_hub.bundles.reconciler import Bundles
from muster_hub.bundles.service import BundleService
from muster_hub.caches import Caches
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
from muster_hub.members.profiles import Profiles
from muster_hub.members.reconciler import Reconciler
from muster_hub.queries.service import InventoryService
from muster_hub.refusal import ParsingInterceptor, Refusal
from muster_hub.services.reconciler import Services
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.lease import Holder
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
_SERVER_OPTIONS = (
    *GRPC_OPTIONS,
    ("grpc.so_reuseport", 0),  # Or a second hub would silently share the port.
    ("grpc.keepalive_time_ms", 6 * PING_MILLISECONDS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", PING_MILLISECONDS // 2),
    ("grpc.max_concurrent_streams", 16),
    ("grpc.max_connection_idle_ms", 60_000),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    listen: str
    data_dir: Path
    certificate_lifetime: timedelta


class Hub:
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
        self._signer = Signer(client, caches, trust, invitations)
        self._reconciler = reconciler = Reconciler(
            client,
            caches,
            trust=trust,
            enrolments=enrolments,
            invitations=invitations,
            departures=departures,
            gate=gate,
            sessions=sessions,
            inventory=inventory,
        )
        self.receiver = Receiver(
            sessions, inventory, spool_dir=options.data_dir, on_objects=reconciler.objects_changed
        )
        courier = Courier()
        self._bundles = Bundles(
            client, caches, sessions=sessions, enrolments=enrolments, courier=courier
        )
        self._bundle_queries = BundleService(client, self._bundles, courier)
        self._services = services = Services(
            caches, inventory=inventory, sessions=sessions, departures=departures, courier=courier
        )
        self._link = LinkService(
            courier=courier,
            trust=trust,
            enrolments=enrolments,
            gate=gate,
            sessions=sessions,
            receiver=self.receiver,
            directions=reconciler.directions,
        )
        self.queries = InventoryService(
            client, caches.members, sessions, inventory, services, courier
        )
        self._profiles = Profiles(client, caches.members)
        self.is_serving = False
        trust.on_change = reconciler.reconcile_all
        inventory.on_reset = self._resync

    async def run(self) -> None:
        """Call while holding the Lease."""
        server = grpc.aio.server(interceptors=[ParsingInterceptor()], options=_SERVER_OPTIONS)
        try:
            async with asyncio.TaskGroup() as tasks:
                for cache in self.caches:
                    tasks.create_task(cache.informer.run())
                # An object that has not been listed yet must never pass for one that is absent.
                for cache in self.caches:
                    await cache.informer.wait_synced()
                tasks.create_task(self.trust.queue.run(), name="trust")
                await self.trust.ready.wait()
                await self._start(server)
                tasks.create_task(self._signer.queue.run(), name="signer")
                tasks.create_task(self._reconciler.queue.run(), name="members")
                tasks.create_task(self._reconciler.recorder.run(), name="events")
                tasks.create_task(self._profiles.run(), name="profiles")
                tasks.create_task(self._bundles.sending.run(), name="bundles")
                tasks.create_task(self._bundles.storing.run(), name="bundle records")
                tasks.create_task(self._services.queue.run(), name="services")
                tasks.create_task(self._tidy(), name="tidy")
        finally:
            # After the reconciler has stopped, so that no member is blamed for the hub's going.
            self.is_serving = False
            await server.stop(grace=None)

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
        self.is_serving = True
        log.info("hub is serving", listen=self._listen, version=VERSION)

    def _resync(self) -> None:
        self._services.reload()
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


@asynccontextmanager
async def open_hub(client: Client, options: Options) -> AsyncIterator[tuple[Hub, Holder]]:
    """A hub on its data directory, and the way to the Lease that it must hold to run."""
    with (
        _owning(options.data_dir) as identity,
        closing(Inventory(options.data_dir / "inventory.db")) as inventory,
    ):
        lease = Holder(client, name=names.LEASE, namespace=names.NAMESPACE, identity=identity)
        yield Hub(client, inventory, options), lease


@contextmanager
def _owning(data_dir: Path) -> Iterator[str]:
    """Locks the directory, and gives the identity that goes with it.

    The lock proves that the last hub to use it is dead, so a restart need not wait out the Lease.
    """
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (data_dir / "lock").open("a+")
    except OSError as error:
        raise ConfigError(f"cannot use {data_dir}: {error.strerror}. Pass --data-dir") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ConfigError(f"another hub is using {data_dir}. Stop it first") from error
        file.seek(0)
        if not (token := file.read()):
            print(token := uuid.uuid4().hex, end="", file=file, flush=True)
        # The host and the inode tell a copy of the directory from the original.
        yield f"{socket.gethostname()}_{token}_{os.fstat(file.fileno()).st_ino}"
