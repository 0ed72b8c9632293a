"""Keeps every bundle that the hub has sent, with or without the hub."""

import asyncio
from copy import copy
from functools import partial

import msgspec

from muster_kube.discovery import Kinds
from muster_kube.errors import ConfigError, KubeError
from muster_kube.queue import WorkQueue
from muster_kube.resource import Model
from muster_kube.retry import patiently
from muster_member.bundles.claims import Claims
from muster_member.bundles.following import Following
from muster_member.bundles.shelf import Shelf
from muster_member.delivery.applier import Applier, Wanted
from muster_member.delivery.desk import Desk
from muster_member.delivery.keeper import Keeper, Outcomes, interim_receipt, receipt_for
from muster_member.delivery.ledger import Ledger
from muster_member.delivery.readiness import Outcome
from muster_member.delivery.sightings import Place, group_kind
from muster_member.names import NAMESPACE
from muster_proto.delivery_pb2 import Parcel, Receipt, Result
from muster_proto.kinds import key_of

_CRD = "CustomResourceDefinition.apiextensions.k8s.io"
_FIRST = ("Namespace", _CRD)
# A new CRD takes a moment to be served. To call that a failure would halt a rollout.
_PASSES_FOR_A_CRD = 7
_AWAITING_CRD: Outcome = Result.PROGRESSING, "waiting for its CRD to be served"


class _Name(Model, frozen=True):
    name: str
    namespace: str | None = None


class _Head(Model, frozen=True):
    api_version: str
    kind: str
    metadata: _Name

    @property
    def group_kind(self) -> str:
        return group_kind(self.api_version, self.kind)

    @property
    def ids(self) -> tuple[str, str]:
        """Its `Place.id` if its kind has namespaces, and if not."""
        kind, meta = self.group_kind, self.metadata
        return f"{kind} {key_of(meta.namespace or 'default', meta.name)}", f"{kind} {meta.name}"


class Bundles(Keeper):
    _sightings: Following
    _handover_seconds = 1  # Parcels come in any order, so the other one may be just behind.
    _if_foreign = "To take it over, set spec.adopt"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "bundles")
        self._shelf = Shelf(desk, self._ledgers)
        self._kinds = Kinds(desk.client)
        # One at a time, so that in a burst the objects themselves go first.
        self._saving = WorkQueue("ledgers", self._save, workers=1)
        self._sightings = Following(desk.client, notify=self._queue.add)
        self._claims = Claims()
        self._unaccounted: set[str] = set()
        # The hub drops an order once it is confirmed, so a restart must not bring the parcel back.
        self._once_saved: dict[str, Receipt] = {}
        desk.on_change.append(self._reconcile_all)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sightings.run(), name="sightings")
            await self._desk.config_maps.informer.wait_synced()
            self._load()
            tasks.create_task(self._saving.run(), name="ledgers")
            await self._queue.run()

    def accept(self, parcel: Parcel) -> None:
        if parcel.as_before:
            before, news = self._ledgers.get(parcel.name), parcel
            parcel = (
                Parcel(name=news.name, withdrawn=True) if before is None else copy(before.parcel)
            )
            parcel.id, parcel.paused = news.id, news.paused
        self._take(parcel)

    def _load(self) -> None:
        for ledger in self._shelf.stored():
            name = ledger.parcel.name
            self._ledgers[name] = ledger
            for id, holding in ledger.holdings.items():
                if not holding.released:
                    self._claims.claim(id, name)
        self._unaccounted = set(self._ledgers)
        if not self._unaccounted:
            self._desk.bundles_accounted.set()
        self._reconcile_all()

    def _paused_by(self, ledger: Ledger) -> str:
        own = "the bundle (muster bundle resume)" if ledger.parcel.paused else ""
        return self._desk.paused_by or own

    def _grant_for(self, place: Place) -> str:
        narrow = place.group_kind == "ConfigMap"
        return f"--allow-namespace {place.namespace}" if narrow else "--allow-apply"

    def _is_wanted_elsewhere(self, place: Place, parcel: str) -> bool:
        return any(other != parcel for other in self._claims.claimants(place.id))

    async def _reconcile(self, name: str) -> None:
        if (ledger := self._ledgers.get(name)) is None:
            return
        applier, ledger.begun = self._applier(ledger), ledger.parcel
        outcomes, wanted = await self._keep_all(applier)
        surplus = [held for id, held in ledger.holdings.items() if id not in wanted]
        for last in (False, True):
            going = (held for held in surplus if (held.place.group_kind in _FIRST) is last)
            outcomes |= await self._let_go(applier, going)

        holding = {id for id, held in ledger.holdings.items() if not held.released}
        self._give_up_claims(ledger, keeping=wanted | holding)
        self._sightings.follow(name, (held.place for held in ledger.holdings.values()))
        self._retry_if(ledger, outcomes, waiting=_AWAITING_CRD in outcomes.values())
        if ledger.parcel is applier.parcel:  # Otherwise a newer one came meanwhile, and runs next.
            self._account(ledger, outcomes)

    async def _keep_all(self, applier: Applier) -> tuple[Outcomes, set[str]]:
        """Also gives the IDs of the objects that the parcel has, as far as they could be placed."""
        outcomes: Outcomes = {}
        placed: set[str] = set()
        unplaced: set[str] = set()
        repeated: Outcomes = {}
        name = applier.parcel.name
        heads = [(msgspec.json.decode(each, type=_Head), each) for each in applier.parcel.objects]
        defined = {
            head.metadata.name.partition(".")[2] for head, _ in heads if head.group_kind == _CRD
        }
        ids = {id for head, _ in heads for id in head.ids}
        unrecorded = await self._record(applier.ledger, ids)

        async def keep(head: _Head, manifest: bytes) -> None:
            try:
                place = await self._place(head)
            except KubeError as error:
                early = applier.ledger.failures < _PASSES_FOR_A_CRD
                due = early and head.group_kind.partition(".")[2] in defined
                outcomes[head.ids[0]] = _AWAITING_CRD if due else (Result.FAILED, str(error))
                # Not knowing where it goes must not read as no longer wanting it.
                unplaced.update(head.ids)
                return
            if place.id in placed:  # The two would overwrite each other without end.
                repeated[place.id] = Result.FAILED, "the bundle has it twice. Keep one"
                return
            placed.add(place.id)
            if refusal := self._refusal(place, name) or unrecorded.get(place.id):
                outcomes[place.id] = refusal
            else:
                step = partial(applier.keep_track_of, Wanted(place, manifest))
                outcomes.update(await self._guarded(place, step))

        for first in (True, False):
            async with asyncio.TaskGroup() as tasks:
                for head, manifest in heads:
                    if (head.group_kind in _FIRST) is first:
                        tasks.create_task(keep(head, manifest))
        return outcomes | repeated, placed | unplaced

    async def _record(self, ledger: Ledger, ids: set[str]) -> Outcomes:
        """Saves the parcel before any of its objects is made, or a crash could leave one unknown.

        Returns the outcomes of the objects that must wait, because it could not be saved.
        """
        name = ledger.parcel.name
        ledger.recorded &= ids
        if new := ids - ledger.recorded:
            for id in new:  # Now, or a slow save could outlast another parcel's handover.
                self._claims.claim(id, name)
            try:
                await patiently(partial(self._shelf.save, name), seconds=2)
            except KubeError as error:
                why = f"the agent cannot save its ledger: {error}"
                return dict.fromkeys(new, (Result.FAILED, why))
            ledger.recorded = ids
        return {}

    async def _place(self, head: _Head) -> Place:
        served = await self._kinds.find(head.api_version, head.kind)
        if served is None:
            raise ConfigError(f"the cluster does not serve {head.kind} in {head.api_version}")
        return Place(
            api_version=head.api_version,
            kind=head.kind,
            plural=served.name,
            namespace=(head.metadata.namespace or "default") if served.namespaced else "",
            name=head.metadata.name,
            has_status=served.has_status,
        )

    def _refusal(self, place: Place, parcel: str) -> Outcome | None:
        if place.namespace == NAMESPACE or place.id == f"Namespace {NAMESPACE}":
            return Result.FAILED, f"nothing may be delivered into {NAMESPACE}, the agent's own"
        if (holder := self._claims.claim(place.id, parcel)) != parcel:
            return Result.CONFLICT, f"the bundle {holder} has it too. Keep it in one of them"
        return None

    def _give_up_claims(self, ledger: Ledger, *, keeping: set[str]) -> None:
        for id in self._claims.give_up(ledger.parcel.name, keeping=keeping):
            ledger.contests.pop(id, None)
            # The next in line, or else any that has spared the object for this one's sake.
            holders = (name for name, other in self._ledgers.items() if id in other.holdings)
            for name in self._claims.claimants(id)[:1] or holders:
                self._queue.add(name)

    def _account(self, ledger: Ledger, outcomes: Outcomes) -> None:
        name, receipt = ledger.parcel.name, receipt_for(ledger.parcel, outcomes)
        if self._file(ledger, receipt):
            if receipt.withdrawn:
                self._once_saved[name] = receipt
                self._desk.receipts[name] = interim_receipt(ledger.parcel)
            else:
                self._once_saved.pop(name, None)
                self._desk.on_receipt(name)
        self._saving.add(name)
        self._unaccounted.discard(name)
        if not self._unaccounted:
            self._desk.bundles_accounted.set()

    async def _save(self, name: str) -> None:
        owed = self._once_saved.get(name)
        await self._shelf.save(name)
        if owed is not None and self._once_saved.get(name) is owed:
            del self._once_saved[name]
            if name not in self._ledgers:
                del self._desk.receipts[name]
            elif self._ledgers[name].parcel.id == owed.id:
                self._desk.receipts[name] = owed
            self._desk.on_receipt(name)
