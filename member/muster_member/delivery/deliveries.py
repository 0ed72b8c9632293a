"""Keeps every parcel that the hub has sent, with or without the hub."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from http import HTTPStatus

import msgspec
import structlog

from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.discovery import Kinds
from muster_kube.errors import ConfigError, KubeError, has_code
from muster_kube.models import ConfigMap
from muster_kube.queue import WorkQueue
from muster_kube.resource import Metadata, Model
from muster_kube.retry import patiently
from muster_kube.watch import Selection
from muster_member.delivery.applier import Applier, Wanted
from muster_member.delivery.claims import Claims
from muster_member.delivery.contests import Contest
from muster_member.delivery.ledger import Ledger, ledger_name
from muster_member.delivery.readiness import Outcome
from muster_member.delivery.sightings import Place, Sightings, group_kind
from muster_member.names import LEDGER_LABEL, NAMESPACE, PAUSE_CONFIG_MAP, STANDING_CONFIG_MAP
from muster_member.standing import Reason, Standing
from muster_proto.delivery_pb2 import Parcel, Receipt, Result
from muster_proto.kinds import key_of

log = structlog.get_logger()

_CRD = "CustomResourceDefinition.apiextensions.k8s.io"
_FIRST = ("Namespace", _CRD)
_WRITES_AT_ONCE = 8
_MESSAGE_LENGTH = 600
_RETRY_SECONDS = (0.1, 0.3, 1, 2, 4, 8, 15)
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


class Deliveries:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._config_maps = Cache(client, ConfigMap, Selection(namespace=NAMESPACE))
        self._kinds = Kinds(client)
        self._queue = WorkQueue("deliveries", self._reconcile)
        # One at a time, so that in a burst the objects themselves go first.
        self._saving = WorkQueue("ledgers", self._save, workers=1)
        self._sightings = Sightings(client, notify=self._queue.add)
        self._writing = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._ledgers: dict[str, Ledger] = {}
        self._claims = Claims()
        self._contests: dict[str, dict[str, Contest]] = {}
        self._failures: Counter[str] = Counter()
        self._unaccounted: set[str] = set()
        # The hub drops an order once it is confirmed, so a restart must not bring the parcel back.
        self._once_saved: dict[str, Receipt] = {}
        self._unanswered: set[str] = set()
        self._member: str | None = ""
        self.accounted = asyncio.Event()
        """Set once `receipts` covers every stored parcel."""
        self.receipts: dict[str, Receipt] = {}
        self.on_receipt: Callable[[str], None] = lambda _: None
        self._config_maps.on_change(self._notice)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._config_maps.informer.run())
            tasks.create_task(self._sightings.run(), name="sightings")
            await self._config_maps.informer.wait_synced()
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
        ledger = self._ledgers.setdefault(parcel.name, Ledger(parcel))
        ledger.parcel, ledger.arrived = parcel, time.monotonic()
        self._failures.pop(parcel.name, None)
        self._unanswered.add(parcel.name)
        self._queue.add(parcel.name)

    def stand_as(self, member: str | None) -> None:
        """`None`: the hub has let this cluster go, so nothing is repaired in its name."""
        if member != self._member:
            self._member = member
            self._reconcile_all()

    def _load(self) -> None:
        standing = Standing.of(self._config_maps.get(STANDING_CONFIG_MAP, NAMESPACE))
        if not self._member and standing and standing.reason == Reason.NOT_ENROLLED:
            self._member = None
        for stored in self._config_maps:
            if LEDGER_LABEL not in stored.metadata.labels:
                continue
            try:
                ledger = Ledger.read(stored)
            except ConfigError as error:  # The hub will send the parcel again.
                log.warning("cannot read a ledger", error=str(error))
                continue
            name = ledger.parcel.name
            self._ledgers[name] = ledger
            for id, holding in ledger.holdings.items():
                if not holding.released:
                    self._claims.claim(id, name)
        self._unaccounted = set(self._ledgers)
        if not self._unaccounted:
            self.accounted.set()
        self._reconcile_all()

    def _notice(self, changed: Metadata) -> None:
        if changed.name == PAUSE_CONFIG_MAP:
            self._reconcile_all()

    def _reconcile_all(self) -> None:
        for name in self._ledgers:
            self._queue.add(name)

    def _paused_by(self, ledger: Ledger) -> str:
        if self._config_maps.get(PAUSE_CONFIG_MAP, NAMESPACE):
            return "the member's admin (muster member resume)"
        if self._member is None:
            return "the end of the membership"
        return "the bundle (muster bundle resume)" if ledger.parcel.paused else ""

    async def _reconcile(self, name: str) -> None:
        if (ledger := self._ledgers.get(name)) is None:
            return
        parcel = ledger.parcel
        applier = Applier(
            client=self._client,
            sightings=self._sightings,
            ledger=ledger,
            parcel=parcel,
            contests=self._contests.setdefault(name, {}),
            paused_by=partial(self._paused_by, ledger),
            again_in=partial(self._queue.add_after, name),
        )
        outcomes, wanted = await self._keep_all(applier)
        await self._let_go_of_the_rest(applier, outcomes, wanted)

        holding = {id for id, held in ledger.holdings.items() if not held.released}
        self._give_up_claims(name, keeping=wanted | holding)
        self._sightings.follow(name, (held.place for held in ledger.holdings.values()))
        failed = any(state in (Result.FAILED, Result.CONFLICT) for state, _ in outcomes.values())
        if failed or _AWAITING_CRD in outcomes.values():
            self._queue.add_after(name, _RETRY_SECONDS[min(self._failures[name], 6)])
            self._failures[name] += 1
        else:
            self._failures.pop(name, None)
        if ledger.parcel is parcel:  # Otherwise a newer one came meanwhile, and runs next.
            self._account(ledger, outcomes)

    async def _keep_all(self, applier: Applier) -> tuple[dict[str, Outcome], set[str]]:
        """Also gives the IDs of the objects that the parcel has, as far as they could be placed."""
        outcomes: dict[str, Outcome] = {}
        placed: set[str] = set()
        unplaced: set[str] = set()
        repeated: dict[str, Outcome] = {}
        name = applier.parcel.name
        heads = [(msgspec.json.decode(each, type=_Head), each) for each in applier.parcel.objects]
        defined = {
            head.metadata.name.partition(".")[2] for head, _ in heads if head.group_kind == _CRD
        }

        async def keep(head: _Head, manifest: bytes) -> None:
            kind, meta = head.group_kind, head.metadata
            id = f"{kind} {key_of(meta.namespace or 'default', meta.name)}"
            try:
                place = await self._place(head)
            except KubeError as error:
                due = kind.partition(".")[2] in defined and self._failures[name] < _PASSES_FOR_A_CRD
                outcomes[id] = _AWAITING_CRD if due else (Result.FAILED, str(error))
                # Not knowing where it goes must not read as no longer wanting it.
                unplaced.update((id, f"{kind} {meta.name}"))
                return
            if place.id in placed:  # The two would overwrite each other without end.
                repeated[place.id] = Result.FAILED, "the bundle has it twice. Keep one"
                return
            placed.add(place.id)
            outcome = self._refusal(place, name) or await self._guarded(
                place, partial(applier.keep, Wanted(place, manifest))
            )
            assert outcome
            outcomes[place.id] = outcome

        for first in (True, False):
            async with asyncio.TaskGroup() as tasks:
                for head, manifest in heads:
                    if (head.group_kind in _FIRST) is first:
                        tasks.create_task(keep(head, manifest))
        return outcomes | repeated, placed | unplaced

    async def _let_go_of_the_rest(
        self, applier: Applier, outcomes: dict[str, Outcome], wanted: set[str]
    ) -> None:
        name, holdings = applier.parcel.name, applier.ledger.holdings
        surplus = [held for id, held in holdings.items() if id not in wanted]
        for held in sorted(surplus, key=lambda held: held.place.group_kind in _FIRST):
            id = held.place.id
            elsewhere = any(other != name for other in self._claims.claimants(id))
            let_go = partial(applier.let_go, held, wanted_elsewhere=elsewhere)
            if outcome := await self._guarded(held.place, let_go):
                outcomes[id] = outcome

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

    async def _guarded(
        self, place: Place, step: Callable[[], Awaitable[Outcome | None]]
    ) -> Outcome | None:
        """The failure of one object is its own."""
        try:
            async with self._writing:
                return await patiently(step, seconds=2)
        except KubeError as error:
            if not has_code(error, HTTPStatus.FORBIDDEN) or " cannot " not in str(error):
                return Result.FAILED, str(error)
            narrow = place.group_kind == "ConfigMap"
            grant = f"--allow-namespace {place.namespace}" if narrow else "--allow-apply"
            command = f"muster join {self._member or 'NAME'} --member-context CONTEXT {grant}"
            return Result.FAILED, f"the agent may not write it. Allow that with: {command}"

    def _give_up_claims(self, parcel: str, *, keeping: set[str]) -> None:
        for id in self._claims.give_up(parcel, keeping=keeping):
            self._contests[parcel].pop(id, None)
            # The next in line, or else any that has spared the object for this one's sake.
            holders = (name for name, ledger in self._ledgers.items() if id in ledger.holdings)
            for name in self._claims.claimants(id)[:1] or holders:
                self._queue.add(name)

    def _account(self, ledger: Ledger, outcomes: dict[str, Outcome]) -> None:
        parcel, name = ledger.parcel, ledger.parcel.name
        receipt = Receipt(name=name, id=parcel.id, revision=parcel.revision)
        receipt.withdrawn = parcel.withdrawn
        for id, (state, message) in sorted(outcomes.items()):
            receipt.results.add(object=id, state=state, message=message[:_MESSAGE_LENGTH])
        if parcel.withdrawn and not ledger.holdings:
            for table in (self._ledgers, self._contests, self.receipts):
                table.pop(name, None)
            self._once_saved[name] = receipt
        # Even an unchanged receipt is owed for a parcel: the hub waits for it.
        elif name in self._unanswered or receipt != self.receipts.get(name):
            self.receipts[name] = receipt
            if parcel.withdrawn:
                self._once_saved[name] = receipt
            else:
                self.on_receipt(name)
        self._saving.add(name)
        self._unanswered.discard(name)
        self._unaccounted.discard(name)
        if not self._unaccounted:
            self.accounted.set()

    async def _save(self, name: str) -> None:
        owed = self._once_saved.get(name)
        if ledger := self._ledgers.get(name):
            await self._config_maps.ensure(ledger.config_map())
        else:
            await self._client.delete(ConfigMap.resource, ledger_name(name), NAMESPACE)
        if owed is not None and self._once_saved.get(name) is owed:
            del self._once_saved[name]
            self.on_receipt(name)
