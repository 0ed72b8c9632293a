"""The client itself."""

import builtins
import copy
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from muster_cli.client.calls import A, Call, ask
from muster_cli.client.passes import Passes
from muster_cli.client.results import (
    Batch,
    Change,
    Event,
    Gaps,
    Imports,
    Interrupted,
    Item,
    Listed,
    Member,
    Revision,
)
from muster_cli.client.seen import Seen
from muster_cli.errors import Failure
from muster_kube.kubeconfig import Target
from muster_proto.kinds import Kind, Reported, key_of, kind_of, split_key
from muster_proto.query_pb2 import (
    DeliveriesRequest,
    Delivery,
    ImportsRequest,
    ImportStanding,
    Members,
    Objects,
    Query,
    RevisionsRequest,
    SurveyRequest,
)
from muster_proto.query_pb2_grpc import BundlesStub, InventoryStub, ServicesStub

M = TypeVar("M", bound=Reported)
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Where:
    """An object must meet every condition that is set. Selectors are written as for kubectl."""

    namespace: str = ""
    name: str = ""
    labels: str = ""
    fields: str = ""
    image: str = ""
    unhealthy: bool = False
    members: Sequence[str] = ()
    member_selector: str = ""


_EVERYWHERE = Where()


class Listing(Generic[M]):
    """Iterate it once, with `async for`. From the first item on, `gaps` is set."""

    def __init__(self, stream: AsyncGenerator[Batch[M] | Gaps | Listed[M] | Interrupted]) -> None:
        self._stream = stream
        self.gaps: dict[str, str] = {}

    async def __aiter__(self) -> AsyncIterator[Item[M]]:
        async with aclosing(self._stream) as stream:
            async for part in stream:
                if isinstance(part, Gaps):
                    self.gaps = part.reasons
                elif isinstance(part, Batch):
                    for each in part.objects:
                        yield Item(part.member, part.stale, each)


class Fleet:
    """Asks as the user of the hub cluster's kubeconfig context. Every error is a `Failure`.

    A kind is one of `muster_proto.kinds`, which types the results, or any name that kubectl takes.
    """

    def __init__(
        self,
        kubeconfig: Path | str | None = None,
        context: str | None = None,
        *,
        hub_address: str | None = None,
    ) -> None:
        self._passes = Passes(Target(Path(kubeconfig) if kubeconfig else None, context))
        self._address = hub_address
        self.context = self._passes.context.name
        self.default_namespace = self._passes.context.namespace

    def list(self, kind: Kind[M] | str, where: Where = _EVERYWHERE) -> Listing[M]:
        """By member, namespace and name, as of one moment."""
        return Listing(self.stream(kind, where))

    async def watch(
        self, kind: Kind[M] | str, where: Where = _EVERYWHERE
    ) -> AsyncGenerator[Event[M] | Gaps | Listed[M] | Interrupted]:
        """What there is, as ADDED; `Listed`; and then every change, for ever."""
        async with aclosing(self.stream(kind, where, watch=True)) as stream:
            async for part in stream:
                if isinstance(part, Batch):
                    for each in part.objects:
                        yield Event(part.member, part.stale, each, part.change)
                else:
                    yield part

    def stream(
        self, kind: Kind[M] | str, where: Where = _EVERYWHERE, *, watch: bool = False
    ) -> AsyncGenerator[Batch[M] | Gaps | Listed[M] | Interrupted]:
        """`list` and `watch` in batches, as they arrive."""
        parts = self._find(kind, where, watch=watch)
        return _steadied(parts) if watch else parts

    async def _find(
        self, kind: Kind[M] | str, where: Where, *, watch: bool
    ) -> AsyncGenerator[Batch[M] | Gaps | Listed[M] | Interrupted]:
        query = Query(
            kind=kind if isinstance(kind, str) else kind.id,
            namespace=where.namespace,
            name=where.name,
            label_selector=where.labels,
            field_selector=where.fields,
            image=where.image,
            unhealthy=where.unhealthy,
            members=_members(where),
            watch=watch,
        )
        found: Kind[Any]
        seen, listed = Seen(), False
        async with aclosing(
            self._ask(lambda hub: InventoryStub(hub).Find(query), watch=watch)
        ) as answers:
            async for received in answers:
                if isinstance(received, Failure):
                    yield Interrupted(str(received))
                    continue
                for answer in seen.news(received) if watch else (received,):
                    if answer.HasField("listing"):
                        found = kind_of(answer.listing.kind, answer.listing.names)
                    elif answer.HasField("coverage"):
                        yield Gaps({gap.member: gap.reason for gap in answer.coverage.gaps})
                    elif answer.HasField("objects"):
                        yield _batch(found, answer.objects)
                    elif answer.HasField("listed") and not listed:
                        listed = True
                        yield Listed(found)

    async def members(self, where: Where = _EVERYWHERE) -> builtins.list[Member]:
        """By name. Of `where`, only `members` and `member_selector` count."""
        async with aclosing(self._survey(where, watch=False)) as rolls:
            found = await anext(rolls)
        assert not isinstance(found, Interrupted)
        return list(found.values())

    def watch_members(
        self, where: Where = _EVERYWHERE
    ) -> AsyncGenerator[dict[str, Member] | Interrupted]:
        """All of them by name, now and after each change. An unchanged one `is` the same."""
        return _steadied(self._survey(where, watch=True))

    async def deliveries(
        self, bundle: str = "", *, member: str = "", objects: bool = False
    ) -> builtins.list[Delivery]:
        """How bundles stand on members. With `objects`, each has a result for every object."""
        request = DeliveriesRequest(bundle=bundle, member=member, objects=objects)
        answers = ask(
            self._passes, lambda hub: BundlesStub(hub).Deliveries(request), address=self._address
        )
        return [each async for each in answers]

    async def revisions(self, bundle: str, *, content: bool = True) -> builtins.list[Revision]:
        """Oldest first."""
        from muster_hub.bundles.api import Content  # A query has no need of it.

        request = RevisionsRequest(bundle=bundle, content=content)
        answers = ask(
            self._passes, lambda hub: BundlesStub(hub).Revisions(request), address=self._address
        )
        return [
            Revision(each.id, each.number, msgspec.json.decode(each.content, type=Content))
            async for each in answers
        ]

    async def service_imports(self, where: Where = _EVERYWHERE) -> Imports:
        """Of `where`, `fields`, `image` and `unhealthy` do not count."""
        async with aclosing(self._imports(where, watch=False)) as moments:
            found = await anext(moments)
        assert not isinstance(found, Interrupted)
        return found

    def watch_service_imports(
        self, where: Where = _EVERYWHERE
    ) -> AsyncGenerator[Imports | Interrupted]:
        """All of them, now and after each change."""
        return self._imports(where, watch=True)

    async def _imports(self, where: Where, *, watch: bool) -> AsyncGenerator[Imports | Interrupted]:
        request = ImportsRequest(
            namespace=where.namespace,
            name=where.name,
            label_selector=where.labels,
            members=_members(where),
            watch=watch,
        )
        services: dict[str, ImportStanding] = {}
        async with aclosing(
            self._ask(lambda hub: ServicesStub(hub).Imports(request), watch=watch)
        ) as rolls:
            async for roll in rolls:
                if isinstance(roll, Failure):
                    services = {}
                    yield Interrupted(str(roll))
                    continue
                for entry in roll.entries:
                    # A copy, because a part of a message keeps the whole of it in memory.
                    key = key_of(entry.service.namespace, entry.service.name)
                    services[key] = copy.deepcopy(entry)
                for key in roll.gone:
                    services.pop(key, None)
                if not roll.continues:
                    ordered = {key: services[key] for key in sorted(services, key=split_key)}
                    yield Imports(ordered, frozenset(roll.unheard))

    async def _survey(
        self, where: Where, *, watch: bool
    ) -> AsyncGenerator[dict[str, Member] | Interrupted]:
        from muster_hub.api import MemberCluster  # A query has no need of it.

        request, decode = SurveyRequest(members=_members(where), watch=watch), msgspec.json.decode
        members: dict[str, Member] = {}
        async with aclosing(
            self._ask(lambda hub: InventoryStub(hub).Survey(request), watch=watch)
        ) as rolls:
            async for roll in rolls:
                if isinstance(roll, Failure):
                    members = {}
                    yield Interrupted(str(roll))
                    continue
                for entry in roll.entries:
                    cluster = decode(entry.member_cluster, type=MemberCluster)
                    members[cluster.metadata.name] = Member(cluster, entry.gap)
                for name in roll.gone:
                    members.pop(name, None)
                if not roll.continues:
                    yield dict(sorted(members.items()))

    def _ask(self, call: Call[A], *, watch: bool) -> AsyncGenerator[A | Failure]:
        if not watch:
            return ask(self._passes, call, address=self._address)
        from muster_cli.client.resuming import resumed  # Keeps tenacity off the path of a list.

        return resumed(lambda: ask(self._passes, call, address=self._address))


def _steadied(parts: AsyncGenerator[T]) -> AsyncGenerator[T]:
    from muster_cli.client.resuming import without_brief_gaps  # As in `Fleet._ask`.

    return without_brief_gaps(parts)


def _members(where: Where) -> Members:
    names = [where.members] if isinstance(where.members, str) else where.members
    return Members(names=names, selector=where.member_selector)


def _batch(kind: Kind[M], objects: Objects) -> Batch[M]:
    change = Change(Objects.Change.Name(objects.change))
    parsed = list(map(kind.message.FromString, objects.objects))
    return Batch(kind, objects.member, objects.stale, change, parsed)
