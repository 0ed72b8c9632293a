"""What any replica knows of one connected member."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from muster_hub.api import KindState, KindStatus
from muster_proto import link_pb2 as link

SETTLE_SECONDS = 15.0


@dataclass(kw_only=True, eq=False)
class Presence:
    id: str
    member: str
    agent_version: str
    key: str
    expires: datetime
    """Those two are of the newest certificate that the session has been sent."""
    is_configured: bool = False
    state: link.MemberState | None = None
    usage: link.Usage = field(default_factory=link.Usage)
    clock_skew: int = 0
    scope: frozenset[str] | None = None
    committed: set[str] = field(default_factory=set)
    """The kinds of the scope whose snapshot is in the inventory."""
    settles_at: float = field(default_factory=lambda: time.monotonic() + SETTLE_SECONDS)
    """Until this monotonic time, a sync in progress is routine."""
    inherited: frozenset[str] = frozenset()
    """The kinds that were current on another replica right up to this session's start."""
    is_delivering: bool = False
    unanswered: dict[str, str] = field(default_factory=dict)
    """The ID of each parcel that has gone out and has no receipt yet, by name."""

    @property
    def is_synced(self) -> bool:
        return self.scope is not None and self.committed >= self.scope

    def kind_status(self, kind: str) -> KindStatus:
        watches = self.state.watches if self.state else ()
        watch = next((each for each in watches if each.kind == kind), None)
        if watch and watch.phase == link.WatchState.FAILING:
            return KindStatus(name=kind, state=KindState.FAILING, message=watch.error[:512])
        if not watch or watch.phase == link.WatchState.SYNCING or kind not in self.committed:
            return KindStatus(name=kind, state=KindState.SYNCING)
        served = watch.phase != link.WatchState.NOT_SERVED
        return KindStatus(name=kind, state=KindState.CURRENT if served else KindState.NOT_SERVED)

    def gap(self, kind: str) -> str:
        """Why the hub cannot vouch for this kind. Empty if it can."""
        if not self.is_configured:
            return "has no valid agent config"
        if self.scope is not None and kind not in self.scope:
            return f"is not configured to report {kind}"
        if self.state and self.state.api_server_error:
            return "cannot reach its API server"
        status = self.kind_status(kind)
        if status.state is KindState.FAILING:
            return f"cannot watch {kind}: {status.message}"
        is_moving = kind in self.inherited and time.monotonic() < self.settles_at
        is_behind = status.state is KindState.SYNCING and not is_moving
        return f"has not synced its {kind} yet" if is_behind else ""
