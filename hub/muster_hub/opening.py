"""Opens a hub on its data directory or its database."""

import fcntl
import os
import socket
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from muster_hub import names
from muster_hub.hub import Hub, Options
from muster_hub.inventory.inventory import Inventory
from muster_hub.inventory.stores.sqlite import Sqlite
from muster_hub.inventory.stores.store import Store
from muster_kube.client import Client
from muster_kube.daemon.holder import Holder
from muster_kube.errors import ConfigError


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
