"""One watch on a kind, shared by any number of subscribers.

- The first complete list arrives as adds, then exactly one `InitialListComplete`, even if empty.
  A subscriber that comes later gets the same dump of the current state.
- After that, each event is a real difference from what subscribers were last told, whether a watch
  or a relist found it. A name with a new UID is a delete, then an add; an object that leaves the
  selection is a delete.
- A failure changes no object. It shows in `state`, and is retried for ever.
- Subscribers run in turn, on the event loop. One that raises is logged and does not stop the rest.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

import structlog

from muster_kube.client import Client
from muster_kube.watch.events import Event, Updated
from muster_kube.watch.reflector import Phase, Reflector, State, Timing
from muster_kube.watch.selection import Selection
from muster_kube.watch.sources import Source
from muster_kube.watch.store import Store
from muster_proto.kinds import key_of

T = TypeVar("T")
Subscriber: TypeAlias = Callable[[Event[T]], None]

log = structlog.get_logger()


class Informer(Generic[T]):
    def __init__(
        self,
        client: Client,
        source: Source[T],
        selection: Selection[T] | None = Selection(),  # noqa: B008
        *,
        timing: Timing = Timing(),  # noqa: B008
        on_state: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_state` is called when `state` or `is_listed` changes."""
        self._client = client
        self._source = source
        self._selection = selection
        self._timing = timing
        self._on_state = on_state
        self._store = Store(source)
        self._subscribers: dict[Subscriber[T], None] = {}
        self._resyncs: dict[Subscriber[T], asyncio.TimerHandle] = {}
        self._synced = asyncio.Event()
        self._reselected = asyncio.Event()
        self._reflecting: asyncio.Task[None] | None = None
        self.state = State(Phase.SYNCING)
        self.is_listed = False
        """Whether the copy comes from a complete list of the current selection."""

    async def run(self) -> None:
        """Keeps the copy current until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._reselected.clear()
                    if (selection := self._selection) is not None:
                        reflector = Reflector(
                            self._client, self._source, selection, self._timing, self
                        )
                        self._reflecting = tasks.create_task(reflector.run(), name=self._plural)
                    await self._reselected.wait()
        finally:
            for timer in self._resyncs.values():
                timer.cancel()

    def select(self, selection: Selection[T] | None, *, timing: Timing | None = None) -> None:
        """Changes what is watched; `None` is nothing. Subscribers are told the difference."""
        if (selection, timing or self._timing) == (self._selection, self._timing):
            return
        reselected = selection != self._selection
        self._selection, self._timing = selection, timing or self._timing
        if self._reflecting:
            self._reflecting.cancel()
        self._reselected.set()
        if reselected:
            self.is_listed, self.state = False, State(Phase.SYNCING)
            self._on_state()
        if selection is None and self._store.synced:
            self._tell(self._store.replace({}))

    def subscribe(
        self, subscriber: Subscriber[T], *, resync: float | None = None
    ) -> Callable[[], None]:
        """Takes a `Handler` or any function of an event, and returns the way to unsubscribe.

        Every `resync` seconds, the subscriber gets each object as an update to itself.
        """
        self._subscribers[subscriber] = None
        self._tell(self._store.replay(), [subscriber])
        if resync is not None:
            self._schedule_resync(subscriber, resync)

        def unsubscribe() -> None:
            self._subscribers.pop(subscriber, None)
            if timer := self._resyncs.pop(subscriber, None):
                timer.cancel()

        return unsubscribe

    async def wait_synced(self) -> None:
        await self._synced.wait()

    @property
    def encoded(self) -> Mapping[str, bytes]:
        """The copy as it is stored. It changes whenever the event loop runs."""
        return self._store.objects

    def get(self, name: str, namespace: str = "") -> T | None:
        data = self._store.objects.get(key_of(namespace, name))
        return None if data is None else self._source.decode(data)

    def __iter__(self) -> Iterator[T]:
        return map(self._source.decode, list(self._store.objects.values()))

    # The reflector's sink.

    def listed(self, objects: dict[str, bytes]) -> None:
        self._tell(self._store.replace(objects))
        self._synced.set()
        if not self.is_listed:
            self.is_listed = True
            self._on_state()

    def changed(self, key: str, data: bytes | None) -> None:
        self._tell(self._store.set(key, data))

    def entered(self, state: State) -> None:
        if state == self.state:
            return
        if state.phase is Phase.FAILING:
            log.warning("watch is failing", kind=self._plural, error=state.error)
        elif self.state.phase is Phase.FAILING:
            log.info("watch has recovered", kind=self._plural)
        self.state = state
        self._on_state()

    @property
    def _plural(self) -> str:
        return self._source.resources[0].plural

    def _tell(self, events: Iterable[Event[T]], only: list[Subscriber[T]] | None = None) -> None:
        # Whoever subscribes during a dump has had the store's new state as a replay.
        subscribers = only or list(self._subscribers)
        for event in events:
            for subscriber in subscribers:
                try:
                    if subscriber in self._subscribers:  # It may have left during this dump.
                        subscriber(event)
                except Exception:
                    log.exception("handler failed", kind=self._plural)

    def _schedule_resync(self, subscriber: Subscriber[T], period: float) -> None:
        def resync() -> None:
            self._schedule_resync(subscriber, period)
            objects, decode = self._store.objects, self._source.decode
            updates = (
                Updated(key, data, decode, data, continues=number < len(objects))
                for number, (key, data) in enumerate(objects.items(), start=1)
            )
            self._tell(updates, [subscriber])

        self._resyncs[subscriber] = asyncio.get_running_loop().call_later(period, resync)
