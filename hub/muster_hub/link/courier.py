"""The hub's end of delivery: what each member is to have, and what it says that it has."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from grpc import StatusCode

from muster_hub.bundles.orders import Order
from muster_hub.link.pace import Pace
from muster_hub.link.session import Session
from muster_hub.refusal import Refusal
from muster_kube.names import is_dns_label
from muster_proto.delivery_pb2 import Parcel, Receipt, Receipts
from muster_proto.limits import RECEIPT_BYTES_PER_MEMBER


@dataclass
class _Route:
    """One session's stream."""

    due: set[str] = field(default_factory=set)
    sent: dict[str, str] = field(default_factory=dict)
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    is_open: bool = False

    def consider(self, names: Iterable[str]) -> None:
        self.due.update(names)
        self.wake.set()


class Courier:
    def __init__(self) -> None:
        self._orders: dict[str, Mapping[str, Order]] = {}  # By bundle, then member.
        self._routes: dict[str, _Route] = {}
        self._joined: set[str] = set()
        self._purging: set[str] = set()
        self.receipts: dict[str, dict[str, Receipt]] = {}
        """By member, then bundle. A member that is away keeps its last ones."""
        self.on_receipts: Callable[[str, Iterable[str] | None], None] = lambda *_: None
        """Called with a member, and the bundles whose receipts changed or `None` for all."""

    def publish(self, bundle: str, orders: Mapping[str, Order]) -> None:
        before = self._orders.pop(bundle, {})
        if orders:
            self._orders[bundle] = orders
        for member, order in orders.items():
            unchanged = member in before and before[member].id == order.id
            if not unchanged and (route := self._routes.get(member)):
                route.consider([bundle])

    def admit(self, member: str, *, joined: bool, purging: bool) -> None:
        for members, belongs in ((self._joined, joined), (self._purging, purging)):
            (members.add if belongs else members.discard)(member)
        if route := self._routes.get(member):
            route.consider([*self._orders, *self.receipts.get(member, ())])

    def forget(self, member: str) -> None:
        self.receipts.pop(member, None)
        self.admit(member, joined=False, purging=False)

    def reaches(self, member: str) -> bool:
        route = self._routes.get(member)
        return route is not None and route.is_open and member in self._joined

    def is_sending(self, member: str, bundle: str) -> bool:
        """Whether a parcel has gone out whose receipt has not come."""
        route = self._routes.get(member)
        return route is not None and bundle in route.sent

    def has_purged(self, member: str, bundle: str) -> bool:
        order, receipt = self._order(member, bundle), self.receipts.get(member, {}).get(bundle)
        answered = receipt is None or (order is not None and order.id == receipt.id)
        return member in self._purging and answered and not self.is_sending(member, bundle)

    async def serve(
        self,
        session: Session,
        messages: AsyncIterator[Receipts],
        write: Callable[[Parcel], Awaitable[None]],
        pace: Pace,
    ) -> NoReturn:
        member = session.member
        route = self._routes[member] = _Route()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send(member, route, write), name=member)
                await self._receive(session, route, messages, pace)
                raise Refusal(StatusCode.CANCELLED, "the agent closed its connection")
        finally:
            if self._routes.get(member) is route:
                del self._routes[member]
                self.on_receipts(member, None)

    async def _receive(
        self, session: Session, route: _Route, messages: AsyncIterator[Receipts], pace: Pace
    ) -> None:
        member, size = session.member, 0
        held: dict[str, Receipt] = {}
        async for message in messages:
            await pace.wait()
            if session.ended.done():
                return
            names = [*message.gone, *(receipt.name for receipt in message.receipts)]
            if not all(map(is_dns_label, names)):
                raise Refusal(StatusCode.INVALID_ARGUMENT, "a receipt has no valid name")
            for name in names:
                size -= held.pop(name).ByteSize() if name in held else 0
            for receipt in message.receipts:
                # A copy, because a part of a message would keep all of it in memory.
                held[receipt.name] = Receipt.FromString(receipt.SerializeToString())
                size += receipt.ByteSize()
            if size > RECEIPT_BYTES_PER_MEMBER:
                raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "its receipts are over the limit")
            for name in names:
                if name not in held or held[name].id == route.sent.get(name):
                    route.sent.pop(name, None)
            if route.is_open:
                route.consider(names)
                self.on_receipts(member, names)
            elif message.complete:
                route.is_open, self.receipts[member] = True, held
                route.consider([*self._orders, *held])
                self.on_receipts(member, None)

    async def _send(
        self, member: str, route: _Route, write: Callable[[Parcel], Awaitable[None]]
    ) -> None:
        while True:
            await route.wake.wait()
            route.wake.clear()
            while route.due and self.reaches(member):
                name = route.due.pop()
                order, receipt = self._order(member, name), self.receipts[member].get(name)
                has = route.sent.get(name) or (receipt.id if receipt else None)
                if order is None and has in {_purge(name, each).id for each in (False, True)}:
                    order = Order(bundle=name)  # A purge that was called off must not stand.
                if order and order.id != has and (order.revision or has):
                    route.sent[name] = order.id
                    await write(order.parcel())

    def _order(self, member: str, bundle: str) -> Order | None:
        order = self._orders.get(bundle, {}).get(member)
        if member not in self._purging:
            return order
        return _purge(bundle, order is not None and order.prune_protected)


def _purge(bundle: str, protected: bool) -> Order:
    return Order(bundle=bundle, prune_everything=True, prune_protected=protected)
