"""Whether each member's endpoints can still be relied on."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from muster_hub.api import ConditionType, MemberCluster
from muster_hub.config.document import InvalidConfig
from muster_hub.config.settings import render
from muster_hub.identity.departures import Departures
from muster_hub.inventory.exports import EXPORTING
from muster_hub.link.sessions import Sessions
from muster_hub.services.imports import Contact
from muster_kube.cache import Cache
from muster_kube.conditions import find
from muster_proto.limits import MAX_CIDRS


@dataclass(frozen=True)
class _Entry:
    is_suspended: bool
    is_leaving: bool
    grace: float
    pod_cidrs: tuple[str, ...]


class Contacts:
    def __init__(
        self,
        members: Cache[MemberCluster],
        sessions: Sessions,
        departures: Departures,
        *,
        on_change: Callable[[str], None],
    ) -> None:
        """`on_change` gets a member's name, or "" for the names that no MemberCluster has."""
        self._members = members
        self._sessions = sessions
        self._departures = departures
        self._on_change = on_change
        self._entries: dict[str, _Entry] = {}
        self._gaps: dict[str, float] = {}  # Since when the hub has not been able to vouch for it.
        self._timers: dict[str, asyncio.Handle] = {}
        self._told: dict[str, object] = {}
        self._started: float | None = None
        self.pod_cidrs: dict[str, tuple[str, ...]] = {}
        members.on_change(lambda member: self._notice(member.name))
        sessions.subscribe(self._review, on_figures=lambda _: None)

    def start(self) -> None:
        """Members can connect from now on. One that was already away gets no new grace period."""
        self._started = now = time.monotonic()
        for member in self._members:
            healthy = find(member.status.conditions, ConditionType.HEALTHY)
            if healthy and (healthy.status == "Unknown" or "Unreachable" in healthy.reason):
                away = datetime.now(UTC) - healthy.last_transition_time
                self._gaps[member.metadata.name] = now - max(0, away.total_seconds())
        for name in self._entries:
            self._review(name)
        asyncio.get_running_loop().call_later(_grace("") + 0.01, self._on_change, "")

    def of(self, member: str) -> Contact:
        entry = self._entries.get(member)
        if entry.is_leaving if entry else member in self._departures.members:
            return Contact.DEPARTED
        if entry and entry.is_suspended:
            return Contact.SUSPENDED
        left = self._grace_left(member)
        return Contact.PRESENT if left is None or left > 0 else Contact.LAPSED

    def gap(self, member: str) -> str:
        return next(filter(None, (self._sessions.gap(member, k) for k in sorted(EXPORTING))), "")

    def knows(self, member: str) -> bool:
        return member in self._entries

    def _grace_left(self, member: str) -> float | None:
        entry = self._entries.get(member)
        if (since := self._gaps.get(member) if entry else self._started) is None:
            return None
        return since + (entry.grace if entry else _grace("")) - time.monotonic()

    def _notice(self, name: str) -> None:
        if member := self._members.informer.get(name):
            self._entries[name] = _Entry(
                is_suspended=member.spec.suspended,
                is_leaving=member.metadata.deletion_timestamp is not None,
                grace=_grace(member.status.config.last_valid),
                pod_cidrs=member.status.figures.pod_cidrs,
            )
        else:
            self._entries.pop(name, None)
        self._review(name)

    def _review(self, name: str) -> None:
        if self._started is None:
            return
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if (entry := self._entries.get(name)) is None:
            for table in (self._gaps, self._told, self.pod_cidrs):
                table.pop(name, None)
            self._on_change(name)
            return
        if self.gap(name):
            self._gaps.setdefault(name, time.monotonic() if name in self._told else self._started)
        else:
            self._gaps.pop(name, None)
        if (left := self._grace_left(name)) is not None and left > 0:
            loop = asyncio.get_running_loop()
            self._timers[name] = loop.call_later(left + 0.01, self._review, name)

        session = self._sessions.get(name)
        live = tuple(session.state.pod_cidrs[:MAX_CIDRS]) if session and session.state else ()
        self.pod_cidrs[name] = live or entry.pod_cidrs
        if (told := (self.of(name), self.gap(name), self.pod_cidrs[name])) != self._told.get(name):
            self._told[name] = told
            self._on_change(name)


def _grace(config: str) -> float:
    with contextlib.suppress(InvalidConfig):  # Someone else may have written status.
        return render(config).message.export_grace_seconds
    return _grace("")
