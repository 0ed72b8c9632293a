"""One watch for each kind and namespace with a bundle's object, since rights end there."""

import asyncio
from collections.abc import Callable, Iterable

from muster_kube.client import Client
from muster_kube.resource import Resource
from muster_kube.watch import Event, Informer, InitialListComplete
from muster_member.delivery.sightings import Place, Sighting, Sightings
from muster_member.names import BUNDLE_LABEL
from muster_proto.kinds import split_key

_Scope = tuple[Resource, str]


class Following(Sightings):
    label = BUNDLE_LABEL

    def __init__(self, client: Client, *, notify: Callable[[str], None]) -> None:
        """`notify` is given the name of each parcel that has to look again."""
        super().__init__(client)
        self._notify = notify
        self._tasks = asyncio.TaskGroup()
        self._watches: dict[_Scope, tuple[Informer[Sighting], asyncio.Task[None]]] = {}
        self._watchers: dict[_Scope, dict[str, set[str]]] = {}

    async def run(self) -> None:
        async with self._tasks:
            await asyncio.Event().wait()

    def expect(self, parcel: str, place: Place) -> None:
        watchers = self._watchers.setdefault((place.resource, place.namespace), {})
        watchers.setdefault(parcel, set()).add(place.name)

    def follow(self, parcel: str, places: Iterable[Place]) -> None:
        """Replaces what is followed for the parcel."""
        by_scope: dict[_Scope, set[str]] = {}
        for place in places:
            by_scope.setdefault((place.resource, place.namespace), set()).add(place.name)
        for scope, names in by_scope.items():
            self._watchers.setdefault(scope, {})[parcel] = names
            if scope not in self._watches:
                self._start(scope)
        for scope in self._watchers.keys() - by_scope.keys():
            self._watchers[scope].pop(parcel, None)
            if not self._watchers[scope]:
                del self._watchers[scope]
                if watch := self._watches.pop(scope, None):
                    watch[1].cancel()

    def _watch_of(self, place: Place) -> Informer[Sighting] | None:
        watch = self._watches.get((place.resource, place.namespace))
        return watch[0] if watch else None

    def _start(self, scope: _Scope) -> None:
        def changed(event: Event[Sighting]) -> None:
            if not isinstance(event, InitialListComplete):
                name = split_key(event.key)[1]
                for parcel, names in self._watchers.get(scope, {}).items():
                    if name in names:
                        self._notify(parcel)

        def entered() -> None:
            for parcel in self._watchers.get(scope, {}):
                self._notify(parcel)

        informer = self._informer(*scope, entered)
        informer.subscribe(changed)
        task = self._tasks.create_task(informer.run(), name=scope[0].plural)
        self._watches[scope] = informer, task
