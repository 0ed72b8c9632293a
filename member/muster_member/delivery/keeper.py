"""Keeps parcels: applies what each has, lets go of what it no longer has, and tries again."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from http import HTTPStatus

from muster_kube.errors import KubeError, has_code
from muster_kube.queue import WorkQueue
from muster_kube.retry import patiently
from muster_member.delivery.applier import Applier
from muster_member.delivery.desk import Desk
from muster_member.delivery.ledger import Holding, Ledger
from muster_member.delivery.readiness import Outcome
from muster_member.delivery.sightings import Place, Sightings
from muster_proto.delivery_pb2 import Parcel, Receipt, Result

_WRITES_AT_ONCE = 8
_MESSAGE_LENGTH = 600
_RETRY_SECONDS = (0.1, 0.3, 1, 2, 4, 8, 15)

Outcomes = dict[str, Outcome]
"""By `Place.id`."""


class Keeper(ABC):
    _sightings: Sightings
    _handover_seconds: float
    _if_foreign: str

    def __init__(self, desk: Desk, name: str) -> None:
        self._desk = desk
        self._client = desk.client
        self._queue = WorkQueue(name, self._reconcile)
        self._writing = asyncio.Semaphore(_WRITES_AT_ONCE)
        self._ledgers: dict[str, Ledger] = {}

    @abstractmethod
    async def _reconcile(self, name: str) -> None: ...

    @abstractmethod
    def _paused_by(self, ledger: Ledger) -> str: ...

    @abstractmethod
    def _grant_for(self, place: Place) -> str:
        """The option of `muster join` that lets the agent write there."""

    def _is_wanted_elsewhere(self, place: Place, parcel: str) -> bool:
        return False

    def _take(self, parcel: Parcel) -> None:
        ledger = self._ledgers.setdefault(parcel.name, Ledger(parcel))
        ledger.parcel, ledger.arrived = parcel, time.monotonic()
        ledger.failures, ledger.is_answered = 0, False
        self._desk.receipts.setdefault(parcel.name, interim_receipt(parcel))
        self._queue.add(parcel.name)

    def _reconcile_all(self) -> None:
        for name in self._ledgers:
            self._queue.add(name)

    def _applier(self, ledger: Ledger) -> Applier:
        return Applier(
            client=self._client,
            sightings=self._sightings,
            ledger=ledger,
            parcel=ledger.parcel,
            handover_seconds=self._handover_seconds,
            if_foreign=self._if_foreign,
            paused_by=partial(self._paused_by, ledger),
            again_in=partial(self._queue.add_after, ledger.parcel.name),
        )

    async def _guarded(
        self, place: Place, step: Callable[[], Awaitable[Outcome | None]]
    ) -> Outcomes:
        """The failure of one object is its own."""
        try:
            async with self._writing:
                outcome = await patiently(step, seconds=2)
        except KubeError as error:
            outcome = Result.FAILED, str(error)
            if has_code(error, HTTPStatus.FORBIDDEN) and " cannot " in str(error):
                join = f"muster join {self._desk.member or 'NAME'} --member-context CONTEXT"
                command = f"{join} {self._grant_for(place)}"
                outcome = Result.FAILED, f"the agent may not write it. Allow that with: {command}"
        return {place.id: outcome} if outcome else {}

    async def _let_go(self, applier: Applier, surplus: Iterable[Holding]) -> Outcomes:
        async def step(held: Holding) -> Outcome | None:
            elsewhere = self._is_wanted_elsewhere(held.place, applier.parcel.name)
            return await applier.let_go(held, wanted_elsewhere=elsewhere)

        async with asyncio.TaskGroup() as tasks:
            going = [tasks.create_task(self._guarded(h.place, partial(step, h))) for h in surplus]
        return {id: outcome for task in going for id, outcome in task.result().items()}

    def _retry_if(self, ledger: Ledger, outcomes: Outcomes, *, waiting: bool = False) -> None:
        if waiting or any(s in (Result.FAILED, Result.CONFLICT) for s, _ in outcomes.values()):
            wait = _RETRY_SECONDS[min(ledger.failures, len(_RETRY_SECONDS) - 1)]
            self._queue.add_after(ledger.parcel.name, wait)
            ledger.failures += 1
        else:
            ledger.failures = 0

    def _file(self, ledger: Ledger, receipt: Receipt) -> bool:
        """Returns whether the hub is owed word of it. It waits even for an unchanged receipt."""
        name, owed = receipt.name, not ledger.is_answered
        ledger.is_answered = True
        if ledger.parcel.withdrawn and not ledger.holdings:
            del self._ledgers[name]
            self._desk.receipts.pop(name, None)
            return True
        owed |= receipt != self._desk.receipts.get(name)
        self._desk.receipts[name] = receipt
        return owed


def interim_receipt(parcel: Parcel) -> Receipt:
    """It answers no parcel. A new session would take no receipt for "nothing is held here"."""
    receipt = receipt_for(parcel, {})
    receipt.id = "interim"
    return receipt


def receipt_for(parcel: Parcel, outcomes: Outcomes) -> Receipt:
    receipt = Receipt(
        name=parcel.name, id=parcel.id, revision=parcel.revision, withdrawn=parcel.withdrawn
    )
    for id, (state, message) in sorted(outcomes.items()):
        receipt.results.add(object=id, state=state, message=message[:_MESSAGE_LENGTH])
    return receipt
