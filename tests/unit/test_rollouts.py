"""Which member is sent which revision, and when."""

import hashlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_hub.bundles.record import Record, Removal
from muster_hub.bundles.rollout.orders import State
from muster_hub.bundles.rollout.planning import plan_absent
from muster_proto.delivery_pb2 import Result
from tests.harness.rollouts import NAME, Simulation, stage

CANARY, PROD = {"canary-1"}, {"prod-1", "prod-2", "prod-3"}
ALL = CANARY | PROD


def on_v1(canary=None, prod=None, **spec):
    stages = stage("canary", **canary or {}), stage("prod", **prod or {})
    fleet = Simulation(sorted(ALL), *stages, **spec).push("v1").finish()
    assert fleet.reason == "Ready"
    return fleet


def test_without_stages_everyone_is_sent_a_change_at_once_even_if_away():
    fleet = Simulation(ALL)
    fleet.clusters["prod-1"].reachable = False
    assert fleet.push("v1").answer().sent("v1") == ALL
    assert (fleet.status.members.selected, fleet.status.members.ready) == (4, 3)
    assert fleet.reason == "RollingOut"


def test_members_are_chosen_by_label_or_by_name():
    selector = {"matchExpressions": [{"key": "ring", "operator": "NotIn", "values": ["prod"]}]}
    fleet = Simulation(ALL, memberSelector=selector, members=["prod-2"]).push("v1")
    assert fleet.sent("v1") == {"canary-1", "prod-2"}
    assert Simulation(ALL, members=[]).push("v1").reason == "NoMembers"


@pytest.mark.parametrize(("limit", "at_once"), [(1, 1), (2, 2), ("1%", 1), ("67%", 2), (9, 3)])
def test_max_unavailable_bounds_how_many_are_mid_change(limit, at_once):
    fleet = on_v1(prod={"maxUnavailable": limit}).push("v2").answer()
    assert len(fleet.sent("v2") & PROD) == at_once
    assert len(fleet.answer(state=Result.PROGRESSING).sent("v2") & PROD) == at_once
    assert len(fleet.answer("prod-1").sent("v2") & PROD) == min(3, at_once + 1)


def test_members_of_no_stage_come_last():
    fleet = Simulation(["canary-1", "other-1"], stage("canary")).push("v1")
    assert fleet.sent("v1") == CANARY
    assert fleet.answer().status.stage == "rest"


def test_a_soak_starts_when_the_stage_is_ready_and_again_after_a_lapse():
    fleet = on_v1(canary={"soak": "1m30s"}).push("v2").wait(500).answer().wait(89)
    assert (fleet.reason, fleet.sent("v1")) == ("Soaking", PROD)
    fleet.answer("canary-1", state=Result.PROGRESSING).answer().wait(89)
    assert fleet.sent("v1") == PROD
    assert fleet.wait(1).sent("v2") == ALL


def test_a_soak_carries_on_over_a_restart_but_ends_only_on_the_members_word():
    fleet = on_v1(canary={"soak": "60s"}).push("v2").answer().wait(30).restart_hub()
    assert fleet.hear(*PROD).wait(30).sent("v2") == CANARY
    assert fleet.hear().sent("v2") == ALL


def test_an_approval_is_for_one_change_even_if_its_content_comes_back():
    fleet = on_v1(prod={"approval": True}).push("v2").answer()
    assert (fleet.reason, fleet.sent("v2")) == ("AwaitingApproval", CANARY)
    assert fleet.approve().answer().sent("v2") == ALL
    assert fleet.push("v3").answer().sent("v3") == CANARY
    fleet.finish()
    assert fleet.push("v2").answer().sent("v2") == CANARY


def test_a_stage_that_was_empty_still_needs_its_approval():
    stages = stage("canary", approval=True), stage("prod", soak="1h")
    fleet = Simulation(PROD, *stages).push("v1").answer().join("canary-1")
    assert (fleet.reason, fleet.sent("v1")) == ("AwaitingApproval", PROD)


def test_widening_the_selector_does_not_skip_an_approval():
    fleet = on_v1(prod={"approval": True}, members=["canary-1"]).edit(members=None)
    assert (fleet.reason, fleet.sent("v1")) == ("AwaitingApproval", CANARY)
    assert fleet.approve().sent("v1") == ALL


def test_members_moved_into_a_passed_stage_keep_to_its_limit():
    fleet = on_v1({"maxUnavailable": 1}, {"approval": True}).push("v2").answer()
    for member in ("prod-1", "prod-2"):
        fleet.clusters[member].labels = {"ring": "canary"}
    assert fleet.settle().sent("v2") == {"canary-1", "prod-1"}


def test_a_newcomer_gets_the_last_revision_that_passed_its_stage():
    fleet = on_v1(prod={"approval": True})
    assert "prod-4" in fleet.join("prod-4").sent("v1")
    fleet.answer().push("v2").answer().join("prod-5").join("canary-2")
    assert "prod-5" in fleet.sent("v1")
    assert "canary-2" in fleet.sent("v2")


def test_a_member_that_is_away_holds_its_stage_but_takes_no_place_in_it():
    fleet = on_v1(prod={"maxUnavailable": 1})
    fleet.clusters["prod-1"].reachable = False
    assert fleet.push("v2").finish().sent("v1") == {"prod-1"}
    assert (fleet.reason, fleet.status.members.selected) == ("RollingOut", 4)
    fleet.clusters["prod-1"].reachable = True
    assert fleet.finish().reason == "Ready"


def test_a_failure_halts_the_rollout_until_it_mends():
    fleet = on_v1().push("v2").answer("canary-1", state=Result.FAILED).wait(3600)
    assert (fleet.reason, fleet.sent("v1")) == ("Failed", PROD)
    assert fleet.answer().sent("v2") == ALL


@pytest.mark.parametrize(
    "upset",
    [
        lambda fleet: fleet.restart_hub().hear(*PROD),
        lambda fleet: fleet.edit(paused=True).answer("canary-1", state=Result.PAUSED),
    ],
    ids=["restart", "pause"],
)
def test_a_halt_outlasts_a_moment_without_news_of_the_failure(upset):
    fleet = on_v1(prod={"maxUnavailable": 1}).push("v2").answer()
    fleet.answer("canary-1", state=Result.FAILED).answer("prod-1")
    upset(fleet).edit(paused=False).answer("prod-1")
    assert (fleet.reason, fleet.sent("v2")) == ("Halted", {"canary-1", "prod-1"})


def test_a_member_that_cannot_be_rendered_fails_alone_and_is_sent_nothing():
    fleet = Simulation(ALL)
    fleet.clusters["prod-1"].labels = {}
    fleet.push("${member.labels.ring}")
    assert fleet.plan.orders.keys() == ALL - {"prod-1"}
    [failure] = fleet.status.failures
    assert failure.member == "prod-1" and "has no label ring" in failure.message


def test_going_back_in_mid_rollout_needs_nothing_of_stages_that_never_changed():
    fleet = on_v1(prod={"approval": True, "soak": "10m"}).push("v2")
    fleet.answer("canary-1", "prod-1", state=Result.FAILED)
    assert fleet.push("v1").sent("v1") == ALL
    assert fleet.answer().reason == "Ready"


def test_a_pause_stops_the_rollout_and_tells_every_member():
    fleet = on_v1().push("v2").edit(paused=True).finish()
    assert (fleet.reason, fleet.sent("v2")) == ("Paused", CANARY)
    assert {member for member, order in fleet.plan.orders.items() if order.paused} == ALL
    assert fleet.edit(paused=False).finish().sent("v2") == ALL


def test_after_a_loss_of_the_record_later_stages_keep_their_revision():
    fleet = on_v1(prod={"approval": True}).push("v2").answer()
    fleet.record = Record()
    assert fleet.restart_hub().hear().sent("v1") == PROD
    assert fleet.reason == "AwaitingApproval"


def test_by_default_a_deselected_member_is_released_at_once():
    fleet = on_v1(prod={"approval": True}).edit(members=["canary-1"]).answer()
    assert (fleet.told_to_delete, fleet.status.left_behind) == (set(), 3)


def test_pruning_goes_stage_by_stage():
    fleet = on_v1({"soak": "60s"}, {"approval": True, "maxUnavailable": 2}, prune=True).delete()
    assert fleet.answer().wait(59).approve().told_to_delete == CANARY
    assert fleet.wait(1).told_to_delete == CANARY
    assert fleet.approve().told_to_delete == ALL - {"prod-3"}
    assert fleet.answer().answer().told_to_delete == ALL
    assert (fleet.record.assigned, fleet.record.removals) == ({}, {})


def test_a_failure_to_delete_halts_pruning():
    fleet = on_v1(prune=True).delete().answer("canary-1", state=Result.FAILED)
    assert (fleet.reason, fleet.told_to_delete) == ("Failed", CANARY)


def test_a_restart_does_not_let_pruning_run_through_the_stages():
    assert on_v1(prune=True).delete().restart_hub().told_to_delete == CANARY


def test_the_approval_of_a_removal_does_not_cover_the_next_mistyped_label():
    selector = {"matchExpressions": [{"key": "off", "operator": "DoesNotExist"}]}
    fleet = on_v1(prod={"approval": True}, prune=True, memberSelector=selector)
    fleet.clusters["prod-1"].labels["off"] = ""
    assert fleet.settle().approve().answer().told_to_delete == {"prod-1"}
    fleet.clusters["prod-2"].labels["off"] = ""
    assert (fleet.settle().reason, fleet.told_to_delete) == ("AwaitingApproval", {"prod-1"})


def test_pruning_what_was_released_earlier_goes_by_stages_too():
    fleet = on_v1(prod={"approval": True}).edit(members=["canary-1"]).answer()
    assert fleet.delete(prune="true").answer().told_to_delete == CANARY
    assert fleet.approve().told_to_delete == ALL


def test_only_true_is_an_order_to_prune():
    assert on_v1().delete(prune="false").finish().told_to_delete == set()


def test_a_pause_holds_up_pruning_but_not_a_plain_deletion():
    pruned = on_v1(prune=True).edit(paused=True).delete()
    assert (pruned.reason, pruned.told_to_delete) == ("Paused", set())
    assert on_v1().edit(paused=True).delete().reason == "Deleting"


def test_a_lost_record_deletes_nothing_however_often_it_is_planned():
    fleet = on_v1(prune=True)
    fleet.record = Record()
    assert fleet.edit(members=[]).finish().told_to_delete == set()
    assert fleet.status.left_behind == 4


def test_the_order_for_a_member_that_is_away_outlives_the_bundle_but_no_progress_does():
    fleet = on_v1(prod={"approval": True}, prune=True)
    fleet.clusters["canary-1"].reachable = False
    fleet.delete().finish()
    recipients = {name: cluster.recipient for name, cluster in fleet.clusters.items()}
    assert plan_absent(NAME, fleet.record, recipients).orders["canary-1"].prune_revisions
    fleet.deleted_at, fleet.annotations = None, {}
    assert fleet.settle().sent("v1") & PROD == set()


def test_a_bundle_that_is_merely_absent_orders_nothing():
    fleet = on_v1(prune=True)
    plan = plan_absent(NAME, fleet.record, {m: c.recipient for m, c in fleet.clusters.items()})
    assert plan.orders == {}
    assert {each.state for each in plan.standings.values()} == {State.ORPHANED}


def test_status_and_record_stay_small_when_a_thousand_members_fail():
    members = [f"prod-{hashlib.sha256(str(n).encode()).hexdigest()[:44]}" for n in range(1000)]
    fleet = Simulation(members, stage("prod")).push("v1")
    for state in (Result.PROGRESSING, Result.FAILED):
        fleet.answer(state=state, message="x" * 10_000)
        assert len(msgspec.json.encode(fleet.status)) < 8_000
    assert (fleet.status.members.failed, len(fleet.status.failures)) == (1000, 10)
    assert len(msgspec.json.encode(fleet.record.config_map(NAME))) < 64_000


MEMBER = st.sampled_from(sorted(ALL))
EVENT = st.one_of(
    st.tuples(st.sampled_from(["ready", "ready", "fail", "toggle", "hear"]), MEMBER),
    st.tuples(st.sampled_from(["push", "approve", "wait", "restart", "pause"]), st.none()),
)


# Chance alone would seldom get as far as the second stage.
SMOOTH = [("ready", "canary-1"), ("wait", None), ("wait", None), ("approve", None)]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.integers(0, len(SMOOTH)), st.lists(EVENT, min_size=10, max_size=40))
def test_whatever_happens_no_gate_is_skipped_and_the_rollout_can_finish(lead, events):
    fleet = on_v1({"soak": "60s"}, {"approval": True, "maxUnavailable": 1}, prune=True)
    version, approved, ready_at, done = "v2", False, None, set()
    fleet.push(version)
    for event, member in SMOOTH[:lead] + events:
        before, cluster = fleet.sent(version), fleet.clusters.get(member)
        match event:
            case "push":
                version, approved, ready_at, done, before = version + "+", False, None, set(), set()
                fleet.push(version)
            case "ready":
                if member in before and cluster.recipient.reachable:
                    done.add(member)
                    ready_at = ready_at or fleet.now
                fleet.answer(member)
            case "fail":
                if cluster.recipient.reachable:
                    done.discard(member)
                fleet.answer(member, state=Result.FAILED)
            case "toggle":
                cluster.reachable = not cluster.reachable
                fleet.settle()
            case "hear":
                fleet.hear(member)
            case "approve":
                approved |= bool(fleet.status.awaiting_approval)
                fleet.approve()
            case "wait":
                fleet.wait(45)
            case "restart":
                fleet.restart_hub()
            case "pause":
                fleet.edit(paused=not fleet.spec.get("paused"))
        admitted = fleet.sent(version) - before
        assert not (admitted and fleet.spec.get("paused"))
        if admitted & PROD:
            assert approved and (fleet.now - ready_at).total_seconds() >= 60
            assert len(admitted) == 1 and before <= done
        assert fleet.plan.orders.keys() == ALL and not fleet.told_to_delete
    for cluster in fleet.clusters.values():
        cluster.reachable = True
    assert fleet.hear().edit(paused=False).finish().sent(version) == ALL
    assert fleet.reason == "Ready"


def test_a_release_that_a_member_has_missed_never_becomes_a_deletion():
    fleet = Simulation(["a-1"]).push("old").finish()
    away = fleet.clusters["a-1"]
    away.reachable = False
    fleet.delete()
    fleet.deleted_at, fleet.spec["prune"] = None, True
    fleet.push("another bundle")
    away.reachable = True
    fleet.settle().answer()
    assert not away.carried_out[-1].prune.revisions
    assert fleet.answer().plan.orders["a-1"].prune_revisions, "later changes are pruned again"


def test_a_member_that_cannot_be_rendered_still_hears_of_a_pause():
    fleet = Simulation(["a-1"]).push("good").finish().push("${member.labels.missing}")
    for paused in (True, False):
        parcel = fleet.edit(paused=paused).plan.orders["a-1"].parcel()
        assert (parcel.as_before, parcel.paused, parcel.withdrawn) == (True, paused, False)


def test_the_order_to_prune_is_kept_for_a_member_not_heard_from_since_a_restart():
    fleet = Simulation(["a-1"]).push("v1").finish().edit(members=[]).finish().restart_hub()
    assert fleet.delete(prune="protected").record.removals == {
        "a-1": Removal(delete=True, everything=True, protected=True)
    }


def test_the_order_to_prune_is_kept_for_a_member_whose_parcel_no_record_or_receipt_shows():
    fleet = Simulation(["a-1", "b-1"], members=["a-1"]).push("v1")
    fleet.record = Record()
    for cluster in fleet.clusters.values():
        cluster.reachable = False
    assert fleet.delete(prune="true").told_to_delete == {"a-1"}


def test_deleting_needs_no_approval_for_a_member_that_its_stage_never_reached():
    fleet = Simulation(ALL, stage("canary"), stage("prod", approval=True)).push("v1").answer()
    fleet.clusters["prod-1"].reachable = False
    assert fleet.delete(prune="true").answer().told_to_delete == CANARY
    assert fleet.reason != "AwaitingApproval"


def test_a_follower_sends_only_what_the_record_says_of_the_current_revision():
    fleet = on_v1(prod={"approval": True}, prune=True)
    before = fleet.record
    fleet.push("v2").answer()
    assert fleet.planner.plan(before, deciding=False).orders == {}
    assert fleet.planner.plan(fleet.record, deciding=False).orders == fleet.plan.orders
    waiting = fleet.record
    assert fleet.approve().sent("v2") == ALL
    orders = fleet.planner.plan(waiting, deciding=False).orders
    assert {name for name, order in orders.items() if order.revision is fleet.target} == CANARY
