"""Decides what each member is to have of one bundle. No I/O.

Only labels and the spec say where a bundle belongs. Whether a member can be reached says when.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from muster_hub import names
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.orders import Order, State, verdict
from muster_hub.bundles.record import Position, Record, Removal
from muster_hub.bundles.rendering import Revision
from muster_hub.bundles.stages import Advance, Step, advance, stage_of
from muster_proto.delivery_pb2 import Receipt

_REMEMBERED_REVISIONS = 100


@dataclass(frozen=True)
class Recipient:
    labels: Mapping[str, str]
    reachable: bool
    receipts: Mapping[str, Receipt] | None
    """By bundle, as last heard. `None`: not heard since the hub started."""
    expecting: bool = False
    """Whether a parcel of this bundle is on its way to it."""


@dataclass(frozen=True)
class Standing:
    state: State
    message: str = ""
    stage: str = ""
    selected: bool = False
    updated: bool = False


@dataclass
class Plan:
    record: Record
    orders: dict[str, Order] = field(default_factory=dict)
    standings: dict[str, Standing] = field(default_factory=dict)
    rollout: Advance | None = None
    removal: Advance | None = None


def plan_absent(name: str, record: Record, fleet: Mapping[str, Recipient]) -> Plan:
    """Without the Bundle, only earlier orders stand. Absence itself orders nothing."""
    plan = Plan(record)
    _carry_removals(plan, name, fleet)
    for member, recipient in fleet.items():
        if (receipt := (recipient.receipts or {}).get(name)) and member not in plan.standings:
            orphan = State.ORPHANED, "the member keeps it, but the hub has no such Bundle"
            plan.standings[member] = Standing(*(verdict(receipt) if receipt.withdrawn else orphan))
    return plan


@dataclass(frozen=True, kw_only=True)
class Planner:
    bundle: Bundle
    target: Revision
    number: int
    revisions: Callable[[str], Revision | None]
    fleet: Mapping[str, Recipient]
    now: datetime

    def plan(self, record: Record) -> Plan:
        spec, name = self.bundle.spec, self.bundle.metadata.name
        deleting = self.bundle.metadata.deletion_timestamp is not None
        chosen = {
            member: stage_of(spec.stages, recipient.labels)
            for member, recipient in sorted(self.fleet.items())
            if not deleting and spec.selects(member, recipient.labels)
        }
        # After a loss of the record, members' own word says what they have.
        reported = {
            m: r.revision for m in self.fleet if (r := self._receipt(m)) and not r.withdrawn
        }
        removals = {m: removal for m, removal in record.removals.items() if m not in chosen}
        assigned = {m: id for m, id in (reported | record.assigned).items() if m not in removals}
        revisions = (*(id for id in record.revisions if id != self.target.id), self.target.id)
        plan = Plan(
            replace(
                record,
                assigned=assigned,
                removals=removals,
                revisions=revisions[-_REMEMBERED_REVISIONS:],
            )
        )
        self._roll_out(plan, chosen)
        self._remove(
            plan, [m for m in sorted(assigned) if m in self.fleet and m not in chosen], record
        )
        _carry_removals(plan, name, self.fleet)
        for member in self.fleet:
            self._order_and_stand(plan, member, chosen.get(member))
        return plan

    def _roll_out(self, plan: Plan, chosen: Mapping[str, str]) -> None:
        spec, record, target = self.bundle.spec, plan.record, self.target.id
        position = self._position(record.rollout, f"{self.number}-{target}")
        if spec.paused or not chosen:
            return
        finished = record.stable == target and set(record.assigned.values()) <= {target}
        if finished or not spec.stages:
            record.assigned.update(dict.fromkeys(chosen, target))
            plan.record = replace(record, stable=target, rollout=position)
            return

        def step(member: str) -> Step:
            if record.assigned.get(member) != target:
                return Step.UNSTARTED if self.fleet[member].reachable else Step.AWAY
            if self.fleet[member].receipts is None:
                return Step.UNHEARD
            state, _ = self._state(member, self._order(member, record))
            return {State.READY: Step.DONE, State.FAILED: Step.FAILED}.get(state, Step.UNDER_WAY)

        plan.rollout = advance(spec.stages, position, _by_stage(chosen), step, now=self.now)
        # A newcomer whose stage is not open yet starts on what is known to work.
        for member in chosen if record.stable else ():
            record.assigned.setdefault(member, record.stable)
        record.assigned.update(dict.fromkeys(plan.rollout.admitted, target))
        stable = record.stable if plan.rollout.stage else target
        plan.record = replace(record, stable=stable, rollout=plan.rollout.position)

    def _remove(self, plan: Plan, leaving: list[str], remembered: Record) -> None:
        meta, spec, record = self.bundle.metadata, self.bundle.spec, plan.record
        everything = bool(meta.deletion_timestamp) and names.PRUNE_ANNOTATION in meta.annotations
        delete = everything or spec.prune
        position = Position()
        if delete and spec.paused:
            return
        if delete and spec.stages and (leaving or record.removal.token):
            position = self._position(record.removal, f"removal-{meta.generation}")
            staged = {m: stage_of(spec.stages, self.fleet[m].labels) for m in leaving}
            # Those that have gone count too, or a stage would be over before it had soaked.
            staged |= {
                m: stage_of(spec.stages, self.fleet[m].labels)
                for m in (*record.removals, *position.members)
                if m in self.fleet
            }

            def step(member: str) -> Step:
                """One that is away holds nothing up: its order is remembered."""
                receipt, recipient = self._receipt(member), self.fleet[member]
                if member in leaving:
                    return Step.UNSTARTED
                if not (member in record.removals and recipient.reachable and receipt):
                    return Step.DONE
                failed = receipt.withdrawn and verdict(receipt)[0] is State.FAILED
                return Step.FAILED if failed else Step.UNDER_WAY

            plan.removal = advance(spec.stages, position, _by_stage(staged), step, now=self.now)
            position = replace(plan.removal.position, members=tuple(sorted(staged)))
            if not (plan.removal.stage and leaving):
                position = Position()
            leaving = plan.removal.admitted
        if everything:  # The order also covers what was released, and outranks an earlier one.
            leaving += [m for m in self.fleet if self._receipt(m) and m not in record.assigned]
        for member in leaving:
            record.assigned.pop(member, None)
            vouched = everything or member in remembered.assigned  # No record, no deletion.
            record.removals[member] = Removal(
                delete=delete and vouched, everything=everything, protected=spec.prune_protected
            )
        plan.record = replace(record, removal=position)

    def _position(self, position: Position, token: str) -> Position:
        """Starts afresh for a new change, and takes in the approvals that were given for it."""
        position = position if position.token == token else Position(token=token)
        given = {
            key.removeprefix(names.APPROVAL_PREFIX)
            for key, value in self.bundle.metadata.annotations.items()
            if key.startswith(names.APPROVAL_PREFIX) and value == token
        }
        return replace(position, approved=tuple(sorted({*position.approved, *given})))

    def _order(self, member: str, record: Record) -> Order | None:
        spec, id = self.bundle.spec, record.assigned.get(member, "")
        revision = self.target if id == self.target.id else self.revisions(id)
        if revision is None:
            return None
        return Order(
            bundle=self.bundle.metadata.name,
            revision=revision,
            variant=revision.variant(member, self.fleet[member].labels),
            adopt=spec.adopt,
            paused=spec.paused,
            prune_revisions=tuple(sorted(record.revisions)) if spec.prune else (),
            prune_protected=spec.prune_protected,
        )

    def _order_and_stand(self, plan: Plan, member: str, stage: str | None) -> None:
        if member in plan.standings:  # It has been ordered to remove the bundle.
            return
        order, receipt = self._order(member, plan.record), self._receipt(member)
        if order and order.revision and not order.revision.problem(order.variant):
            plan.orders[member] = order
        updated = plan.record.assigned.get(member) == self.target.id
        if stage is not None and updated:
            state, message = self._state(member, order)
        elif stage is not None or member in plan.record.assigned:
            held = plan.removal if stage is None else plan.rollout
            state, message = State.WAITING, held.message if held else "the bundle is paused"
        elif receipt:
            state, message = verdict(receipt)
        else:
            return
        shown = (stage or "") if self.bundle.spec.stages else ""
        plan.standings[member] = Standing(state, message, shown, stage is not None, updated)

    def _state(self, member: str, order: Order | None) -> tuple[State, str]:
        assert order and order.revision
        if problem := order.revision.problem(order.variant):
            return State.FAILED, problem
        receipt = self._receipt(member)
        if receipt and receipt.id == order.id:
            return verdict(receipt)
        if self.fleet[member].reachable:
            return State.PROGRESSING, "on its way"
        return State.WAITING, "the member is out of contact, or has not joined"

    def _receipt(self, member: str) -> Receipt | None:
        return (self.fleet[member].receipts or {}).get(self.bundle.metadata.name)


def _carry_removals(plan: Plan, name: str, fleet: Mapping[str, Recipient]) -> None:
    """Drops the orders that have been carried out, and gives the rest."""
    record, pending = plan.record, {}
    for member, removal in record.removals.items():
        recipient = fleet.get(member)
        receipt = (recipient.receipts or {}).get(name) if recipient else None
        order = Order(
            bundle=name,
            prune_revisions=tuple(sorted(record.revisions)) if removal.delete else (),
            prune_everything=removal.everything,
            prune_protected=removal.protected,
        )
        state, message = State.REMOVING, "the order waits for the member"
        if receipt and receipt.id == order.id:
            state, message = verdict(receipt)
        heard = recipient and recipient.reachable and not recipient.expecting
        if heard and (receipt is None or state is State.RELEASED):
            continue
        pending[member] = removal
        if recipient:
            plan.orders[member], plan.standings[member] = order, Standing(state, message)
    plan.record = replace(record, removals=pending)


def _by_stage(stages: Mapping[str, str]) -> dict[str, list[str]]:
    members = defaultdict(list)
    for member, stage in stages.items():
        members[stage].append(member)
    return members
