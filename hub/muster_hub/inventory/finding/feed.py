"""The changes that one watch has yet to send."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby

from muster_hub.inventory.changes import Change, Difference
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.terms import anchor_of
from muster_proto.batches import batches
from muster_proto.kinds import ENDPOINT_SLICES, SERVICES
from muster_proto.limits import MIB
from muster_proto.query_pb2 import Objects

_BACKLOG_BYTES = 32 * MIB


class Feed:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.wake = asyncio.Event()
        self._backlog: deque[Objects] = deque()
        self._listed: Mapping[str, int] = {}
        self._bytes = 0
        self._broken = ""
        self.needs_relist = False

    def begin_after(self, versions: Mapping[str, int]) -> None:
        """By member. Word of a commit may come after a list that already has it."""
        self._listed = versions

    def effect_of(self, changes: Iterable[Change]) -> Callable[[], None] | None:
        """Worked out in any thread, to be called on the event loop."""
        messages = []
        for change in changes:
            if change.version <= self._listed.get(change.member, 0):
                continue
            if change.named == self.search.kind.id and not self.search.kind.name:
                # The query was read without knowing the kind's scope.
                return partial(self.close, "the kind has just been installed")
            if self.search.covers(change.member):
                if self._is_outdated_by(change):
                    return self.relist
                messages += self._translate(change.member, change.differences)
        return partial(self.push, messages) if messages else None

    def _is_outdated_by(self, change: Change) -> bool:
        """Whether its effect on the watch takes more than its differences to work out."""
        if not change.untold.isdisjoint(self.search.depends_on):
            return True
        return self.search.wants_unserved and (
            ENDPOINT_SLICES.id in change.known_or_forgotten
            or any(
                kind == SERVICES.id or (kind == ENDPOINT_SLICES.id and _served(old) != _served(new))
                for kind, old, new in change.differences
            )
        )

    def relist(self) -> None:
        self.needs_relist = True
        self.wake.set()

    def _translate(self, member: str, differences: list[Difference]) -> list[Objects]:
        """As the watch sees them: an object that stops matching is deleted."""
        return [
            Objects(member=member, change=change, objects=batch)
            for change, run in groupby(self._changes(differences), key=lambda pair: pair[0])
            for batch in batches(data for _, data in run)
        ]

    def push(self, messages: list[Objects]) -> None:
        # Checked first, so that one large snapshot does not end a watch that keeps up.
        if self._bytes > _BACKLOG_BYTES:
            self.close("the watch was read too slowly, and fell behind")
        if not (self._broken or self.needs_relist):
            self._backlog += messages
            self._bytes += sum(message.ByteSize() for message in messages)
            self.wake.set()

    def pop(self) -> Objects | None:
        if self._broken:
            raise InventoryError(self._broken)
        if not self._backlog:
            return None
        self._bytes -= self._backlog[0].ByteSize()
        return self._backlog.popleft()

    def close(self, why: str) -> None:
        self._broken = why
        self._backlog.clear()
        self.wake.set()

    def _changes(
        self, differences: list[Difference]
    ) -> Iterator[tuple[Objects.Change.ValueType, bytes]]:
        for kind, old, new in differences:
            if kind != self.search.kind.id:
                continue
            seen = old if old is not None and self.search.admits(old) else None
            if new is not None and self.search.admits(new):
                if seen is not None and self._uid(seen) != self._uid(new):
                    yield Objects.DELETED, seen
                    seen = None
                yield Objects.ADDED if seen is None else Objects.MODIFIED, new
            elif seen is not None:
                yield Objects.DELETED, seen

    def _uid(self, data: bytes) -> str:
        return self.search.kind.message.FromString(data).metadata.uid


def _served(endpoint_slice: bytes | None) -> str | None:
    """The Service that it has a ready endpoint for."""
    if endpoint_slice is None:
        return None
    return anchor_of(ENDPOINT_SLICES.message.FromString(endpoint_slice))
