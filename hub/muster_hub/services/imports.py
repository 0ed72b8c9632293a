"""Decides what importers are to have of one service. No I/O.

Nothing is pruned on the word of a partial view. An importer's receipt names the exporters behind
what it holds, and whatever comes from one that the hub has not heard from is left as it is.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from muster_hub.members.overlaps import overlaps
from muster_hub.services.merging import by_age, merge, slices_of
from muster_hub.services.offers import Offer
from muster_proto.batches import batches
from muster_proto.delivery_pb2 import Import, Parcel, Prune
from muster_proto.services import slice_digest
from muster_proto.services_pb2 import Service


class Contact(Enum):
    PRESENT = auto()
    """In contact, or out of it for less than its grace period."""
    LAPSED = auto()
    SUSPENDED = auto()
    DEPARTED = auto()


@dataclass(frozen=True)
class Merged:
    """A service as far as the hub knows its exports."""

    service: Service | None = None
    offers: tuple[Offer, ...] = ()
    routed: frozenset[str] = frozenset()
    """The exporters whose endpoints are imported."""
    slices: dict[int, bytes] = field(default_factory=dict)
    """By digest."""
    is_served: bool = False
    """Whether an exporter that is present has a ready endpoint."""

    @cached_property
    def digest(self) -> bytes:
        service = self.service.SerializeToString(deterministic=True) if self.service else b""
        return hashlib.sha256(service + repr(sorted(self.slices)).encode()).digest()


def merged_from(
    offers: Iterable[Offer],
    contact: Callable[[str], Contact],
    pod_cidrs: Mapping[str, Iterable[str]],
) -> Merged:
    members = by_age(offer for offer in offers if contact(offer.member) is not Contact.DEPARTED)
    if not members:
        return Merged()
    active = [offer for offer in members if contact(offer.member) is not Contact.SUSPENDED]
    present = [offer for offer in active if contact(offer.member) is Contact.PRESENT]
    is_served = any(offer.ready for offer in present)
    # Endpoints that may be dead are better than none.
    routed = present if is_served else active
    service = merge(active or members)
    ranges = ((o.member, "pod", cidr) for o in active for cidr in pod_cidrs.get(o.member, ()))
    if overlap := next(overlaps(ranges), None):
        warning = f"Traffic may reach the wrong cluster. In {overlap[0]}, {overlap[1]}."
        service.warning = f"{warning} {service.warning}".strip()
    slices = (data for offer in routed for data in slices_of(offer, service))
    return Merged(
        service,
        tuple(members),
        frozenset(offer.member for offer in routed),
        {slice_digest(data): data for data in slices},
        is_served,
    )


@dataclass(frozen=True)
class Order:
    key: str
    merged: Merged
    is_partial: bool = False
    """Whether the importer's ServiceImport is to stay as it is."""
    spared: tuple[str, ...] = ()

    @property
    def is_withdrawal(self) -> bool:
        return self.merged.service is None and not self.is_partial

    @cached_property
    def id(self) -> str:
        rest = repr((self.is_partial, self.spared)).encode()
        return hashlib.sha256(self.merged.digest + rest).hexdigest()[:16]

    def parcels(self, after: "Order | None") -> Iterator[Parcel]:
        """Slices that the importer has had are only named."""
        if self.is_withdrawal:
            yield Parcel(name=self.key, id=self.id, withdrawn=True, prune=Prune(everything=True))
            return
        slices, had = self.merged.slices, after.merged.slices if after else {}
        *earlier, last = [*batches(slices[each] for each in slices if each not in had)] or [[]]
        for batch in earlier:
            yield Parcel(name=self.key, imported=Import(slices=batch, continues=True))
        imported = Import(
            service=None if self.is_partial else self.merged.service,
            slices=last,
            kept=slices.keys() & had.keys(),
            spared=self.spared,
            ports=self.merged.service.ports if self.is_partial and self.merged.service else (),
        )
        yield Parcel(name=self.key, id=self.id, imported=imported, prune=Prune(everything=True))


def order_for(key: str, merged: Merged, unheard: Mapping[str, Contact]) -> Order:
    """`unheard` are the exporters that the importer's objects name and the hub knows nothing of."""
    waited_for = (Contact.PRESENT,) if merged.is_served else (Contact.PRESENT, Contact.LAPSED)
    spared = tuple(sorted(member for member, contact in unheard.items() if contact in waited_for))
    may_last = any(contact is not Contact.DEPARTED for contact in unheard.values())
    return Order(key, merged, bool(spared) or (merged.service is None and may_last), spared)
