"""Turns a watch's later lists into the changes that they imply. No I/O."""

from collections.abc import Iterator

from xxhash import xxh3_64_intdigest

from muster_proto.kinds import Reported, kind_of
from muster_proto.objects_pb2 import Other
from muster_proto.query_pb2 import Answer, Objects

_Key = tuple[str, str, str]


class Seen:
    """Keeps a digest and a UID of each object, not the object."""

    def __init__(self) -> None:
        self._message: type[Reported] = Other
        self._objects: dict[_Key, tuple[str, int]] = {}
        self._unlisted: set[_Key] = set()
        self._in_doubt: set[str] = set()
        self._listed = False

    def news(self, answer: Answer) -> Iterator[Answer]:
        if answer.HasField("objects"):
            yield from self._changes(answer.objects)
            return
        if answer.HasField("listing"):
            self._message = kind_of(answer.listing.kind).message
            self._unlisted, self._listed = set(self._objects), False
        if answer.HasField("coverage"):
            self._in_doubt = {gap.member for gap in answer.coverage.gaps}
        self._listed = self._listed or answer.HasField("listed")
        if self._listed:
            # A hub that is rebuilding its inventory does not know yet. That is no deletion.
            gone = sorted(key for key in self._unlisted if key[0] not in self._in_doubt)
            self._unlisted.difference_update(gone)
            yield from map(self._deletion, gone)
        yield answer

    def _changes(self, batch: Objects) -> Iterator[Answer]:
        member, run = batch.member, Objects(member=batch.member, stale=batch.stale)
        for data in batch.objects:
            meta = self._message.FromString(data).metadata
            key, state = (member, meta.namespace, meta.name), (meta.uid, xxh3_64_intdigest(data))
            self._unlisted.discard(key)
            before = self._objects.get(key)
            if batch.change == Objects.DELETED:
                if self._objects.pop(key, None) is None:  # Its member left just before the list.
                    continue
                change = Objects.DELETED
            elif before == state:
                continue
            else:
                if before and before[0] != meta.uid:
                    yield self._deletion(key)
                change = Objects.MODIFIED if key in self._objects else Objects.ADDED
                self._objects[key] = state
            if run.objects and run.change != change:
                yield Answer(objects=run)
                run = Objects(member=member, stale=batch.stale)
            run.change = change
            run.objects.append(data)
        if run.objects:
            yield Answer(objects=run)

    def _deletion(self, key: _Key) -> Answer:
        """Of an object that went unseen, only the name and the UID are known."""
        (member, namespace, name), (uid, _) = key, self._objects.pop(key)
        remains = self._message()
        remains.metadata.namespace, remains.metadata.name = namespace, name
        remains.metadata.uid = uid
        objects = Objects(
            member=member, change=Objects.DELETED, objects=[remains.SerializeToString()]
        )
        return Answer(objects=objects)
