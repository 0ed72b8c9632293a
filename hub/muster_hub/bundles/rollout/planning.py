"""Decides what each member is to have of one bundle. No I/O.

Only labels and the spec say where a bundle belongs. Whether a member can be reached says when.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from muster_hub.bundles.api import Bundle
from muster_hub.bundles.record import Position, Record
from muster_hub.bundles.rendering import Revision
from muster_hub.bundles.rollout.orders import Order, State, verdict
from muster_hub.bundles.rollout.plan import Plan, Recipient, Standing
from muster_hub.bundles.rollout.removing import carry_removals, order_removals
from muster_hub.bundles.rollout.stages import Step, advance, stage_of
from muster_proto.delivery_pb2 import Receipt

_REMEMBERED_REVISIONS = 100


def plan_absent(name: str, record: Record, fleet: Mapping[str, Recipient]) -> Plan:
    """Without the Bundle, only earlier orders stand. Absence itself orders nothing."""
    plan = Plan(record)
    carry_removals(plan, name, fleet)
    for member, recipient in fleet.items():
        if (receipt := recipient.receipt(name)) and member not in plan.standings:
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

    def plan(self, record: Record, *, deciding: bool = True) -> Plan:
        """Unless `deciding`, no member is given or ordered anything that the record lacks."""
        if not deciding and record.revisions[-1:] != (self.target.id,):
            return Plan(record)  # One of the two is behind, and would take members back.
        meta, spec = self.bundle.metadata, self.bundle.spec
        chosen = {
            member: stage_of(spec.stages, recipient.labels)
            for member, recipient in sorted(self.fleet.items())
            if not meta.deletion_timestamp and spec.selects(member, recipient.labels)
        }
        plan = Plan(self._brought_up_to_date(record, chosen))
        if deciding and chosen and not spec.paused:
            self._roll_out(plan, chosen)
        if deciding:
            order_removals(plan, self.bundle, self.fleet, chosen=chosen, now=self.now)
        carry_removals(plan, meta.name, self.fleet)
        for member in self.fleet:
            if member not in plan.standings:
                self._order_and_stand(plan, member, chosen.get(member))
        return plan

    def _brought_up_to_date(self, record: Record, chosen: Mapping[str, str]) -> Record:
        """A copy, whose tables the rest of planning changes in place."""
        if self.bundle.metadata.deletion_timestamp:
            # The record may outlive the Bundle, and a new one of that name has passed no stage.
            record = replace(record, stable="", rollout=Position())
        # After a loss of the record, members' own word says what they have.
        reported = {m: r.revision for m in chosen if (r := self._receipt(m)) and not r.withdrawn}
        revisions = (*(id for id in record.revisions if id != self.target.id), self.target.id)
        spared = {m for m, removal in record.removals.items() if not removal.delete}
        spared.update(m for m in record.unpruned if m not in self.fleet or not self._has(m, record))
        return replace(
            record,
            unpruned=tuple(sorted(spared & {*chosen, *record.assigned})),
            assigned=reported | record.assigned,
            removals={m: removal for m, removal in record.removals.items() if m not in chosen},
            revisions=revisions[-_REMEMBERED_REVISIONS:],
        )

    def _roll_out(self, plan: Plan, chosen: Mapping[str, str]) -> None:
        stages, record, target = self.bundle.spec.stages, plan.record, self.target.id
        token = f"{self.number}-{target}"
        position = record.rollout if record.rollout.token == token else Position(token=token)
        if stages:
            self._welcome(record, chosen)
        else:
            record.assigned.update(dict.fromkeys(chosen, target))
        is_everywhere = all(record.assigned.get(member) == target for member in chosen)
        if is_everywhere and (record.stable == target or not stages):
            plan.record = replace(record, stable=target, rollout=position)
            return

        labels = {member: self.fleet[member].labels for member in chosen}
        rollout = plan.rollout = advance(
            self.bundle, position, labels, lambda member: self._step(member, record), now=self.now
        )
        record.assigned.update(dict.fromkeys(rollout.admitted, target))
        stable = record.stable if rollout.stage else target
        plan.record = replace(record, stable=stable, rollout=rollout.position)

    def _welcome(self, record: Record, chosen: Mapping[str, str]) -> None:
        """Newcomers start on what is known to work, except the first of a stage with approval."""
        guarded = {stage.name for stage in self.bundle.spec.stages if stage.approval}
        guarded -= {stage for member, stage in chosen.items() if member in record.assigned}
        for member, stage in chosen.items():
            if record.stable and stage not in guarded:
                record.assigned.setdefault(member, record.stable)

    def _step(self, member: str, record: Record) -> Step:
        recipient = self.fleet[member]
        if record.assigned.get(member) != self.target.id:
            return Step.UNSTARTED if recipient.reachable else Step.AWAY
        if recipient.receipts is None:
            return Step.UNHEARD
        state, _ = self._state(member, self._order(member, record))
        # An old failure in a later stage must not keep earlier ones from going back to safety.
        if state is State.FAILED and record.stable != self.target.id:
            return Step.FAILED
        return Step.DONE if state is State.READY else Step.UNDER_WAY

    def _order(self, member: str, record: Record) -> Order | None:
        spec, id = self.bundle.spec, record.assigned.get(member, "")
        revision = self.target if id == self.target.id else self.revisions(id)
        if revision is None:
            return None
        prune = spec.prune and member not in record.unpruned
        return Order(
            bundle=self.bundle.metadata.name,
            revision=revision,
            variant=revision.variant(member, self.fleet[member].labels),
            adopt=spec.adopt,
            paused=spec.paused,
            prune_revisions=tuple(sorted(record.revisions)) if prune else (),
            prune_protected=spec.prune_protected,
        )

    def _has(self, member: str, record: Record) -> bool:
        order, receipt = self._order(member, record), self._receipt(member)
        return order is not None and receipt is not None and receipt.id == order.id

    def _order_and_stand(self, plan: Plan, member: str, stage: str | None) -> None:
        """`stage` is `None` for a member that is not chosen."""
        spec, receipt = self.bundle.spec, self._receipt(member)
        order = self._order(member, plan.record)
        if order and order.revision and not order.revision.problem(order.variant):
            plan.orders[member] = order
        elif (
            receipt and not receipt.withdrawn
        ):  # It cannot be sent manifests, but must hear of a pause.
            name = self.bundle.metadata.name
            plan.orders[member] = Order(bundle=name, as_before=True, paused=spec.paused)
        updated = plan.record.assigned.get(member) == self.target.id
        if stage is not None and updated:
            state, message = self._state(member, order)
        elif stage is not None or member in plan.record.assigned:
            held = plan.removal if stage is None else plan.rollout
            why = "the bundle is paused" if spec.paused else held and held.message
            state, message = State.WAITING, why or "its turn has not come"
        elif receipt:
            state, message = verdict(receipt)
        else:
            return
        shown = (stage or "") if spec.stages else ""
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
        return self.fleet[member].receipt(self.bundle.metadata.name)
