"""Records each flip of a condition as an Event, without holding the reconciler up."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime
from functools import partial

import structlog

from muster_hub.api import MemberCluster
from muster_kube.client import Client
from muster_kube.conditions import Condition
from muster_kube.errors import KubeError
from muster_kube.models import Event, ObjectReference
from muster_kube.resource import Metadata
from muster_kube.retry import patiently

log = structlog.get_logger()


class Recorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._unsent: asyncio.Queue[Event] = asyncio.Queue(maxsize=10_000)

    def record(self, member: MemberCluster, flipped: Condition) -> None:
        meta, now = member.metadata, datetime.now(UTC).replace(microsecond=0)
        message = f"{flipped.type} is {flipped.status}: {flipped.message}"
        log.info("condition flipped", member=meta.name, detail=message)
        event = Event(
            # The API server keeps the events of cluster-scoped objects in `default`.
            metadata=Metadata(name=f"{meta.name}.{time.time_ns():x}", namespace="default"),
            involved_object=ObjectReference(
                api_version=member.resource.api_version,
                kind=member.resource.kind,
                name=meta.name,
                uid=meta.uid,
            ),
            type="Normal" if flipped.is_true else "Warning",
            reason=flipped.reason,
            message=message,
            source={"component": "muster-hub"},
            first_timestamp=now,
            last_timestamp=now,
            count=1,
        )
        with contextlib.suppress(asyncio.QueueFull):  # The flip is in the log, and in status.
            self._unsent.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._unsent.get()
            try:
                await patiently(partial(self._client.create, event), seconds=10)
            except KubeError as error:
                log.warning("cannot record an event", error=str(error))
