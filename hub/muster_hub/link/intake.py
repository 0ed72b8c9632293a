"""The hub's half of the sync protocol, for one session. It decides, and touches no database.

A snapshot becomes an edit only when its End has arrived, so the inventory never shows part of one.
"""

import contextlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from muster_hub.inventory.edits import Edit, Replace, Retain, Update
from muster_hub.inventory.errors import BadReport, check_size
from muster_proto import link_pb2 as link
from muster_proto.digests import bucket_count
from muster_proto.kinds import kind_of
from muster_proto.limits import BYTES_PER_KIND, MAX_OTHER_KINDS, OBJECTS_PER_KIND

# Measuring a kind reads all of it, so that is done only when it may have grown by this share.
_UNMEASURED_SHARE = 0.05
_NAMES_BYTES = 1024


@dataclass(frozen=True)
class Compare:
    """The caller finds the buckets that differ, and passes them to `Intake.want`."""

    kind: str
    digests: Sequence[int]


@dataclass(slots=True)
class _Snapshot:
    summary: int
    digests: Sequence[int]
    names: bytes
    chunks: IO[bytes] | None = None
    """Made by the first chunk. Most snapshots have none, and a large fleet's all wait at once."""
    wanted: frozenset[int] | None = None
    """`None` until the Want has been sent."""
    objects: int = 0
    size: int = 0

    def __iter__(self) -> Iterator[Sequence[bytes]]:
        if self.chunks:
            self.chunks.seek(0)
            while length := int.from_bytes(self.chunks.read(4)):
                yield link.Chunk.FromString(self.chunks.read(length)).objects

    def close(self) -> None:
        if self.chunks:
            with contextlib.suppress(OSError):  # On a full disk, it tries to flush once more.
                self.chunks.close()


class Intake:
    def __init__(self, spool: Callable[[], IO[bytes]]) -> None:
        """`spool` makes a temporary file, in which a snapshot waits for its End."""
        self._spool = spool
        self._sequence = 0
        self._snapshots: dict[str, _Snapshot] = {}
        self._growth: dict[str, float] = {}  # Has the kinds that may be sent deltas.
        self._scope: frozenset[str] = frozenset()

    def receive(self, report: link.Report) -> Edit | Compare | None:
        self._sequence += 1
        if report.sequence != self._sequence:
            raise BadReport(f"expected message {self._sequence}, got {report.sequence}")
        kind, what = report.kind, report.WhichOneof("message")
        if what == "scope":
            return self._rescope(frozenset(report.scope.kinds))
        if what == "summary" and kind in self._scope:
            return self._begin(kind, report.summary)
        wanted = self._snapshots[kind].wanted if kind in self._snapshots else None
        if what == "chunk" and wanted:
            self._stage(kind, report.chunk)
            return None
        if what == "end" and wanted is not None:
            return self._finish(kind, wanted, report.end)
        if what == "delta" and kind in self._growth:
            return self._update(kind, report.delta)
        raise BadReport(f"a message ({what}) for {kind[:64]!r} is out of place")

    def want(self, kind: str, buckets: Sequence[int]) -> link.Want:
        snapshot = self._snapshots[kind]
        snapshot.wanted = frozenset(buckets)
        return link.Want(kind=kind, buckets=buckets, summary=snapshot.summary)

    def close(self) -> None:
        while self._snapshots:
            self._snapshots.popitem()[1].close()

    def _rescope(self, kinds: frozenset[str]) -> Retain:
        try:
            if sum(not kind_of(kind).is_built_in for kind in kinds) > MAX_OTHER_KINDS:
                raise ValueError("it has too many kinds")
        except ValueError as error:
            raise BadReport(f"the scope is not valid: {error}") from error
        self.close()
        self._growth.clear()
        self._scope = kinds
        return Retain(kinds)

    def _begin(self, kind: str, summary: link.Summary) -> Compare:
        if not 0 < len(summary.digests) <= bucket_count(OBJECTS_PER_KIND):
            raise BadReport(f"the summary of {kind} has {len(summary.digests)} digests")
        if summary.names.ByteSize() > _NAMES_BYTES:
            raise BadReport(f"the names of {kind} are over {_NAMES_BYTES} bytes")
        if abandoned := self._snapshots.get(kind):
            abandoned.close()
        self._growth.pop(kind, None)
        names = summary.names.SerializeToString()
        digests = array("Q", summary.digests)  # A part of the message would keep all of it.
        self._snapshots[kind] = _Snapshot(self._sequence, digests, names)
        return Compare(kind, digests)

    def _stage(self, kind: str, chunk: link.Chunk) -> None:
        snapshot = self._snapshots[kind]
        if not chunk.objects:
            raise BadReport(f"a chunk of {kind} is empty")
        data = chunk.SerializeToString()
        snapshot.objects += len(chunk.objects)
        snapshot.size += len(data)
        check_size(kind, snapshot.objects, snapshot.size)
        snapshot.chunks = snapshot.chunks or self._spool()
        snapshot.chunks.write(len(data).to_bytes(4) + data)

    def _finish(self, kind: str, wanted: frozenset[int], end: link.End) -> Replace:
        if end.objects != self._snapshots[kind].objects:
            raise BadReport(f"the snapshot of {kind} lacks some of its {end.objects} objects")
        snapshot = self._snapshots.pop(kind)
        self._growth[kind] = 0
        filled = {bucket for bucket, digest in enumerate(snapshot.digests) if digest}
        return Replace(
            kind,
            len(snapshot.digests),
            wanted,
            snapshot,
            snapshot.names,
            is_whole=filled <= wanted,
            release=snapshot.close,
        )

    def _update(self, kind: str, delta: link.Delta) -> Update:
        share = max(len(delta.objects) / OBJECTS_PER_KIND, delta.ByteSize() / BYTES_PER_KIND)
        due = self._growth[kind] + share > _UNMEASURED_SHARE
        self._growth[kind] = 0 if due else self._growth[kind] + share
        return Update(kind, delta.objects, delta.deleted, check_limits=due)
