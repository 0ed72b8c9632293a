"""The hub's end of delivery: it carries parcels to members, and keeps what they say they have."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from grpc import StatusCode

from muster_hub.link.pace import Pace
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions
from muster_hub.refusal import Refusal
from muster_kube.syntax.names import is_dns_label
from muster_proto.delivery_pb2 import Parcel, Receipt, Receipts
from muster_proto.limits import RECEIPT_BYTES_PER_MEMBER


class Consignment(Protocol):
    """A parcel before it is rendered."""

    @property
    def id(self) -> str: ...

    def parcels(self, after: Any) -> Iterable[Parcel]:
        """Its messages. `after` is what last went out under its name on this stream, or `None`."""


class Sender(Protocol):
    """Bundles, or services."""

    def owns(self, name: str) -> bool: ...

    def names(self) -> Iterable[str]: ...

    def order(self, member: str, name: str, has: str | None) -> Consignment | None:
        """`has` is the ID of the member's parcel, if it has one. `None` leaves it as it is."""

    def heard(self, member: str, names: Iterable[str] | None) -> None:
        """The receipts under these names have changed, or with `None`, any may have."""


@dataclass
class _Route:
    """One session's stream."""

    due: dict[str, None] = field(default_factory=dict)
    last: dict[str, Consignment] = field(default_factory=dict)
    wake: asyncio.Event = field(default_factory=asyncio.Event)

    def consider(self, names: Iterable[str]) -> None:
        self.due.update(dict.fromkeys(names))
        self.wake.set()


class Courier:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._routes: dict[str, _Route] = {}
        self._joined: set[str] = set()
        self.sees_elsewhere: Callable[[], bool] = lambda: True
        """Whether the receipts that other replicas get are reaching this one."""
        self.senders: list[Sender] = []
        self.receipts: dict[str, dict[str, Receipt]] = {}
        """By member, then name. A member that is away keeps its last ones."""
        self.on_progress: Callable[[Session, Iterable[str] | None], None] = lambda *_: None
        """A parcel has gone out, or these receipts have come. `None` is all of them."""

    def consider(self, member: str, names: Iterable[str] | None = None) -> None:
        """Asks the senders again what the member is to have, under these names or under all."""
        if route := self._routes.get(member):
            if names is None:
                offered = (name for sender in self.senders for name in sender.names())
                names = (*offered, *self.receipts.get(member, ()))
            route.consider(names)

    def admit(self, member: str, *, joined: bool) -> None:
        (self._joined.add if joined else self._joined.discard)(member)
        self.consider(member)

    def forget(self, member: str) -> None:
        self.receipts.pop(member, None)
        self._joined.discard(member)

    def receipt(self, member: str, name: str) -> Receipt | None:
        return self.receipts.get(member, {}).get(name)

    def has_joined(self, member: str) -> bool:
        return member in self._joined

    def reaches(self, member: str) -> bool:
        presence = (self._sessions.get if self.sees_elsewhere() else self._sessions.here)(member)
        return presence is not None and presence.is_delivering and member in self._joined

    def is_sending(self, member: str, name: str) -> bool:
        """Whether a parcel has gone out whose receipt has not come."""
        presence = self._sessions.get(member)
        return presence is not None and name in presence.unanswered

    def mirror(self, member: str, receipts: Mapping[str, bytes | None], *, is_whole: bool) -> None:
        """Takes in what another replica has been told."""
        if (session := self._sessions.here(member)) and session.is_delivering:
            return
        if is_whole:
            self.receipts[member] = {}
        held = self.receipts.get(member, {})
        for name, data in receipts.items():
            if data is None:
                held.pop(name, None)
            else:
                held[name] = Receipt.FromString(data)
        self.tell(member, None if is_whole else list(receipts))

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
                tasks.create_task(self._send(session, route, write), name=member)
                await self._receive(session, route, messages, pace)
                raise Refusal(StatusCode.CANCELLED, "the agent closed its connection")
        finally:
            session.is_delivering = False
            if self._routes.get(member) is route:
                del self._routes[member]
                self.tell(member, None)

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
            if not all(is_dns_label(part) for name in names for part in name.split("/", 1)):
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
                if name not in held:
                    route.last.pop(name, None)
                if name not in held or held[name].id == session.unanswered.get(name):
                    session.unanswered.pop(name, None)
            if session.is_delivering:
                route.consider(names)
                self.on_progress(session, names)
                self.tell(member, names)
            elif message.complete:
                session.is_delivering, self.receipts[member] = True, held
                self.on_progress(session, None)
                self.consider(member)
                self.tell(member, None)

    def tell(self, member: str, names: list[str] | None) -> None:
        for sender in self.senders:
            sender.heard(member, None if names is None else filter(sender.owns, names))

    async def _send(
        self, session: Session, route: _Route, write: Callable[[Parcel], Awaitable[None]]
    ) -> None:
        member = session.member
        while True:
            await route.wake.wait()
            route.wake.clear()
            while route.due and session.is_delivering and member in self._joined:
                del route.due[name := next(iter(route.due))]
                receipt = self.receipt(member, name)
                has = session.unanswered.get(name) or (receipt.id if receipt else None)
                sender = next(each for each in self.senders if each.owns(name))
                if (order := sender.order(member, name, has)) and order.id != has:
                    parcels = order.parcels(route.last.get(name))
                    session.unanswered[name], route.last[name] = order.id, order
                    self.on_progress(session, ())
                    for parcel in parcels:
                        await write(parcel)
