"""The member's half of the sync protocol, for one session. No I/O.

Each kind moves through

    due --Summary--> waiting --Want--> sending --Chunks, End--> live --Deltas-->

and `offer` takes it back to the start from anywhere. Changes are remembered as keys, and their
values read only when they are sent. So a slow hub costs one entry per object and loses nothing.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from muster_proto import link_pb2 as link
from muster_proto.batches import batches
from muster_proto.digests import bucket_count, bucket_of, digests
from muster_proto.limits import BATCH_BYTES
from muster_proto.names_pb2 import Names

# Deleted keys are the one thing that could pile up. Past this many, a comparison is cheaper.
_SPARE_KEYS = 10_000


@dataclass
class _Due:
    pass


@dataclass
class _Waiting:
    summary: int
    frozen: dict[str, bytes]


@dataclass
class _Sending:
    reports: Iterator[link.Report]


@dataclass
class _Feed:
    names: Names | None
    step: _Due | _Waiting | _Sending | None = field(default_factory=_Due)
    dirty: dict[str, None] = field(default_factory=dict)


class Outbox:
    def __init__(self, read: Callable[[str], Mapping[str, bytes]]) -> None:
        """`read` gives the current objects of a kind, by key."""
        self._read = read
        self._feeds: dict[str, _Feed] = {}
        self._scope: link.Scope | None = None
        self._sequence = 0
        self._sent = 0
        self._limit = 0

    def scope(self, kinds: Iterable[str]) -> None:
        """Declares the kinds to report. None of them is sent until it is offered again."""
        self._scope = link.Scope(kinds=kinds)
        self._feeds.clear()

    def offer(self, kind: str, names: Names | None = None) -> None:
        """The kind is completely listed: compare it with the hub's copy, then keep that current."""
        self._feeds[kind] = _Feed(names)

    def is_offered(self, kind: str, names: Names | None = None) -> bool:
        return kind in self._feeds and self._feeds[kind].names == names

    def compare(self) -> None:
        """Compares every live kind again. One that is still on its way is left to finish."""
        for kind, feed in list(self._feeds.items()):
            if feed.step is None:
                self.offer(kind, feed.names)

    def touch(self, kind: str, key: str) -> None:
        feed = self._feeds.get(kind)
        if feed is None or isinstance(feed.step, _Due):
            return
        feed.dirty[key] = None
        if len(feed.dirty) > len(self._read(kind)) + _SPARE_KEYS:
            self.offer(kind, feed.names)

    def want(self, want: link.Want) -> None:
        feed = self._feeds.get(want.kind)
        if feed and isinstance(feed.step, _Waiting) and feed.step.summary == want.summary:
            feed.step = _Sending(_snapshot(feed.step.frozen, set(want.buckets)))

    def credit(self, credit: link.Credit) -> None:
        self._limit = credit.consumed + credit.window

    def take(self, *, skipping: Container[str] = ()) -> link.Report | None:
        """The next message, if there is one and the hub has room for it."""
        if self._sent >= self._limit or (report := self._next(skipping)) is None:
            return None
        self._sequence += 1
        report.sequence = self._sequence
        self._sent += report.ByteSize()
        return report

    def _next(self, skipping: Container[str]) -> link.Report | None:
        if self._scope is not None:
            scope, self._scope = self._scope, None
            return link.Report(scope=scope)
        for kind, feed in self._feeds.items():
            if kind not in skipping and (report := self._advance(kind, feed)) is not None:
                report.kind = kind
                self._feeds[kind] = self._feeds.pop(kind)  # The other kinds go first next time.
                return report
        return None

    def _advance(self, kind: str, feed: _Feed) -> link.Report | None:
        match feed.step:
            case None if feed.dirty:
                return link.Report(delta=_delta(feed.dirty, self._read(kind)))
            case _Due():
                frozen = dict(self._read(kind))
                feed.step = _Waiting(self._sequence + 1, frozen)
                summary = digests(frozen.items(), bucket_count(len(frozen)))
                return link.Report(summary=link.Summary(digests=summary, names=feed.names))
            case _Sending(reports):
                report = next(reports)
                if report.HasField("end"):
                    feed.step = None
                return report
        return None


def _snapshot(frozen: dict[str, bytes], wanted: set[int]) -> Iterator[link.Report]:
    buckets = bucket_count(len(frozen))
    objects = [data for key, data in frozen.items() if bucket_of(key, buckets) in wanted]
    for batch in batches(objects):
        yield link.Report(chunk=link.Chunk(objects=batch))
    yield link.Report(end=link.End(objects=len(objects)))


def _delta(dirty: dict[str, None], objects: Mapping[str, bytes]) -> link.Delta:
    """Takes the oldest keys out of `dirty`, up to one batch."""
    delta, taken, size = link.Delta(), [], 0
    for key in dirty:
        taken.append(key)
        if (data := objects.get(key)) is None:
            delta.deleted.append(key)
        else:
            delta.objects.append(data)
        size += len(data or key)
        if size >= BATCH_BYTES:
            break
    for key in taken:
        del dirty[key]
    return delta
