"""Keeps every multi-cluster service merged from the inventory, for the courier to carry.

News only says what to read again. All that one pass has read takes effect at once, so the courier
never sees a member as heard from before its exports count.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection

from muster_hub.caches import Caches
from muster_hub.identity.departures import Departures
from muster_hub.inventory import reader
from muster_hub.inventory.exports import CONCERNED, News, Outline, holdings_of, outline_of
from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions
from muster_hub.services.contacts import Contacts
from muster_hub.services.imports import Merged, Order, merged_from, order_for
from muster_hub.services.offers import Offer, offer_of
from muster_kube.queue import WorkQueue
from muster_kube.syntax.names import is_dns_label
from muster_proto.kinds import split_key
from muster_proto.services import is_service

_NOTHING = Merged()
_DOUBT_SECONDS = 3.0


@dataclass
class _Owed:
    """What the next pass has to look at."""

    everyone: bool = False
    news: list[News] = field(default_factory=list)
    contacts: set[str] = field(default_factory=set)
    synced: set[str] = field(default_factory=set)
    arrived: set[Session] = field(default_factory=set)


@dataclass
class _Read:
    outlines: dict[str, Outline | None] = field(default_factory=dict)
    offers: dict[tuple[str, str], Offer | None] = field(default_factory=dict)
    """By key and member."""


class Services:
    def __init__(
        self,
        caches: Caches,
        *,
        inventory: Inventory,
        sessions: Sessions,
        departures: Departures,
        courier: Courier,
    ) -> None:
        self._inventory = inventory
        self._courier = courier
        self._owed = _Owed(everyone=True)
        self._sessions = sessions
        # What is stored of any other member may be from long before this hub started.
        self._confirmed: set[str] = set()
        self._doubting: asyncio.Handle | None = None
        self._offers: dict[str, dict[str, Offer]] = {}  # By key, then member.
        self._named_by: defaultdict[str, set[str]] = defaultdict(set)  # Importers, by exporter.
        self.outlines: dict[str, Outline] = {}
        self.merged: dict[str, Merged] = {}
        self.on_change: Callable[[Iterable[str]], None] = lambda _: None
        self.queue = WorkQueue("services", self._reconcile)
        self.contacts = Contacts(caches.members, sessions, departures, on_change=self._contact)
        sessions.subscribe(self._notice, on_figures=lambda _: None)
        inventory.on_news = self._hear
        courier.senders.append(self)
        self.queue.add("")

    def reload(self) -> None:
        """The database may have gone back in time, which ends its sessions in a moment."""
        self._owed.everyone = True
        self.queue.add("")
        if self._confirmed or self._doubting:
            self._confirmed.clear()
            self._owed.synced.clear()
            if self._doubting:
                self._doubting.cancel()
            self._doubting = asyncio.get_running_loop().call_later(_DOUBT_SECONDS, self._confirm)

    def catch_up_with(self, session: Session) -> None:
        """Its member is sent services again once the news so far has been read."""
        self._owed.arrived.add(session)
        self.queue.add("")

    def _confirm(self) -> None:
        self._doubting = None
        for session in self._sessions.everywhere():
            self._notice(session.member)

    def imports(self, member: str, key: str) -> bool:
        outline = self.outlines.get(member)
        if outline is None or not outline.takes_part:
            return False
        if outline.namespaces is None:
            return key in outline.exports or self._courier.receipt(member, key) is not None
        return split_key(key)[0] in outline.namespaces or key in outline.exports

    # The courier's sender.

    def owns(self, name: str) -> bool:
        return is_service(name)

    def names(self) -> Iterable[str]:
        return self.merged

    def order(self, member: str, name: str, has: str | None) -> Order | None:
        session = self._sessions.here(member)
        if not self._is_heard(member) or (session and session.may_be_ahead):
            return None
        order = Order(name, _NOTHING)
        if self.imports(member, name):
            receipt, contacts = self._courier.receipt(member, name), {}
            for source in receipt.sources if receipt else ():
                if not (source in self._offers.get(name, ()) or self._is_heard(source)):
                    self._named_by[source if self.contacts.knows(source) else ""].add(member)
                    contacts[source] = self.contacts.of(source)
            order = order_for(name, self.merged.get(name, _NOTHING), contacts)
        return None if order.is_withdrawal and has is None else order

    def heard(self, member: str, names: Iterable[str] | None) -> None:
        held = self._courier.receipts.get(member, ())
        self.on_change(filter(is_service, held) if names is None else names)

    def _is_heard(self, member: str) -> bool:
        return member in self._confirmed and member in self.outlines

    def _notice(self, member: str) -> None:
        session = self._sessions.get(member)
        if member in self._confirmed or self._doubting or session is None or session.scope is None:
            return
        if session.committed >= session.scope & CONCERNED:
            self._owed.synced.add(member)
            self._hear(News(member, outline=True, everything=True))

    def _hear(self, news: News) -> None:
        self._owed.news.append(news)
        self.queue.add("")

    def _contact(self, member: str) -> None:
        self._owed.contacts.add(member)
        self.queue.add("")

    async def _reconcile(self, _: str) -> None:
        owed, self._owed = self._owed, _Owed()
        try:
            concerning = owed.everyone or any(map(self._concerns, owed.news))
            read = (
                await self._inventory.read(partial(self._read, owed), seconds=math.inf)
                if concerning
                else None
            )
        except BaseException:
            self._owed.everyone = True
            self._owed.contacts |= owed.contacts
            self._owed.synced |= owed.synced
            self._owed.arrived |= owed.arrived
            raise
        self._take(read or _Read(), owed)

    def _concerns(self, news: News) -> bool:
        outline = self.outlines.get(news.member)
        if news.everything or outline is None:
            return news.everything
        return outline.takes_part and (news.outline or not news.keys.isdisjoint(outline.exports))

    def _read(self, owed: _Owed, db: Connection) -> _Read:
        """In a thread. Only `_take` changes what it consults, and that waits for this."""
        everyone = reader.members(db) | self.outlines.keys() if owed.everyone else set()
        heard = [*owed.news, *(News(member, outline=True, everything=True) for member in everyone)]
        by_member = defaultdict(list)
        for news in filter(self._concerns, heard):
            by_member[news.member].append(news)
        read = _Read()
        for member, told in by_member.items():
            before = outline = self.outlines.get(member)
            if any(news.outline for news in told):
                outline = read.outlines[member] = outline_of(db, member)
            had, has = (each.exports if each else frozenset() for each in (before, outline))
            keys = had | has
            if not any(news.everything for news in told):
                keys &= (had ^ has).union(*(news.keys for news in told))
            holdings = holdings_of(db, member, keys & has) if keys & has else {}
            if any(key in has and key not in holdings for key in keys):
                # The inventory is ahead of its news, and may have lost the member altogether.
                outline = read.outlines[member] = outline_of(db, member)
                keys = had | (outline.exports if outline else frozenset())
                holdings = holdings_of(db, member, keys) if outline else {}
            for key in keys:
                offer = self._offers.get(key, {}).get(member)
                valid = key in holdings and all(map(is_dns_label, split_key(key)))
                read.offers[key, member] = offer_of(member, holdings[key], offer) if valid else None
        return read

    def _take(self, read: _Read, owed: _Owed) -> None:
        for (key, member), offer in read.offers.items():
            if offer:
                self._offers.setdefault(key, {})[member] = offer
            else:
                self._offers.get(key, {}).pop(member, None)
        shown: set[str] = set()
        for member, outline in read.outlines.items():
            before = self.outlines.pop(member, None)
            if outline:
                self.outlines[member] = outline
            if _importing(before) != _importing(outline):
                self._courier.consider(member)
                shown.update(self.merged)
        keys = {key for key, _ in read.offers}
        keys.update(*(self.outlines[m].exports for m in owed.contacts if m in self.outlines))
        changed = [key for key in keys if self._merge(key)]
        for member in self.outlines if changed else ():
            self._courier.consider(member, changed)
        self._confirmed |= set() if self._doubting else owed.synced
        sources = {*owed.contacts, *owed.synced, *read.outlines}
        named = [self._named_by.pop(source, set()) for source in (sources and sources | {""})]
        for session in owed.arrived:
            session.may_be_ahead = False
        for importer in owed.synced.union(*named, (each.member for each in owed.arrived)):
            self._courier.consider(importer)
        self.on_change(keys | shown)

    def _merge(self, key: str) -> bool:
        """Returns whether importers may be owed a parcel."""
        offers = self._offers.get(key, {})
        before = self.merged.pop(key, _NOTHING)
        merged = merged_from(offers.values(), self.contacts.of, self.contacts.pod_cidrs)
        if merged.service:
            self.merged[key] = merged
        if not offers:
            self._offers.pop(key, None)
        return (merged.digest, merged.is_served) != (before.digest, before.is_served)


def _importing(outline: Outline | None) -> object:
    return outline and (outline.takes_part, outline.namespaces)
