"""Shows other replicas' sessions and receipts here, as if they were this one's.

Bulletins come in the order of the commits, so the last notice for a member is of its newest
session. No clocks are compared: a replica has gone if this one has heard itself for a while and has
not heard it.
"""

import asyncio
import time
from collections.abc import Callable

from muster_hub.inventory import reader
from muster_hub.inventory.changes import Bulletin, Change
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions, superseded
from muster_hub.replicas.notices import Notice
from muster_kube.queue import WorkQueue

_FIRST_BEAT_SECONDS = 2.0
_SILENT_SECONDS = 10.0
_LONGEST_TICK_SECONDS = 1.5


class Mirror:
    def __init__(
        self,
        inventory: Inventory,
        sessions: Sessions,
        courier: Courier,
        *,
        on_objects: Callable[[str], None],
        on_claimed: Callable[[Session], None],
        disown: Callable[[str, Notice], None],
    ) -> None:
        """`on_claimed` says that every commit from before a session began has been heard."""
        self._inventory = inventory
        self._sessions = sessions
        self._courier = courier
        self._on_objects = on_objects
        self._on_claimed = on_claimed
        self._disown = disown
        self._notices: dict[str, Notice] = {}
        self._silences: dict[str, float] = {}  # By replica, for those that are taken to live.
        self._ticked = time.monotonic()
        self._held_back: list[Change] | None = []
        self._versions: dict[str, int] = {}
        self._reloads = 0
        self._loaded = asyncio.Event()
        self.queue = WorkQueue("mirror", self._load)
        inventory.on_bulletin = self._hear

    @property
    def is_current(self) -> bool:
        return self._inventory.is_up.is_set() and self._held_back is None

    async def wait_known(self) -> None:
        """A notice counts once its replica is heard, and a live one is within a beat or two."""
        await self._loaded.wait()
        deadline = time.monotonic() + _FIRST_BEAT_SECONDS
        replicas = {notice.replica for notice in self._notices.values() if not notice.ended}
        while replicas - self._silences.keys() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    def reload(self) -> None:
        self._held_back, self._reloads = [], self._reloads + 1
        self.queue.add("")

    def forget(self) -> None:
        """The database has lost what the notices vouch for, and a reload would say so too late."""
        for member in list(self._notices):
            self._show(member, None)

    async def _load(self, _: str) -> None:
        reloads = self._reloads
        found = await self._inventory.read(reader.announced, seconds=float("inf"))
        if reloads != self._reloads or self._held_back is None:
            return
        for member in self._notices.keys() - found.keys():
            self._show(member, None)
        for member, (_version, presence, receipts) in found.items():
            notice = Notice.decode(presence) if presence else None
            if notice and not notice.ended and notice.replica == self._inventory.replica:
                session = self._sessions.here(member)
                if session is None or session.id != notice.session:
                    self._disown(member, notice)
            self._show(member, notice)
            if receipts is not None:
                self._courier.mirror(member, receipts, is_whole=True)
        self._versions = {member: each.version for member, each in found.items()}
        held_back, self._held_back = self._held_back, None
        for change in held_back:
            self._take(change)
        self._loaded.set()
        for member in self._notices:
            self._courier.tell(member, None)

    def _hear(self, bulletin: Bulletin) -> None:
        if bulletin.replica == self._inventory.replica:
            self._tick()
        else:
            is_back = bulletin.replica not in self._silences
            self._silences[bulletin.replica] = 0
            if is_back:
                self._show_all_of(bulletin.replica)
        if self._held_back is not None:
            self._held_back += bulletin.changes
            return
        for change in bulletin.changes:
            self._take(change)

    def _tick(self) -> None:
        before, self._ticked = self._ticked, time.monotonic()
        for replica in self._silences.keys() - {self._inventory.replica}:
            self._silences[replica] += min(self._ticked - before, _LONGEST_TICK_SECONDS)
            if self._silences[replica] > _SILENT_SECONDS:
                del self._silences[replica]
                self._show_all_of(replica)

    def _take(self, change: Change) -> None:
        member, told = change.member, change.announcement
        if change.version <= self._versions.get(member, 0):
            return
        if change.has_objects:
            self._on_objects(member)
        if told is None:
            if change.is_evicted:
                self._show(member, None)
            return
        before, notice = self._notices.get(member), Notice.decode(told.presence)
        self._show(member, notice)
        if notice.replica != self._inventory.replica:
            self._courier.mirror(member, told.receipts, is_whole=told.is_whole)
            if before and before.is_delivering and (notice.ended or not notice.is_delivering):
                self._courier.tell(member, None)

    def _show_all_of(self, replica: str) -> None:
        for member, notice in list(self._notices.items()):
            if notice.replica == replica:
                self._show(member, notice)
                self._courier.tell(member, None)

    def _show(self, member: str, notice: Notice | None) -> None:
        before, session = self._notices.pop(member, None), self._sessions.here(member)
        if notice is None:
            self._sessions.ended_elsewhere(member, None)
            return
        self._notices[member] = notice
        is_ours = notice.replica == self._inventory.replica
        if notice.ended or is_ours or notice.replica not in self._silences:
            self._sessions.ended_elsewhere(member, notice.refusal)
        else:
            self._sessions.found_elsewhere(notice.presence(member))
        if session and session.may_be_ahead and session.id == notice.session:
            self._on_claimed(session)
        # Only a claim that came after this session's own is newer than it.
        if session and before and before.session == session.id != notice.session:
            session.end(superseded(member))
