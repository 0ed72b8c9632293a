"""A Lease, as those see it who do not want it."""

import asyncio
import math
from datetime import datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import msgspec

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Model, Object, Resource

LOOK_SECONDS = 0.5
_HANDOVER_SECONDS = 2


class LeaseSpec(Model, frozen=True, kw_only=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: str | None = None  # The API takes exactly six decimals, so this stays text.


class Lease(Object, frozen=True, kw_only=True):
    resource = Resource("coordination.k8s.io/v1", "Lease", "leases")
    spec: LeaseSpec = LeaseSpec()


class _Write(Model, frozen=True):
    time: datetime | None = None


class _History(Model, frozen=True):
    managed_fields: tuple[_Write, ...] = ()


class _Written(Model, frozen=True):
    metadata: _History
    spec: LeaseSpec = LeaseSpec()


async def is_held(client: Client, *, name: str, namespace: str) -> bool:
    """One that has only just come free is watched for a moment, since a candidate may take it."""
    for _ in range(int((_HANDOVER_SECONDS + 1) / LOOK_SECONDS)):
        free_for = await _free_for(client, name=name, namespace=namespace)
        if free_for is None or free_for > _HANDOVER_SECONDS:
            return free_for is None
        await asyncio.sleep(LOOK_SECONDS)
    return False


async def _free_for(client: Client, *, name: str, namespace: str) -> float | None:
    """Seconds, or `None` if it is held.

    Judged on the API server's clock alone: its Date header, and its record of the last write.
    """
    try:
        async with client.open("GET", Lease.resource.path(namespace, name)) as response:
            lease = msgspec.json.decode(await response.read(), type=_Written)
            now = parsedate_to_datetime(response.headers["Date"])
    except ApiError as error:
        if error.code == HTTPStatus.NOT_FOUND:
            return math.inf
        raise
    ages = [(now - w.time).total_seconds() for w in lease.metadata.managed_fields if w.time]
    age = min(ages, default=math.inf)
    if not lease.spec.holder_identity:
        return age
    overdue = age - lease.spec.lease_duration_seconds
    return overdue if overdue > 0 else None
