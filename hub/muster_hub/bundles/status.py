"""A bundle's status: counts and a capped sample, however large the fleet. No I/O."""

from collections.abc import Mapping
from datetime import datetime

from muster_hub.bundles.api import Approval, Bundle, BundleStatus, Counts, MemberFailure
from muster_hub.bundles.rollout.orders import State
from muster_hub.bundles.rollout.plan import Plan, Recipient
from muster_hub.wording import sentence
from muster_kube.conditions import Verdict, set_conditions
from muster_proto.delivery_pb2 import Result

_SAMPLE = 10
_MESSAGE_LENGTH = 400


def status_of(
    bundle: Bundle, plan: Plan, fleet: Mapping[str, Recipient], *, number: int, now: datetime
) -> BundleStatus:
    standings = dict(sorted(plan.standings.items()))
    selected = [each for each in standings.values() if each.selected]
    failures = [
        MemberFailure(member=member, message=each.message[:_MESSAGE_LENGTH])
        for member, each in standings.items()
        if each.state is State.FAILED
    ]
    counts = Counts(
        selected=len(selected),
        updated=sum(each.updated for each in selected),
        ready=sum(each.state is State.READY for each in selected),
        failed=len(failures),
        removing=sum(not s.selected and s.state is not State.RELEASED for s in standings.values()),
    )
    failed = Verdict(False, "NoFailures", "No member reports a failure.")
    if failures:
        first = failures[0]
        failed = Verdict(
            True, "MembersFailed", f"{len(failures)} failed. {first.member}: {first.message}"
        )
    verdicts = {"Ready": _ready(bundle, plan, counts, failed), "Failed": failed}
    receipts = (fleet[member].receipt(bundle.metadata.name) for member in standings)
    return BundleStatus(
        conditions=set_conditions(
            bundle.status.conditions, verdicts, generation=bundle.metadata.generation, now=now
        ),
        revision=number,
        stage=plan.rollout.stage if plan.rollout else "",
        members=counts,
        left_behind=sum(
            result.state == Result.LEFT_BEHIND
            for receipt in filter(None, receipts)
            for result in receipt.results
        ),
        awaiting_approval=tuple(
            Approval(stage=each.stage, token=each.position.token)
            for each in (plan.rollout, plan.removal)
            if each and each.reason == "AwaitingApproval"
        ),
        failures=tuple(failures[:_SAMPLE]),
    )


def _ready(bundle: Bundle, plan: Plan, counts: Counts, failed: Verdict) -> Verdict:
    if failed.holds:
        return Verdict(False, "Failed", failed.message)
    # A pause holds a deletion up only if there is something to prune.
    if bundle.spec.paused and (plan.removal or not bundle.metadata.deletion_timestamp):
        return Verdict(
            False, "Paused", f"Resume it with: muster bundle resume {bundle.metadata.name}"
        )
    for held in (plan.rollout, plan.removal):
        if held and held.reason:
            return Verdict(False, held.reason, sentence(held.message))
    if bundle.metadata.deletion_timestamp:
        return Verdict(False, "Deleting", f"{counts.removing} members have yet to remove it.")
    if not counts.selected:
        return Verdict(
            False, "NoMembers", "It selects no member. Check the selector and the names."
        )
    if counts.ready < counts.selected:
        member, waited = next(
            (member, each)
            for member, each in sorted(plan.standings.items())
            if each.selected and each.state is not State.READY
        )
        ready = f"{counts.ready} of {counts.selected} members are ready"
        return Verdict(
            False, "RollingOut", f"{ready}. {member}: {waited.message[:_MESSAGE_LENGTH]}"
        )
    return Verdict(
        True, "Ready", f"All {counts.selected} members have this revision, and are ready."
    )
