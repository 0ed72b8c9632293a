"""The changes that one watch has yet to send."""

import asyncio
from collections import deque
from collections.abc import Iterator
from itertools import groupby

from muster_hub.inventory.edits import Edit, Replace
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.search import Search
from muster_hub.inventory.terms import anchor_of
from muster_hub.inventory.writer import Difference, Writer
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
        self._bytes = 0
        self._broken = ""
        self.needs_relist = False

    def is_outdated_by(self, member: str, written: Writer) -> bool:
        """Whether a write's effect on the watch takes more than its differences to work out."""
        if not (self.search.wants_unserved and self.search.covers(member)):
            return False
        return ENDPOINT_SLICES.id in written.known_or_forgotten or any(
            kind == SERVICES.id or (kind == ENDPOINT_SLICES.id and _served(old) != _served(new))
            for kind, old, new in written.differences
        )

    def is_named_by(self, edit: Edit) -> bool:
        """Whether the watch began before any member served its kind, and one does now."""
        kind = self.search.kind
        brings_names = isinstance(edit, Replace) and edit.kind == kind.id and bool(edit.names)
        return brings_names and not kind.name

    def relist(self) -> None:
        self.needs_relist = True
        self.wake.set()

    def translate(self, member: str, differences: list[Difference]) -> list[Objects]:
        """As the watch sees them: an object that stops matching is deleted. For any thread."""
        if not self.search.covers(member):
            return []
        return [
            Objects(member=member, change=change, objects=batch)
            for change, run in groupby(self._changes(differences), key=lambda pair: pair[0])
            for batch in batches(data for _, data in run)
        ]

    def push(self, messages: list[Objects]) -> None:
        # Checked first, so that one large snapshot does not end a watch that keeps up.
        if self._bytes > _BACKLOG_BYTES:
            self.close("the watch was read too slowly, and fell behind")
        if not self._broken:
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
