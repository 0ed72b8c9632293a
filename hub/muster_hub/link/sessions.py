"""The newest session of each member, and why the others have none."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from grpc import StatusCode

from muster_hub.api import KindState
from muster_hub.link.session import Session
from muster_hub.refusal import Refusal
from muster_proto.limits import KIB, MIB, RECONNECT_SECONDS

# An agent that restarts is back within the first, and any agent finds a new hub within the second.
_RETURN_SECONDS = 8.0
_HUB_START_SECONDS = 4 * RECONNECT_SECONDS

# Each session brings a new period of grace, so a member that keeps failing to sync loses that.
_FAILED_SYNCS = 3

_BUDGET_BYTES = 64 * MIB


@dataclass(frozen=True)
class Absence:
    reason: str
    message: str
    counts_from: float
    """The monotonic time until which the member may come back unremarked."""


class Sessions:
    def __init__(self) -> None:
        self._live: dict[str, Session] = {}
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

    def changed(self, member: str) -> None:
        if (session := self._live.get(member)) and session.is_synced:
            self._failed_syncs.pop(member, None)
        for subscriber in self._subscribers:
            subscriber(member)

    def get(self, member: str) -> Session | None:
        session = self._live.get(member)
        return None if session is None or session.ended.done() else session

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._live.values()))

    def open(self, session: Session) -> None:
        if older := self._live.get(session.member):
            message = f"another agent has connected as {session.member}. Run only one"
            older.end(Refusal(StatusCode.ABORTED, message))
        self._live[session.member] = session
        self.changed(session.member)

    def close(self, session: Session) -> None:
        """An older session that closes late changes nothing."""
        session.end(Refusal(StatusCode.CANCELLED, "the agent closed its connection"))
        if self._live.get(session.member) is session:
            del self._live[session.member]
            failed = not session.is_synced and time.monotonic() < session.settles_at
            self._failed_syncs[session.member] = (self._failed_syncs[session.member] + 1) * failed
            self._absences[session.member] = _absence_after(session.ended.result())
            self.changed(session.member)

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

    @property
    def window(self) -> int:
        """Each session's equal share of the bytes that may be on their way to the hub."""
        return max(32 * KIB, min(2 * MIB, _BUDGET_BYTES // max(1, len(self._live))))

    def gap(self, member: str, kind: str) -> str:
        """Why the hub cannot vouch for this kind on this member. Empty if it can."""
        session = self.get(member)
        if session is None:
            return "is out of contact"
        if not session.directions.HasField("config"):
            return "has no valid agent config"
        if session.scope is not None and kind not in session.scope:
            return f"is not configured to report {kind}"
        if session.state and session.state.api_server_error:
            return "cannot reach its API server"
        status = session.kind_status(kind)
        if status.state is KindState.FAILING:
            return f"cannot watch {kind}: {status.message}"
        return f"has not synced its {kind} yet" if status.state is KindState.SYNCING else ""


def _absence_after(end: Refusal) -> Absence:
    now = time.monotonic()
    if end.code is StatusCode.DEADLINE_EXCEEDED:
        return Absence("HeartbeatsMissed", f"The agent is frozen or cut off: {end}.", now)
    if end.code in (StatusCode.PERMISSION_DENIED, StatusCode.UNAUTHENTICATED):
        return Absence("AccessEnded", f"The hub closed the connection: {end}.", now)
    return Absence("Disconnected", f"The connection ended: {end}.", now + _RETURN_SECONDS)
