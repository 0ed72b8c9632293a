"""An informer for a reconciler: it reads its own writes, before the watch has brought them."""

import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Generic, TypeVar

from msgspec.structs import replace

from muster_kube.client import Client
from muster_kube.errors import ApiError
from muster_kube.resource import Manifest, Metadata, Object
from muster_kube.watch import Deleted, Event, Informer, InitialListComplete, Selection, json_source
from muster_proto.kinds import key_of

T = TypeVar("T", bound=Object)

# A write that the watch has not shown by then was undone during a gap in the watch.
_AHEAD_SECONDS = 60


@dataclass
class _Ahead(Generic[T]):
    superseded: set[str] = field(default_factory=set)
    newest: T | None = None
    until: float = 0


class Cache(Generic[T]):
    """Writes are conditional on the version that was read, so a stale read ends in a conflict."""

    def __init__(self, client: Client, model: type[T], selection: Selection[T]) -> None:
        self._client = client
        self._model = model
        self._ahead: dict[str, _Ahead[T]] = {}
        self.informer = Informer(client, json_source(model), selection)
        self.informer.subscribe(self._catch_up)

    def on_change(self, notify: Callable[[Metadata], None]) -> None:
        def subscriber(event: Event[T]) -> None:
            if not isinstance(event, InitialListComplete):
                notify(event.object.metadata)

        self.informer.subscribe(subscriber)

    def get(self, name: str, namespace: str = "") -> T | None:
        ahead = self._ahead.get(key_of(namespace, name))
        if ahead and time.monotonic() < ahead.until:
            return ahead.newest
        return self.informer.get(name, namespace)

    def __iter__(self) -> Iterator[T]:
        for key in sorted(self.informer.encoded.keys() | self._ahead.keys()):
            if found := self.get(key):
                yield found

    async def refresh(self, name: str, namespace: str = "") -> None:
        """Reads ahead of the watch, for what another process may have just written."""
        cached, key = self.get(name, namespace), key_of(namespace, name)
        live = await self._client.get(self._model, name, namespace)
        if live is not None and live != cached and self.get(name, namespace) == cached:
            ahead = self._ahead.setdefault(key, _Ahead())
            ahead.superseded.add(cached.metadata.resource_version if cached else "")
            ahead.newest, ahead.until = live, time.monotonic() + _AHEAD_SECONDS

    async def create(self, new: T) -> T:
        return await self._write(new.metadata, self._client.create(new))

    async def replace(self, new: T, *, subresource: str = "") -> T:
        return await self._write(new.metadata, self._client.replace(new, subresource=subresource))

    async def patch(self, old: T, changes: Manifest) -> T:
        return await self._write(old.metadata, self._client.patch(old, changes, if_unchanged=True))

    def holds(self, wanted: T) -> bool:
        """Whether `ensure` would write nothing."""
        current = self.get(wanted.metadata.name, wanted.metadata.namespace)
        return current is not None and _updated(current, wanted) == current

    async def ensure(self, wanted: T) -> T:
        """Makes all but the metadata equal to `wanted`, and adds its labels and annotations.

        What is right already is not written. What cannot be changed in place is made anew.
        """
        meta = wanted.metadata
        current = self.get(meta.name, meta.namespace)
        if current is None:
            try:
                return await self.create(wanted)
            except ApiError as error:
                if error.code != HTTPStatus.CONFLICT:
                    raise
                # It exists outside the selection, as when someone has removed its label.
                current = await self._client.get(type(wanted), meta.name, meta.namespace)
                if current is None:
                    raise
        if (updated := _updated(current, wanted)) == current:
            return current
        try:
            return await self.replace(updated)
        except ApiError as error:
            if error.code != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
        await self._client.delete(wanted.resource, meta.name, meta.namespace, only=current.metadata)
        return await self.create(wanted)

    async def _write(self, old: Metadata, request: Awaitable[T]) -> T:
        ahead = self._ahead.setdefault(key_of(old.namespace, old.name), _Ahead())
        ahead.superseded.add(old.resource_version)
        written = await request
        # If the watch has overtaken this write meanwhile, `ahead` is no longer consulted.
        ahead.newest, ahead.until = written, time.monotonic() + _AHEAD_SECONDS
        return written

    def _catch_up(self, event: Event[T]) -> None:
        if isinstance(event, InitialListComplete) or event.key not in self._ahead:
            return
        ahead, seen = self._ahead[event.key], event.object.metadata
        if isinstance(event, Deleted):  # The end of a predecessor says nothing of what was written.
            caught_up = ahead.newest is None or ahead.newest.metadata.uid == seen.uid
        else:
            caught_up = seen.resource_version not in ahead.superseded
        if caught_up:
            del self._ahead[event.key]


def _updated(current: T, wanted: T) -> T:
    old, new = current.metadata, wanted.metadata
    labels, annotations = old.labels | new.labels, old.annotations | new.annotations
    return replace(wanted, metadata=replace(old, labels=labels, annotations=annotations))
