"""The members as bundles see them, kept ready so that planning decodes no MemberCluster."""

import time
from collections.abc import Callable, Container
from dataclasses import dataclass

from muster_hub import names
from muster_hub.api import ConditionType, MemberCluster
from muster_hub.bundles.dispatch import Dispatch
from muster_hub.bundles.rollout.plan import Recipient
from muster_hub.link.courier import Courier
from muster_hub.link.sessions import Sessions
from muster_kube.cache import Cache
from muster_kube.conditions import is_true
from muster_kube.resource import Metadata


@dataclass(frozen=True)
class _Entry:
    labels: dict[str, str]
    cluster_id: str
    joined: bool
    purging: bool


class Roster:
    def __init__(
        self,
        members: Cache[MemberCluster],
        sessions: Sessions,
        courier: Courier,
        dispatch: Dispatch,
        *,
        on_change: Callable[[], None],
    ) -> None:
        self._members = members
        self._sessions = sessions
        self._courier = courier
        self._dispatch = dispatch
        self._on_change = on_change
        self._entries: dict[str, _Entry] = {}
        members.on_change(self._notice)

    def fleet(self, bundle: str, *, lately_given: Container[str]) -> dict[str, Recipient]:
        courier = self._courier
        return {
            name: Recipient(
                entry.labels,
                courier.reaches(name),
                courier.receipts.get(name) if entry.cluster_id else {},
                expecting=courier.is_sending(name, bundle),
                awaited=self.expected_in(name) > 0,
                lagging=name in lately_given and self._sessions.here(name) is None,
            )
            for name, entry in self._entries.items()
        }

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def expected_in(self, name: str) -> float:
        """For a joined member not heard from yet, as after a hub restart: how long it may take."""
        entry = self._entries.get(name)
        if entry is None or not entry.joined or name in self._courier.receipts:
            return 0
        session = self._sessions.get(name)
        until = session.settles_at if session else self._sessions.absence(name).counts_from
        return max(0, min(until - time.monotonic(), 60))

    def _notice(self, changed: Metadata) -> None:
        name, member = changed.name, self._members.informer.get(changed.name)
        before, entry = self._entries.pop(name, None), None
        if member and not member.metadata.deletion_timestamp:
            joined = is_true(member.status.conditions, ConditionType.JOINED)
            entry = self._entries[name] = _Entry(
                labels=member.metadata.labels,
                cluster_id=member.status.cluster_id,
                joined=joined and not member.spec.suspended,
                purging=member.metadata.annotations.get(names.PURGE_ANNOTATION) == "true",
            )
        if entry == before:
            return
        replaced = before and entry and before.cluster_id not in ("", entry.cluster_id)
        if entry is None or (replaced and self._sessions.get(name) is None):
            self._courier.forget(name)
        purging = self._dispatch.purging
        (purging.add if entry and entry.purging else purging.discard)(name)
        if entry:
            self._courier.admit(name, joined=entry.joined)
        self._on_change()
