"""The newest session of each member, on whichever replica, and why the others have none."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from grpc import StatusCode

from muster_hub.inventory.errors import Fenced
from muster_hub.link.presence import Presence
from muster_hub.link.session import Session
from muster_hub.refusal import Refusal
from muster_proto.limits import OUT_OF_CONTACT, RECONNECT_SECONDS

# An agent that restarts is back within the first, and any agent finds a new hub within the second.
_RETURN_SECONDS = 8.0
_HUB_START_SECONDS = 4 * RECONNECT_SECONDS

# Each session brings a new period of grace, so a member that keeps failing to sync loses that.
_FAILED_SYNCS = 3

_STEPS_SECONDS = 2.0


@dataclass(frozen=True)
class Absence:
    reason: str
    message: str
    counts_from: float
    """The monotonic time until which the member may come back unremarked."""


class Sessions:
    def __init__(self) -> None:
        self._live: dict[str, Session] = {}
        self._elsewhere: dict[str, Presence] = {}
        self._untold: dict[str, asyncio.Handle] = {}
        self._absences: dict[str, Absence] = {}
        self._subscribers: list[Callable[[str], None]] = []
        self._figure_subscribers: list[Callable[[str], None]] = []
        self._failed_syncs: Counter[str] = Counter()
        self._started = math.inf

    def start_waiting(self) -> None:
        """Members can connect from now on, so from now on their absence is their own."""
        self._started = time.monotonic()

    def subscribe(
        self, subscriber: Callable[[str], None], *, on_figures: Callable[[str], None]
    ) -> None:
        self._subscribers.append(subscriber)
        self._figure_subscribers.append(on_figures)

    def figures_changed(self, member: str) -> None:
        """For what may change all the time, and flips no condition."""
        for subscriber in self._figure_subscribers:
            subscriber(member)

    def changed_soon(self, member: str) -> None:
        """For one step of many, which the next may soon overtake."""
        if member not in self._untold:
            loop = asyncio.get_running_loop()
            self._untold[member] = loop.call_later(_STEPS_SECONDS, self.changed, member)

    def changed(self, member: str) -> None:
        if timer := self._untold.pop(member, None):
            timer.cancel()
        if (presence := self.get(member)) and presence.is_synced:
            self._failed_syncs.pop(member, None)
        for subscriber in self._subscribers:
            subscriber(member)

    def get(self, member: str) -> Presence | None:
        return self.here(member) or self._elsewhere.get(member)

    def here(self, member: str) -> Session | None:
        session = self._live.get(member)
        return None if session is None or session.ended.done() else session

    def __iter__(self) -> Iterator[Session]:
        """Those on this replica."""
        return iter(list(self._live.values()))

    def everywhere(self) -> list[Presence]:
        return [*self._live.values(), *self._elsewhere.values()]

    def __len__(self) -> int:
        return len(self._live)

    def open(self, session: Session) -> None:
        if older := self._live.get(session.member):
            older.end(superseded(session.member))
        if moved := self._elsewhere.pop(session.member, None):
            current = (kind for kind in moved.scope or () if not moved.gap(kind))
            session.inherited = frozenset(current) & moved.committed
        self._live[session.member] = session
        self.changed(session.member)

    def close(self, session: Session) -> None:
        """An older session that closes late changes nothing."""
        session.end(Refusal(StatusCode.CANCELLED, "the agent closed its connection"))
        if self._live.get(session.member) is session:
            del self._live[session.member]
            self._ended(session, _absence_after(session.ended.result()))

    def found_elsewhere(self, presence: Presence) -> None:
        before, self._elsewhere[presence.member] = self._elsewhere.get(presence.member), presence
        if before and _essence(before) == _essence(presence):
            self.figures_changed(presence.member)
        else:
            self.changed(presence.member)

    def ended_elsewhere(self, member: str, why: Refusal | None) -> None:
        """`None`: its replica has gone, and the agent may take a while to find another."""
        if presence := self._elsewhere.pop(member, None):
            lost = "The hub replica that it was connected to has gone."
            absence = Absence("Disconnected", lost, time.monotonic() + _HUB_START_SECONDS)
            self._ended(presence, _absence_after(why) if why else absence)

    def _ended(self, presence: Presence, absence: Absence) -> None:
        member = presence.member
        failed = not presence.is_synced and time.monotonic() < presence.settles_at
        self._failed_syncs[member] = (self._failed_syncs[member] + 1) * failed
        self._absences[member] = absence
        self.changed(member)

    def absence(self, member: str) -> Absence:
        if (ending := self._live.get(member)) and ending.ended.done():
            return _absence_after(ending.ended.result())
        unseen = Absence(
            "NotConnected", "The agent has not connected.", self._started + _HUB_START_SECONDS
        )
        return self._absences.get(member, unseen)

    def forget(self, member: str) -> None:
        self._absences.pop(member, None)
        self._failed_syncs.pop(member, None)

    def keeps_failing(self, member: str) -> bool:
        return self._failed_syncs[member] >= _FAILED_SYNCS

    def gap(self, member: str, kind: str) -> str:
        """Why the hub cannot vouch for this kind on this member. Empty if it can."""
        presence = self.get(member)
        return presence.gap(kind) if presence else OUT_OF_CONTACT


def superseded(member: str) -> Refusal:
    return Refusal(StatusCode.ABORTED, f"another agent has connected as {member}. Run only one")


def refusal_after(fenced: BaseException, member: str) -> Refusal:
    if isinstance(fenced, Fenced) and fenced.by_newer:
        return superseded(member)
    return Refusal(StatusCode.UNAVAILABLE, str(fenced))


def _essence(presence: Presence) -> object:
    """What conditions and coverage depend on."""
    sync = presence.scope, presence.committed, presence.is_configured, presence.inherited
    return presence.id, presence.state, presence.expires, sync


def _absence_after(end: Refusal) -> Absence:
    now = time.monotonic()
    if end.code is StatusCode.DEADLINE_EXCEEDED:
        return Absence("HeartbeatsMissed", f"The agent is frozen or cut off: {end}.", now)
    if end.code in (StatusCode.PERMISSION_DENIED, StatusCode.UNAUTHENTICATED):
        return Absence("AccessEnded", f"The hub closed the connection: {end}.", now)
    return Absence("Disconnected", f"The connection ended: {end}.", now + _RETURN_SECONDS)
