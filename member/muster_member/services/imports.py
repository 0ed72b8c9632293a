"""Keeps this cluster's imports. Without word from the hub, each stays as it is."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import asdict

from muster_kube.conditions import Verdict, set_conditions
from muster_member.delivery.applier import Applier, Wanted
from muster_member.delivery.desk import Desk
from muster_member.delivery.keeper import Keeper, Outcomes, receipt_for
from muster_member.delivery.ledger import Holding, Ledger
from muster_member.delivery.readiness import Outcome
from muster_member.delivery.sightings import Place
from muster_member.names import NAMESPACE
from muster_member.services import rendering
from muster_member.services.api import SLICE
from muster_member.services.holdings import Detail, Holdings, detail_of
from muster_member.services.rendering import Binding, derived_place, family_of, import_place
from muster_proto.delivery_pb2 import Parcel, Prune, Receipt, Result
from muster_proto.services import port_names, slice_digest
from muster_proto.services_pb2 import Port, Service, Slice

# The agent's own writes come back as events. One look after the last of them is enough.
_GATHER_SECONDS = 0.1


@dataclass
class _Slices:
    """Those of the last parcel, by digest."""

    encoded: dict[int, bytes] = field(default_factory=dict)
    rendered: dict[int, Wanted] = field(default_factory=dict)
    binding: Binding | None = None

    def wanted(self, binding: Binding) -> Iterable[Wanted]:
        known = self.rendered if binding == self.binding else {}
        self.binding = binding
        self.rendered = {
            digest: known.get(digest) or binding.endpoint_slice(Slice.FromString(data))
            for digest, data in self.encoded.items()
        }
        return self.rendered.values()


class Imports(Keeper):
    _sightings: Holdings
    _handover_seconds = 0
    _if_foreign = "Delete it, or export the service under another name"

    def __init__(self, desk: Desk, *, on_failing: Callable[[], None]) -> None:
        super().__init__(desk, "imports")
        notify = partial(self._queue.add_after, seconds=_GATHER_SECONDS)
        self._sightings = Holdings(desk.client, notify=notify, on_failing=on_failing)
        self._slices: dict[str, _Slices] = {}
        self.recovered = asyncio.Event()
        """Set once the desk has a receipt for each import that was here at the start."""
        self.on_parcel: Callable[[str], None] = lambda _: None

    async def run(self) -> None:
        self._desk.on_change.append(self._reconcile_all)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._sightings.run(), name="holdings")
                await self._sightings.wait_synced()
                for key in list(self._sightings.by_service):
                    await self._reconcile(key)
                self.recovered.set()
                await self._queue.run()
        finally:
            self._desk.on_change.remove(self._reconcile_all)
            for key in self._ledgers:
                self._desk.receipts.pop(key, None)

    def accept(self, parcel: Parcel) -> bool:
        """False if it builds on a parcel that never came here."""
        key, imported = parcel.name, parcel.imported
        slices = self._slices.setdefault(key, _Slices())
        if not slices.encoded.keys() >= set(imported.kept):
            return False
        slices.encoded = {digest: slices.encoded[digest] for digest in imported.kept}
        slices.encoded |= {slice_digest(data): data for data in imported.slices}
        self._take(parcel)
        self.on_parcel(key)
        return True

    def withdraw_all(self) -> None:
        for key, ledger in list(self._ledgers.items()):
            if not ledger.parcel.withdrawn:
                self.accept(Parcel(name=key, id="-", withdrawn=True, prune=Prune(everything=True)))

    def service(self, key: str) -> Service | None:
        """What the hub last said of it. `None` if the hub has not, or could not."""
        parcel = self._ledgers[key].parcel if key in self._ledgers else Parcel()
        return parcel.imported.service if parcel.imported.HasField("service") else None

    def _paused_by(self, ledger: Ledger) -> str:
        return self._desk.paused_by_admin if ledger.parcel.withdrawn else self._desk.paused_by

    def _grant_for(self, place: Place) -> str:
        return "--enable-services"

    async def _reconcile(self, key: str) -> None:
        present = self._sightings.by_service.get(key, {})
        if not (present or key in self._ledgers):
            return
        ledger = self._ledgers.setdefault(key, Ledger(Parcel(name=key)))
        for place, seen in present.items():
            if place.id not in ledger.holdings:
                ledger.holdings[place.id] = Holding(
                    place=place, uid=seen.uid, revision="", manifest="", fields="", generation=0
                )
        applier, outcomes = self._applier(ledger), Outcomes()
        if applier.parcel.id:  # Otherwise it was found here, and the hub has said nothing yet.
            wanted = set() if applier.parcel.withdrawn else await self._keep_all(applier, outcomes)
            if ledger.parcel is not applier.parcel:
                return  # A newer one came meanwhile, and runs next.
            surplus = [held for id, held in ledger.holdings.items() if id not in wanted]
            outcomes |= await self._let_go(applier, surplus)
        self._retry_if(ledger, outcomes)
        if ledger.parcel is applier.parcel and self._file(ledger, self._receipt(ledger, outcomes)):
            self._desk.on_receipt(key)
        if key not in self._ledgers:
            self._slices.pop(key, None)

    async def _keep_all(self, applier: Applier, outcomes: Outcomes) -> set[str]:
        """Returns the IDs of the objects that are to stay."""
        key, imported, ledger = applier.parcel.name, applier.parcel.imported, applier.ledger
        head, derived = import_place(key), derived_place(key)
        if head.namespace == NAMESPACE:
            outcomes[head.id] = Result.FAILED, f"nothing may be imported into {NAMESPACE}"
            return set()
        if imported.HasField("service"):
            outcomes |= await self._keep_head(applier, imported.service)
        if (binding := self._binding(ledger)) is None:
            return set(ledger.holdings)

        slices = list(self._slices[key].wanted(binding))
        for outcome in await asyncio.gather(*(self._keep(applier, each) for each in slices)):
            outcomes |= outcome
        staying = {head.id, *(each.place.id for each in slices)}
        staying.update(() if binding.is_headless else [derived.id])
        for place, seen in (
            self._sightings.by_service.get(key, {}).items() if imported.spared else ()
        ):
            if place.resource == SLICE and set(detail_of(seen).sources) & set(imported.spared):
                staying.add(place.id)
        return staying

    async def _keep(self, applier: Applier, wanted: Wanted) -> Outcomes:
        if outcome := applier.if_intact(wanted):
            return {wanted.place.id: outcome}
        return await self._guarded(wanted.place, partial(applier.keep, wanted))

    async def _keep_head(self, applier: Applier, service: Service) -> Outcomes:
        """The derived Service goes first, so that the import has its IPs from the start."""
        key, ledger, outcomes = applier.parcel.name, applier.ledger, Outcomes()
        head, derived = import_place(key), derived_place(key)
        ready, ips = Verdict(True, "Ready", "The service is imported."), tuple[str, ...]()
        if not service.headless:
            ips = self._ips(ledger, derived)
            if ips and family_of(ips[0]) not in service.ip_families:  # It cannot be changed.
                await self._let_go(applier, [ledger.holdings[derived.id]])
                ledger.drop(derived.id)
            outcomes |= await self._keep(applier, rendering.derived_service(key, service))
            if not (ips := self._ips(ledger, derived)):
                ready = _without_ip(outcomes[derived.id])
        before = self._detail(ledger, head)
        conditions = set_conditions(
            before.conditions if before else (),
            {"Ready": ready},
            generation=0,
            now=datetime.now(UTC),
        )
        wanted = rendering.service_import(key, service, ips, conditions)
        return outcomes | await self._keep(applier, wanted)

    def _binding(self, ledger: Ledger) -> Binding | None:
        """`None` while there is no ServiceImport of Muster's to own the slices."""
        key = ledger.parcel.name
        head, derived = (
            self._detail(ledger, import_place(key)),
            self._detail(ledger, derived_place(key)),
        )
        if head is None:
            return None
        ports, told = (
            [Port(**asdict(port)) for port in head.spec.ports],
            ledger.parcel.imported.ports,
        )
        names = {port.name for port in ports}
        renamed = {port.name for port in derived.spec.ports} - names if derived else set()
        is_headless = head.spec.type == "Headless"
        return Binding(
            key=key,
            member=self._desk.member or "",
            import_uid=ledger.holdings[import_place(key).id].uid,
            is_headless=is_headless,
            by_zone=rendering.prefers_zone(head.spec.traffic_distribution),
            port_names=port_names(told, ports) if told else None,
            unnamed="" if is_headless else min(renamed, default=""),
        )

    def _detail(self, ledger: Ledger, place: Place) -> Detail | None:
        """A partial parcel does not look at the head, so then only the watch knows of it."""
        is_kept = ledger.parcel.imported.HasField("service")
        seen = (ledger.seen.get(place.id) if is_kept else None) or self._sightings.cached(place)
        return detail_of(seen) if seen and place.id in ledger.holdings else None

    def _ips(self, ledger: Ledger, derived: Place) -> tuple[str, ...]:
        detail = self._detail(ledger, derived)
        return detail.spec.cluster_ips if detail else ()

    def _receipt(self, ledger: Ledger, outcomes: Outcomes) -> Receipt:
        parcel = ledger.parcel
        receipt = receipt_for(parcel, {k: v for k, v in outcomes.items() if v[0] != Result.READY})
        present = self._sightings.by_service.get(parcel.name, {}).values()
        sources = {source for seen in present for source in detail_of(seen).sources}
        sources.update(export.member for export in parcel.imported.service.exports)
        receipt.sources[:] = sorted(sources)
        return receipt


def _without_ip(outcome: Outcome) -> Verdict:
    _, why = outcome
    reason = "IPFamilyNotSupported" if "not configured on this cluster" in why else "Pending"
    return Verdict(False, reason, f"It has no IP, because of its derived Service: {why}")
