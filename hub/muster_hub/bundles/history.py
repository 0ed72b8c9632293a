"""A bundle's revisions, kept as ControllerRevisions."""

from collections.abc import Collection

import msgspec

from muster_hub.bundles.api import Content
from muster_hub.bundles.rendering import Revision
from muster_hub.names import BUNDLE_LABEL, GROUP, NAMESPACE
from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.formats import check_format
from muster_kube.resource import Metadata, Object, Resource
from muster_kube.watch import Deleted, Event, InitialListComplete

_KEPT = 10
_FORMAT_ANNOTATION, _FORMAT = f"{GROUP}/format", "1"


class ControllerRevision(Object, frozen=True, kw_only=True):
    resource = Resource("apps/v1", "ControllerRevision", "controllerrevisions")
    revision: int
    data: msgspec.Raw = msgspec.Raw(b"{}")


class History:
    def __init__(self, client: Client, cache: Cache[ControllerRevision]) -> None:
        self._client = client
        self._cache = cache
        self._numbers: dict[str, dict[str, int]] = {}
        self._parsed: dict[tuple[str, str], Revision] = {}
        cache.informer.subscribe(self._index)

    def numbers(self, bundle: str) -> dict[str, int]:
        """By ID, oldest first."""
        return dict(sorted(self._numbers.get(bundle, {}).items(), key=lambda pair: pair[1]))

    def number_for(self, bundle: str, id: str) -> int:
        """As for a Deployment, going back to an old revision gives it a new number."""
        numbers = self._numbers.get(bundle, {})
        newest = max(numbers.values(), default=0)
        return newest if numbers.get(id) == newest else newest + 1

    def get(self, bundle: str, id: str) -> Revision | None:
        if (bundle, id) not in self._parsed and (stored := self._stored(bundle, id)):
            where = f"the ControllerRevision {NAMESPACE}/{stored.metadata.name}"
            check_format(stored.metadata.annotations.get(_FORMAT_ANNOTATION), _FORMAT, where=where)
            self._parsed[bundle, id] = Revision(msgspec.json.decode(stored.data, type=Content))
        return self._parsed.get((bundle, id))

    async def keep(self, bundle: str, revision: Revision, *, in_use: Collection[str]) -> None:
        number, stored = self.number_for(bundle, revision.id), self._stored(bundle, revision.id)
        if stored is None:
            metadata = Metadata(
                name=f"{bundle}-{revision.id}",
                namespace=NAMESPACE,
                labels={BUNDLE_LABEL: bundle},
                annotations={_FORMAT_ANNOTATION: _FORMAT},
            )
            data = msgspec.Raw(revision.encoded)
            await self._cache.create(
                ControllerRevision(metadata=metadata, revision=number, data=data)
            )
        elif stored.revision != number:
            await self._cache.patch(stored, {"revision": number})
        self._numbers.setdefault(bundle, {})[revision.id] = number
        await self._delete(
            bundle, [id for id in list(self.numbers(bundle))[:-_KEPT] if id not in in_use]
        )

    async def erase(self, bundle: str) -> None:
        await self._delete(bundle, list(self.numbers(bundle)))

    async def _delete(self, bundle: str, ids: list[str]) -> None:
        for id in ids:
            await self._client.delete(ControllerRevision.resource, f"{bundle}-{id}", NAMESPACE)
            self._forget(bundle, id)

    def _stored(self, bundle: str, id: str) -> ControllerRevision | None:
        return self._cache.get(f"{bundle}-{id}", NAMESPACE) if id else None

    def _forget(self, bundle: str, id: str) -> None:
        self._parsed.pop((bundle, id), None)
        self._numbers.get(bundle, {}).pop(id, None)
        if not self._numbers.get(bundle):
            self._numbers.pop(bundle, None)

    def _index(self, event: Event[ControllerRevision]) -> None:
        if isinstance(event, InitialListComplete):
            return
        stored = event.object
        bundle, _, id = stored.metadata.name.rpartition("-")
        if isinstance(event, Deleted):
            self._forget(bundle, id)
        else:  # The watch may be behind a write of this hub's own.
            numbers = self._numbers.setdefault(bundle, {})
            numbers[id] = max(stored.revision, numbers.get(id, 0))
