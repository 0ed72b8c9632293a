"""An informer's copy of a kind, and the events that changing it gives. No I/O."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from muster_kube.watch.events import Added, Change, Deleted, Event, InitialListComplete, Updated
from muster_kube.watch.sources import Source

T = TypeVar("T")


class Store(Generic[T]):
    def __init__(self, source: Source[T]) -> None:
        self._source = source
        self.objects: dict[str, bytes] = {}
        self.synced = False

    def replay(self) -> Iterator[Event[T]]:
        """The first dump, as it would be if it came now."""
        if self.synced:
            for key, data in self.objects.items():
                yield Added(key, data, self._source.decode, continues=True)
            yield InitialListComplete()

    def replace(self, objects: dict[str, bytes]) -> Iterator[Event[T]]:
        """Swaps in a whole list. After the first, only the differences are events."""
        old, self.objects = self.objects, objects
        if not self.synced:
            self.synced = True
            return self.replay()
        changes: list[Change[T]] = []
        for key in old.keys() - objects.keys():
            changes += self._changes(key, old[key], None)
        for key, data in objects.items():
            changes += self._changes(key, old.get(key), data)
        for change in changes:
            change.continues = change is not changes[-1]
        return iter(changes)

    def set(self, key: str, data: bytes | None) -> list[Change[T]]:
        """`None` removes the key."""
        old = self.objects.get(key)
        if data is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = data
        return self._changes(key, old, data)

    def _changes(self, key: str, old: bytes | None, new: bytes | None) -> list[Change[T]]:
        decode, uid = self._source.decode, self._source.uid
        if old == new:
            return []
        if old is not None and new is not None and uid(old) == uid(new):
            return [Updated(key, new, decode, old)]
        changes: list[Change[T]] = []
        if old is not None:
            changes.append(Deleted(key, old, decode, continues=new is not None))
        if new is not None:
            changes.append(Added(key, new, decode))
        return changes
