"""Holds a Lease, so that only one process acts at a time.

Clocks are never compared across machines. A candidate waits until it has seen the Lease unchanged
for its whole duration, and a holder stops well before that much time has passed on its own clock.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import structlog

from muster_kube.client import Client
from muster_kube.daemon.lease import LOOK_SECONDS, Lease, LeaseSpec
from muster_kube.errors import KubeError
from muster_kube.resource import Metadata
from muster_kube.retry import patiently

log = structlog.get_logger()

DURATION_SECONDS = 15
_RENEW_SECONDS = 3.0
_GIVE_UP_SECONDS = 12.0


class LeaseLost(Exception):
    """The Lease could not be renewed in time, so another process may hold it."""


class Holder:
    def __init__(self, client: Client, *, name: str, namespace: str, identity: str) -> None:
        """Two live processes must never share an `identity`: each takes over from the other."""
        self._client = client
        self._name = name
        self._namespace = namespace
        self._identity = identity
        self._renewed = 0.0

    @contextlib.asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        """Waits for the Lease. If it is lost, the body is cancelled and `LeaseLost` raised."""
        await self._acquire()
        try:
            async with asyncio.TaskGroup() as tasks:
                renewing = tasks.create_task(self._keep(), name="lease")
                yield
                renewing.cancel()
        finally:
            with contextlib.suppress(KubeError, TimeoutError, LeaseLost):
                async with asyncio.timeout(2):
                    await self._write_own(holder="")

    async def _acquire(self) -> None:
        seen: LeaseSpec | None = None
        seen_since = 0.0
        while True:
            try:
                lease = await self._client.get(Lease, self._name, self._namespace)
                spec = lease.spec if lease else LeaseSpec()
                if spec != seen:
                    if seen is None and spec.holder_identity not in ("", self._identity):
                        log.info("waiting for the lease", holder=spec.holder_identity)
                    seen, seen_since = spec, time.monotonic()
                expired = time.monotonic() - seen_since >= spec.lease_duration_seconds
                if expired or spec.holder_identity in ("", self._identity):
                    await self._write(lease, holder=self._identity)
                    return
            except KubeError as error:
                if not error.transient:
                    raise
                log.warning("cannot take the lease", error=str(error))
            await asyncio.sleep(LOOK_SECONDS)

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            left = self._renewed + _GIVE_UP_SECONDS - time.monotonic()
            try:
                async with asyncio.timeout(left):
                    await patiently(lambda: self._write_own(self._identity), seconds=left)
            except (KubeError, TimeoutError) as error:
                raise LeaseLost(str(error) or "the API server did not answer") from error

    async def _write_own(self, holder: str) -> None:
        lease = await self._client.get(Lease, self._name, self._namespace)
        if lease and lease.spec.holder_identity != self._identity:
            raise LeaseLost(f"{lease.spec.holder_identity} holds it")
        await self._write(lease, holder=holder)

    async def _write(self, old: Lease | None, *, holder: str) -> None:
        began = time.monotonic()
        spec = LeaseSpec(
            holder_identity=holder,
            lease_duration_seconds=DURATION_SECONDS,
            renew_time=datetime.now(UTC).isoformat(timespec="microseconds"),
        )
        if old is None:
            metadata = Metadata(name=self._name, namespace=self._namespace)
            await self._client.create(Lease(metadata=metadata, spec=spec))
        else:
            await self._client.replace(Lease(metadata=old.metadata, spec=spec))
        self._renewed = began
