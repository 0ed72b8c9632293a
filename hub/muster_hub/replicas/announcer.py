"""Writes this replica's sessions and receipts into the database, for the others to mirror."""

import asyncio
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from muster_hub.inventory.edits import Announce, Seat
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions, refusal_after
from muster_hub.replicas import notices


class Announcer:
    def __init__(self, inventory: Inventory, sessions: Sessions, courier: Courier) -> None:
        self._inventory = inventory
        self._sessions = sessions
        self._courier = courier
        self._due: dict[Session, set[str] | None] = {}  # With the receipts that are: `None` is all.
        self._wake = asyncio.Event()
        sessions.subscribe(self._notice, on_figures=self._notice)
        courier.on_progress = self._owe

    def claim(self, session: Session) -> None:
        session.may_be_ahead = True
        self._inventory.claim(session.seat, notices.encode(session, self._inventory.replica))
        session.ended.add_done_callback(lambda _: self._owe(session, ()))

    def disown(self, member: str, notice: notices.Notice) -> None:
        """For a session that has ended, and that a restored database shows as live."""
        seat = Seat(member, "", notice.session, is_vacated=True)
        ended = replace(notice, ended=("UNAVAILABLE", "the database was restored"))
        self._inventory.write_soon(seat, Announce(msgspec.msgpack.encode(ended), {}))

    def announce_all(self) -> None:
        """This also finds the sessions whose writes the database has lost."""
        for session in self._sessions:
            self._owe(session, ())

    async def run(self) -> None:
        """Once it is cancelled, no session's end is told: the others wait for its agent to move."""
        while True:
            await self._wake.wait()
            self._wake.clear()
            due, self._due = self._due, {}
            await asyncio.gather(*map(self._announce, due, due.values()))

    def _notice(self, member: str) -> None:
        if session := self._sessions.here(member):
            self._owe(session, ())

    def _owe(self, session: Session, names: Iterable[str] | None) -> None:
        owed = self._due.setdefault(session, set())
        if names is None:
            self._due[session] = None
        elif owed is not None:
            owed.update(names)
        self._wake.set()

    async def _announce(self, session: Session, names: set[str] | None) -> None:
        held = self._courier.receipts.get(session.member, {})
        receipts = {
            name: held[name].SerializeToString() if name in held else None
            for name in (held if names is None else names)
        }
        presence = notices.encode(session, self._inventory.replica)
        try:
            await self._inventory.write(session.seat, Announce(presence, receipts, names is None))
        except InventoryError as error:
            session.end(refusal_after(error, session.member))
