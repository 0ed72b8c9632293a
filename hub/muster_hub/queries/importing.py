"""One running `Imports`: a list, and for a watch the changes after it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from grpc import StatusCode

from muster_hub.bundles.rollout.orders import State, verdict
from muster_hub.link.courier import Courier
from muster_hub.queries.view import View
from muster_hub.refusal import Refusal
from muster_hub.services.imports import Contact
from muster_hub.services.reconciler import Services
from muster_kube.syntax.selectors import SelectorError, matches, parse_labels
from muster_proto.kinds import split_key
from muster_proto.limits import BATCH_BYTES
from muster_proto.query_pb2 import ImportRoll, ImportsRequest, ImportStanding

_REVIEW_SECONDS = 0.25


class Importing:
    def __init__(
        self,
        request: ImportsRequest,
        view: View,
        *,
        services: Services,
        courier: Courier,
        write: Callable[[ImportRoll], Awaitable[None]],
    ) -> None:
        try:
            self._labels = parse_labels(request.label_selector)
        except SelectorError as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from error
        self._request = request
        self._view = view
        self._services = services
        self._courier = courier
        self._write = write
        self._due: set[str] = set(services.merged)
        self._members: frozenset[str] = frozenset()
        self._unheard: list[str] | None = None
        self._told: dict[str, int] = {}
        self._wake = asyncio.Event()

    def member_changed(self, _: str) -> None:
        self._wake.set()

    def services_changed(self, keys: Iterable[str]) -> None:
        self._due.update(keys)
        self._wake.set()

    async def run(self, *, watch: bool) -> None:
        while True:
            self._wake.clear()
            members = await self._view.members()
            if members != self._members:
                self._members = members
                self._due.update(self._services.merged)
            await self._tell(sorted(filter(self._is_unheard, members)))
            if not watch:
                return
            await asyncio.sleep(_REVIEW_SECONDS)
            await self._wake.wait()

    async def _tell(self, unheard: list[str]) -> None:
        due, self._due = self._due, set()
        owed, self._unheard = unheard != self._unheard, unheard
        roll, size = ImportRoll(unheard=unheard), 0
        for key in sorted(due, key=split_key):
            if (standing := self._standing(key, self._members)) is None:
                if self._told.pop(key, None) is not None:
                    roll.gone.append(key)
                continue
            data = standing.SerializeToString(deterministic=True)
            if self._told.get(key) != hash(data):
                self._told[key] = hash(data)
                roll.entries.append(standing)
                size += len(data)
            if size >= BATCH_BYTES:
                roll.continues = owed = True
                await self._write(roll)
                roll, size = ImportRoll(unheard=unheard), 0
        if owed or roll.entries or roll.gone:
            await self._write(roll)

    def _is_unheard(self, member: str) -> bool:
        return member not in self._services.outlines and self._courier.has_joined(member)

    def _standing(self, key: str, members: frozenset[str]) -> ImportStanding | None:
        request, services, merged = self._request, self._services, self._services.merged.get(key)
        namespace, name = split_key(key)
        asked = request.namespace in ("", namespace) and request.name in ("", name)
        if not (asked and merged and merged.service):
            return None
        importers = [
            member for member in sorted(services.outlines) if services.imports(member, key)
        ]
        if members.isdisjoint(importers) or not matches(self._labels, merged.service.labels):
            return None
        standing = ImportStanding(service=merged.service, created=merged.offers[0].created)
        for offer in merged.offers:
            suspended = services.contacts.of(offer.member) is Contact.SUSPENDED
            standing.exporters.add(
                member=offer.member,
                ready=offer.ready,
                endpoints=offer.endpoints,
                withdrawn=offer.member not in merged.routed,
                gap="is suspended" if suspended else services.contacts.gap(offer.member),
            )
        for member in importers:
            state, message = self._state(member, key)
            standing.importers.add(member=member, state=state, message=message)
        return standing

    def _state(self, member: str, key: str) -> tuple[State, str]:
        if not self._courier.reaches(member):
            return State.WAITING, "the member is out of contact, or has not joined"
        receipt = self._courier.receipt(member, key)
        order = self._services.order(member, key, receipt.id if receipt else None)
        if receipt and order and receipt.id == order.id:
            return verdict(receipt)
        return State.PROGRESSING, "on its way"
