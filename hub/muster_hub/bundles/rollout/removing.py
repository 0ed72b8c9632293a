"""Takes a bundle off the members that are no longer to have it. No I/O.

Releasing is immediate. Deleting goes through the stages, and needs the record's word that the
member was given the bundle, or else the order on a Bundle that is being deleted.
"""

import hashlib
from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec.structs import replace

from muster_hub import names
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.record import Position, Record, Removal
from muster_hub.bundles.rollout.orders import Order, State, verdict
from muster_hub.bundles.rollout.plan import Plan, Recipient, Standing
from muster_hub.bundles.rollout.stages import Advance, Step, advance


def order_removals(
    plan: Plan,
    bundle: Bundle,
    fleet: Mapping[str, Recipient],
    *,
    chosen: Collection[str],
    now: datetime,
) -> None:
    meta, spec, record = bundle.metadata, bundle.spec, plan.record
    asked = meta.annotations.get(names.PRUNE_ANNOTATION) if meta.deletion_timestamp else None
    everything, protected = asked in ("true", "protected"), asked == "protected"
    removal = Removal(
        delete=everything or spec.prune,
        everything=everything,
        protected=protected or spec.prune_protected,
    )
    order, leaving = _order(meta.name, record, removal), []
    for member in sorted(fleet.keys() - chosen):
        receipt, earlier = fleet[member].receipt(meta.name), record.removals.get(member)
        if member in record.assigned:
            leaving.append(member)
        elif everything:  # It also covers what was released, and outranks an earlier order.
            recipient = fleet[member]
            # Without stages, a hub may have sent the bundle and ended before storing the record.
            is_due = not spec.stages and spec.selects(member, recipient.labels)
            in_doubt = is_due and not recipient.is_current
            may_hold = receipt.id != order.id if receipt else in_doubt or recipient.receipts is None
            if earlier != removal and (earlier or may_hold):
                leaving.append(member)
        elif receipt and not (receipt.withdrawn or earlier):
            record.removals[member] = Removal()

    position = Position()
    if removal.delete and leaving and spec.paused:
        plan.removal, leaving = Advance(record.removal, reason="Paused", message="it is paused"), []
        position = record.removal
    elif removal.delete and leaving and spec.stages:
        plan.removal = _advance(bundle, record, fleet, set(leaving), now=now)
        position, leaving = plan.removal.position, plan.removal.admitted
    for member in leaving:
        record.assigned.pop(member, None)
        spared = member in record.unpruned and not everything
        record.removals[member] = Removal() if spared else removal
    plan.record = replace(record, removal=position)


def carry_removals(plan: Plan, name: str, fleet: Mapping[str, Recipient]) -> None:
    """Drops the orders that have been carried out, and gives the rest."""
    pending = {}
    for member, removal in plan.record.removals.items():
        if recipient := fleet.get(member):
            order = _order(name, plan.record, removal)
            standing = _standing(order, recipient)
            if standing:
                plan.standings[member] = standing
            elif not recipient.lagging:
                continue
            plan.orders[member] = order
        pending[member] = removal
    plan.record = replace(plan.record, removals=pending)


def _advance(
    bundle: Bundle,
    record: Record,
    fleet: Mapping[str, Recipient],
    leaving: set[str],
    *,
    now: datetime,
) -> Advance:
    position = record.removal
    if not leaving.issubset(position.members):
        # An approval is for the members that were leaving when it was asked for, and no others.
        members = tuple(sorted({*position.members, *leaving}))
        digest = hashlib.sha256(repr((now, members)).encode()).hexdigest()[:10]
        position = Position(token=f"removal-{digest}", members=members)

    def step(member: str) -> Step:
        """One that is away holds nothing up: its order is remembered."""
        recipient, removal = fleet[member], record.removals.get(member)
        if member in leaving:
            return Step.UNSTARTED
        if removal and recipient.awaited:
            return Step.UNHEARD
        if not (removal and recipient.reachable):
            return Step.DONE
        standing = _standing(_order(bundle.metadata.name, record, removal), recipient)
        if standing is None:
            return Step.DONE
        return Step.FAILED if standing.state is State.FAILED else Step.UNDER_WAY

    # Those that have gone count too, or a stage would be over before it had soaked.
    labels = {member: fleet[member].labels for member in position.members if member in fleet}
    return advance(bundle, position, labels, step, now=now)


def _order(bundle: str, record: Record, removal: Removal) -> Order:
    return Order(
        bundle=bundle,
        prune_revisions=tuple(sorted(record.revisions)) if removal.delete else (),
        prune_everything=removal.everything,
        prune_protected=removal.protected,
    )


def _standing(order: Order, recipient: Recipient) -> Standing | None:
    """`None` once the member has carried the order out."""
    receipt = recipient.receipt(order.bundle)
    state, message = State.REMOVING, "the order waits for the member"
    if receipt and receipt.id == order.id:
        state, message = verdict(receipt)
    is_done = recipient.is_current and (receipt is None or state is State.RELEASED)
    return None if is_done else Standing(state, message)
