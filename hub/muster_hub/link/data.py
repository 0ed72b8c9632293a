"""Runs a session's data stream: from the wire, through the intake, into the inventory."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, NoReturn

from grpc import StatusCode

from muster_hub.inventory.edits import Replace, Retain
from muster_hub.inventory.errors import BadReport, Fenced, InventoryError
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.credits import Credits
from muster_hub.link.intake import Compare, Intake
from muster_hub.link.pace import Paces
from muster_hub.link.presence import SETTLE_SECONDS
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions, refusal_after
from muster_hub.link.turns import Places, Turns
from muster_hub.refusal import Refusal
from muster_kube.errors import first_of
from muster_proto import link_pb2 as link
from muster_proto.kinds import KINDS
from muster_proto.limits import KIB, OBJECTS_PER_MESSAGE


class Receiver:
    def __init__(
        self,
        sessions: Sessions,
        inventory: Inventory,
        *,
        spool_dir: Path | None,
        on_objects: Callable[[str], None],
    ) -> None:
        self._sessions = sessions
        self._inventory = inventory
        self._spool_dir = str(spool_dir) if spool_dir else None
        self._on_objects = on_objects
        self._turns: dict[Session, Turns] = {}
        self.credits = Credits()
        self.places = Places()
        self.received_bytes = 0
        self.received_objects = 0

    async def run(
        self, session: Session, reports: AsyncIterator[link.Report], paces: Paces
    ) -> NoReturn:
        def grant(kind: str, buckets: Sequence[int]) -> None:
            session.send(link.FromHub(want=intake.want(kind, buckets)))

        intake, turns = Intake(self._spool), Turns(self.places, grant)
        self._turns[session] = turns
        try:
            with closing(intake):
                async with asyncio.TaskGroup() as tasks:
                    taking_turns = tasks.create_task(turns.run(), name=f"{session.member} turns")
                    await self._receive(session, intake, turns, _paced(reports, paces))
                    taking_turns.cancel()
        except* BadReport as errors:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(first_of(errors))) from errors
        except* Fenced as errors:
            raise refusal_after(first_of(errors), session.member) from errors
        except* OSError as errors:
            raise InventoryError(f"cannot stage a snapshot: {first_of(errors)}") from errors
        finally:
            del self._turns[session]
        raise Refusal(StatusCode.CANCELLED, "the agent closed its connection")

    async def excuse_waiting(self) -> NoReturn:
        """A sync that waits for the hub is routine, however long a queue of members makes it."""
        while True:
            await asyncio.sleep(SETTLE_SECONDS / 3)
            now = time.monotonic()
            for session, turns in self._turns.items():
                is_due = now < session.settles_at < now + SETTLE_SECONDS * 2 / 3
                if is_due and not session.is_synced and turns.waits_for_hub:
                    session.settles_at = now + SETTLE_SECONDS
                    self._sessions.figures_changed(session.member)
                if session.inherited and now > session.began + SETTLE_SECONDS:
                    session.inherited = frozenset()  # Its copy is too old to vouch for.
                    self._sessions.changed(session.member)

    async def _receive(
        self, session: Session, intake: Intake, turns: Turns, reports: AsyncIterator[link.Report]
    ) -> None:
        consumed = 0
        async for report in reports:
            if session.ended.done():  # Only the newest session may change the inventory.
                return
            delta = report.delta
            objects = len(report.chunk.objects) + len(delta.objects) + len(delta.deleted)
            if objects > OBJECTS_PER_MESSAGE:
                raise BadReport(f"a message has over {OBJECTS_PER_MESSAGE} objects")
            with turns.excused():
                await self._handle(session, intake, turns, report)
            self.received_bytes += (size := report.ByteSize())
            self.received_objects += objects
            if report.HasField("chunk"):
                turns.progressed(size)
            consumed += size
            if report.HasField("delta"):
                self.credits.count_delta()
            if credit := self.credits.after(session.credit, consumed, len(self._sessions)):
                session.credit = credit
                session.send(link.FromHub(credit=credit))

    async def _handle(
        self, session: Session, intake: Intake, turns: Turns, report: link.Report
    ) -> None:
        member, step = session.member, intake.receive(report)
        if isinstance(step, Compare):
            turns.drop(step.kind)
            turns.ask(step.kind, await self._inventory.differing(member, step.kind, step.digests))
        elif isinstance(step, Retain):
            turns.drop(*session.scope or ())
            await self._inventory.write(session.seat, step)
            session.scope = step.kinds
            session.committed.clear()
            self._sessions.changed(member)
        elif step is not None:
            await self._inventory.write(session.seat, step)
            if isinstance(step, Replace):
                turns.drop(step.kind)
            if isinstance(step, Replace) and step.kind not in session.committed:
                session.committed.add(step.kind)
                is_midway = not session.committed >= KINDS.keys() & (session.scope or ())
                (self._sessions.changed_soon if is_midway else self._sessions.changed)(member)
            elif not isinstance(step, Replace) or step.wanted:
                self._on_objects(member)

    def _spool(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=64 * KIB, dir=self._spool_dir)


async def _paced(reports: AsyncIterator[link.Report], paces: Paces) -> AsyncIterator[link.Report]:
    costly = {"scope": paces.news, "summary": paces.summaries}
    async for report in reports:
        await costly.get(report.WhichOneof("message") or "", paces.reports).wait()
        yield report
