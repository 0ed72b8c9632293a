"""Opens a hub on its data directory or its database."""

import asyncio
import fcntl
import os
import socket
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

import grpc
import structlog
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from muster_hub import names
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
from muster_hub.inventory.stores.sqlite import Sqlite
from muster_hub.inventory.stores.store import Store
from muster_hub.link.courier import Courier
from muster_hub.link.data import Receiver
from muster_hub.link.gate import Gate
from muster_hub.link.service import LinkService
from muster_hub.link.sessions import Sessions
from muster_hub.link.steward import Steward
from muster_hub.members.profiles import Profiles
from muster_hub.members.reconciler import Reconciler
from muster_hub.queries.service import InventoryService
from muster_hub.refusal import ParsingInterceptor, Refusal
from muster_hub.replicas.peers import Peers
from muster_hub.services.reconciler import Services
from muster_kube.client import Client
from muster_kube.errors import ConfigError, first_of
from muster_kube.lease import Holder, LeaseLost
from muster_proto.limits import GRPC_OPTIONS, PING_MILLISECONDS
from muster_proto.link_pb2_grpc import add_LinkServicer_to_server
from muster_proto.query_pb2_grpc import (
    add_BundlesServicer_to_server,
    add_InventoryServicer_to_server,
    add_ServicesServicer_to_server,
)
from muster_proto.version import VERSION

from muster_hub.hub import Hub, Options


@asynccontextmanager
async def open_hub(client: Client, options: Options) -> AsyncIterator[tuple[Hub, Holder]]:
    """A hub on its database, and the way to its Lease."""
    async with AsyncExitStack() as stack:
        store: Store
        if options.database_url:
            from muster_hub.inventory.stores.postgres import Postgres

            identity = f"{socket.gethostname()}_{uuid.uuid4().hex}"
            store = Postgres(options.database_url)
        else:
            identity = stack.enter_context(_owning(options.data_dir))
            store = Sqlite(options.data_dir / "inventory.db")
        inventory = await stack.enter_async_context(Inventory(store))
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
