"""Reconciles bundles.

Two queues share the work. The first only plans and, for a bundle without stages, sends: the plan
follows from the Bundle alone, so nothing need be stored first. The second stores the revision and
the record, sends what depends on them, and writes status.

A replica without the Lease decides nothing. It sends what the stored record says.
"""

import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from muster_hub import names
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.dispatch import Dispatch
from muster_hub.bundles.history import History
from muster_hub.bundles.record import Record, Removal, record_name
from muster_hub.bundles.rendering import Revision
from muster_hub.bundles.rollout.orders import State
from muster_hub.bundles.rollout.plan import Plan, Recipient
from muster_hub.bundles.rollout.planning import Planner, plan_absent
from muster_hub.bundles.roster import Roster
from muster_hub.bundles.status import status_of
from muster_hub.caches import Caches
from muster_hub.identity.enrolments import Enrolments
from muster_hub.link.courier import Courier
from muster_hub.link.sessions import Sessions
from muster_kube.client import Client
from muster_kube.errors import ConfigError
from muster_kube.models import ConfigMap
from muster_kube.queue import WorkQueue
from muster_kube.resource import Metadata
from muster_kube.watch import Phase

# Planning looks at every member, so in a large fleet more receipts are gathered for each plan.
_GATHER_SECONDS = 0.02
_GATHER_SECONDS_PER_MEMBER = 0.0005
# By then another replica's word has come, or it or the database counts as gone.
_LAG_SECONDS = 30


@dataclass(frozen=True)
class Planned:
    bundle: Bundle | None
    plan: Plan
    fleet: dict[str, Recipient]


class Bundles:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        *,
        sessions: Sessions,
        enrolments: Enrolments,
        courier: Courier,
    ) -> None:
        self._client = client
        self._bundles = caches.bundles
        self._config_maps = caches.config_maps
        self._enrolments = enrolments
        self._courier = courier
        sources = caches.bundles.informer, caches.config_maps.informer, caches.members.informer
        self.dispatch = dispatch = Dispatch(
            courier,
            is_behind=lambda: any(each.state.phase is Phase.FAILING for each in sources),
            on_receipts=self._heard,
        )
        self._roster = Roster(caches.members, sessions, courier, dispatch, on_change=self._plan_all)
        self._targets: dict[str, tuple[tuple[str, int], Revision]] = {}
        # What has been sent, and for which UID, until a stored record says so.
        self._ahead: dict[str, tuple[str, Record]] = {}
        self._unfinalized: set[str] = set()
        self._recorded: set[str] = set()
        self.history = History(client, caches.revisions)
        self.sending = WorkQueue("bundles", self._send)
        self.storing = WorkQueue("bundle records", self._store, workers=2)
        self._withdrawn_at: dict[str, float] = {}
        self._leads, self._led_since = False, 0.0
        caches.revisions.on_change(self._notice_revision)
        caches.bundles.on_change(lambda bundle: self.sending.add(bundle.name))
        caches.config_maps.on_change(self._notice_record)

    def lead(self, leads: bool) -> None:
        self._leads, self._led_since = leads, time.monotonic()
        self._ahead.clear()
        self._plan_all()

    def names(self) -> list[str]:
        """With those that only a record or a member knows of."""
        held = (name for receipts in self._courier.receipts.values() for name in receipts)
        return sorted(
            {*self._bundles.informer.encoded, *self._recorded, *filter(self.dispatch.owns, held)}
        )

    def planned(self, name: str, *, deciding: bool = True) -> Planned:
        bundle = self._bundles.get(name)
        stored = self._config_maps.get(record_name(name), names.NAMESPACE)
        record = Record.read(stored) if stored else Record()
        if bundle and (ahead := self._ahead.get(name)) and ahead[0] == bundle.metadata.uid:
            record = ahead[1]
        lately_given = self._roster if self._lag_left(name) else record.assigned
        fleet = self._roster.fleet(name, lately_given=lately_given)
        if bundle is None:
            if name in self._unfinalized:  # It was deleted before it even had its finalizer.
                record = replace(record, removals=dict.fromkeys(fleet, Removal()) | record.removals)
            return Planned(None, plan_absent(name, record, fleet), fleet)
        target = self._target(bundle)
        planner = Planner(
            bundle=bundle,
            target=target,
            number=self.history.number_for(name, target.id),
            revisions=partial(self.history.get, name),
            fleet=fleet,
            now=datetime.now(UTC),
        )
        plan = planner.plan(record, deciding=deciding)
        if record.assigned.keys() - plan.record.assigned.keys():
            self._withdrawn_at[name] = time.monotonic()
        return Planned(bundle, plan, fleet)

    def _lag_left(self, name: str) -> float:
        since = max(self._withdrawn_at.get(name, 0), self._led_since)
        return max(0, since + _LAG_SECONDS - time.monotonic())

    def _target(self, bundle: Bundle) -> Revision:
        name, version = bundle.metadata.name, (bundle.metadata.uid, bundle.metadata.generation)
        if name not in self._targets or self._targets[name][0] != version:
            self._targets[name] = version, Revision(bundle.spec.content)
        return self._targets[name][1]

    def _notice_record(self, changed: Metadata) -> None:
        name = changed.labels.get(names.BUNDLE_LABEL)
        if name and (changed.namespace, changed.name) == (names.NAMESPACE, record_name(name)):
            self._recorded.add(name)
            self._soon([name])

    def _notice_revision(self, changed: Metadata) -> None:
        if not self._leads:
            self._soon([changed.labels[names.BUNDLE_LABEL]])

    def _heard(self, member: str, bundles: Iterable[str] | None) -> None:
        if bundles is None:
            self._plan_all()
        else:
            self._soon(bundles)

    def _plan_all(self) -> None:
        self._soon({*self._bundles.informer.encoded, *self._recorded})

    def _soon(self, bundles: Iterable[str]) -> None:
        gather = _GATHER_SECONDS + _GATHER_SECONDS_PER_MEMBER * len(self._roster)
        for name in bundles:
            self.storing.add_after(name, gather)

    async def _send(self, name: str) -> None:
        bundle = self._bundles.get(name)
        is_new = self._leads and bundle and bundle.metadata.generation != _observed(bundle)
        if bundle and is_new and not (bundle.spec.stages or bundle.metadata.deletion_timestamp):
            with contextlib.suppress(ConfigError):  # The other queue reports it.
                plan = self.planned(name).plan
                self._ahead[name] = bundle.metadata.uid, plan.record
                self.dispatch.publish(name, plan.orders)
            if names.BUNDLE_FINALIZER not in bundle.metadata.finalizers:
                self._unfinalized.add(name)
        self._soon([name])

    async def _store(self, name: str) -> None:
        if not self._leads:
            bundle = self._bundles.get(name)
            is_new = bundle and bundle.metadata.generation != _observed(bundle)
            # The leader may have sent a new spec that is not in the record yet.
            is_ahead = bundle and is_new and not bundle.metadata.deletion_timestamp
            orders = {} if is_ahead else self.planned(name, deciding=False).plan.orders
            self.dispatch.publish(name, orders)
            return
        bundle = self._bundles.get(name)
        if bundle and not bundle.metadata.deletion_timestamp:
            await self._set_finalizer(bundle, present=True)
            self._unfinalized.discard(name)
        planned, ahead = self.planned(name), self._ahead.get(name)
        bundle, plan = planned.bundle, planned.plan
        record = self._without_former_members(plan.record, planned.fleet)
        if any(each.lagging for member, each in planned.fleet.items() if member in record.removals):
            self.storing.add_after(name, self._lag_left(name) + 0.1)
        if bundle is None:
            await self._store_absent(name, record)
            self.dispatch.publish(name, plan.orders)
            return

        target = self._target(bundle)
        await self.history.keep(name, target, in_use={*record.assigned.values(), record.stable})
        await self._config_maps.ensure(record.config_map(name))
        if self._ahead.get(name) is ahead:
            self._ahead.pop(name, None)
        if self._is_current(bundle):  # Or this would take back what the other queue has sent.
            self.dispatch.publish(name, plan.orders)
        now = datetime.now(UTC)
        for until in (each.until for each in (plan.rollout, plan.removal) if each and each.until):
            self.storing.add_after(name, (until - now).total_seconds())

        waits = (self._roster.expected_in(member) for member in planned.fleet)
        if wait := max(waits, default=0):
            self.storing.add_after(name, wait)
            if (
                bundle.metadata.generation == _observed(bundle)
                or bundle.metadata.deletion_timestamp
            ):
                return  # What was last written is more likely to be true than "unknown".
        if bundle.metadata.deletion_timestamp and _is_removed(planned, record):
            await self.history.erase(name)
            await self._set_finalizer(bundle, present=False)
            return
        number = self.history.number_for(name, target.id)
        status = status_of(bundle, plan, planned.fleet, number=number, now=now)
        if status != bundle.status:
            await self._bundles.replace(replace(bundle, status=status), subresource="status")

    async def _store_absent(self, name: str, record: Record) -> None:
        """A record that still assigns it is kept: in a restore, the Bundle may come last."""
        self._targets.pop(name, None)
        self._ahead.pop(name, None)
        if record.removals or record.assigned:
            await self._config_maps.ensure(record.config_map(name))
        elif name in self._recorded:
            await self._client.delete(ConfigMap.resource, record_name(name), names.NAMESPACE)
            self._recorded.discard(name)
            self._withdrawn_at.pop(name, None)
        self._unfinalized.discard(name)

    def _is_current(self, bundle: Bundle) -> bool:
        latest = self._bundles.get(bundle.metadata.name)
        return latest is not None and latest.metadata.generation == bundle.metadata.generation

    def _without_former_members(self, record: Record, fleet: dict[str, Recipient]) -> Record:
        """One that is still enrolled may only be missing for now."""
        absent = {*record.assigned, *record.removals} - fleet.keys()
        former = {member for member in absent if not self._enrolments.may_hold(member)}
        return replace(
            record,
            assigned={m: id for m, id in record.assigned.items() if m not in former},
            removals={m: each for m, each in record.removals.items() if m not in former},
        )

    async def _set_finalizer(self, bundle: Bundle, *, present: bool) -> None:
        finalizers = bundle.metadata.finalizers
        if (names.BUNDLE_FINALIZER in finalizers) != present:
            others = [each for each in finalizers if each != names.BUNDLE_FINALIZER]
            wanted = others + [names.BUNDLE_FINALIZER] * present
            await self._bundles.patch(bundle, {"metadata": {"finalizers": wanted}})


def _observed(bundle: Bundle) -> int:
    return min((each.observed_generation for each in bundle.status.conditions), default=0)


def _is_removed(planned: Planned, record: Record) -> bool:
    """A member that is away does not keep the Bundle: its order outlives it in the record."""
    unordered = planned.plan.removal or record.assigned.keys() & planned.fleet.keys()
    return not unordered and all(
        standing.state is State.RELEASED or not planned.fleet[member].reachable
        for member, standing in planned.plan.standings.items()
    )
