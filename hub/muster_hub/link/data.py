"""Runs a session's data stream: from the wire, through the intake, into the inventory."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from pathlib import Path
from typing import IO, NoReturn

from grpc import StatusCode

from muster_hub.inventory.edits import Replace, Retain
from muster_hub.inventory.errors import BadReport, InventoryError
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.intake import Compare, Intake
from muster_hub.link.pace import Pace
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions
from muster_hub.refusal import Refusal
from muster_proto import link_pb2 as link
from muster_proto.limits import KIB


class Receiver:
    def __init__(
        self,
        sessions: Sessions,
        inventory: Inventory,
        *,
        spool_dir: Path,
        on_objects: Callable[[str], None],
    ) -> None:
        self._sessions = sessions
        self._inventory = inventory
        self._spool_dir = spool_dir
        self._on_objects = on_objects
        self.received_bytes = 0
        self.received_objects = 0

    async def run(self, session: Session, reports: AsyncIterator[link.Report]) -> NoReturn:
        try:
            with closing(Intake(self._spool)) as intake:
                await self._receive(session, intake, reports)
        except BadReport as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from error
        except OSError as error:
            raise InventoryError(f"cannot stage a snapshot: {error.strerror}") from error
        raise Refusal(StatusCode.CANCELLED, "the agent closed its connection")

    async def _receive(
        self, session: Session, intake: Intake, reports: AsyncIterator[link.Report]
    ) -> None:
        consumed = credited = 0
        window = session.first_window
        messages, comparisons = Pace(per_second=500, burst=1000), Pace(per_second=10, burst=100)
        async for report in reports:
            # A flood is slowed to a rate that no agent reaches, by not reading it any faster.
            while wait := (comparisons if report.HasField("summary") else messages).take():
                await asyncio.sleep(wait)
            if session.ended.done():  # Only the newest session may change the inventory.
                return
            await self._handle(session, intake, report)
            self.received_bytes += (size := report.ByteSize())
            self.received_objects += len(report.chunk.objects) + len(report.delta.objects)
            self.received_objects += len(report.delta.deleted)
            consumed += size
            if consumed - credited >= window // 4:
                credited, window = consumed, self._sessions.window
                session.send(link.FromHub(credit=link.Credit(consumed=consumed, window=window)))

    async def _handle(self, session: Session, intake: Intake, report: link.Report) -> None:
        member, step = session.member, intake.receive(report)
        if isinstance(step, Compare):
            buckets = await self._inventory.differing(member, step.kind, step.digests)
            session.send(link.FromHub(want=intake.want(step.kind, buckets)))
        elif step is not None:
            await self._inventory.write(member, session.hello.cluster_id, step)
            if isinstance(step, Retain):
                session.scope = step.kinds
                session.committed.clear()
                self._sessions.changed(member)
            elif isinstance(step, Replace) and step.kind not in session.committed:
                session.committed.add(step.kind)
                self._sessions.changed(member)
            elif not isinstance(step, Replace) or step.wanted:
                self._on_objects(member)

    def _spool(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=64 * KIB, dir=str(self._spool_dir))
