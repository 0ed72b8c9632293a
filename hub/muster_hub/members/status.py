"""Works out a member's whole status from what the hub knows. No I/O.

All conditions are decided together, and ReadyToJoin and Joined only from the others, so that no
status can show the gate open with one of its parts missing.
"""

import dataclasses
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from muster_hub.api import (
    ConditionType,
    ConfigStatus,
    Figures,
    KindState,
    KindStatus,
    MemberCluster,
    MemberStatus,
)
from muster_hub.config.config_maps import Choice
from muster_hub.identity.record import Holder
from muster_hub.members.resources import resources_of
from muster_kube.conditions import Verdict, find, is_true, set_conditions
from muster_proto.kinds import KINDS, SERVICE_EXPORTS
from muster_proto.limits import MAX_CIDRS
from muster_proto.link_pb2 import MemberState, Usage


@dataclass(frozen=True, kw_only=True)
class Connected:
    agent_version: str
    state: MemberState
    usage: Usage
    kinds: tuple[KindStatus, ...]
    clock_skew: int
    settling: bool
    """The sync began moments ago, so it is no news that it has not finished."""


@dataclass(frozen=True, kw_only=True)
class Absent:
    reason: str
    message: str
    settling: bool
    """The agent or the hub may just be restarting."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    access: Verdict
    holder: Holder | None
    enrolment_problem: str
    choice: Choice
    contact: Connected | Absent
    counts: dict[str, int]


def status_of(member: MemberCluster, facts: Facts, now: datetime) -> MemberStatus:
    cluster_id = facts.holder.cluster_id if facts.holder else ""
    old = member.status
    # Nothing that an earlier cluster of this name reported carries over.
    known = old if old.cluster_id == cluster_id else MemberStatus()
    known = _reported(known, facts)
    config = facts.choice.config

    synced = _initial_sync(member.metadata.name, facts)
    ready = _ready(facts.access, synced)
    verdicts: dict[str, Verdict] = {
        ConditionType.ACCESS_GRANTED: facts.access,
        ConditionType.INITIAL_SYNC_COMPLETE: synced,
        ConditionType.READY_TO_JOIN: ready,
        ConditionType.JOINED: _joined(known, ready, facts.contact),
        ConditionType.HEALTHY: _healthy(member.metadata.name, known, facts),
        ConditionType.CONFIG_APPLIED: _config_applied(facts.choice, known.config.applied_revision),
    }
    return replace(
        known,
        conditions=set_conditions(
            old.conditions, verdicts, generation=member.metadata.generation, now=now
        ),
        cluster_id=cluster_id,
        config=ConfigStatus(
            last_valid=config.text if config else "",
            revision=config.message.revision if config else "",
            applied_revision=known.config.applied_revision,
        ),
        figures=replace(known.figures, objects=facts.counts),
    )


def _reported(known: MemberStatus, facts: Facts) -> MemberStatus:
    """The last known status, with what the agent says now."""
    contact = facts.contact
    if isinstance(contact, Absent):
        stale = tuple(KindStatus(name=kind.name, state=KindState.STALE) for kind in known.kinds)
        return known if contact.settling else replace(known, kinds=stale)

    state, kinds = contact.state, contact.kinds
    if contact.settling:  # A copy that is only being compared again keeps its state.
        before = {kind.name: kind for kind in known.kinds if kind.name in facts.counts}
        kinds = tuple(before.get(k.name, k) if k.state is KindState.SYNCING else k for k in kinds)
    figures = known.figures
    # An agent that has never been able to list a kind has no CIDRs for it, which is not "none".
    failing = {kind.name for kind in contact.kinds if kind.state is KindState.FAILING}
    pod_cidrs = figures.pod_cidrs if "nodes" in failing else state.pod_cidrs
    service_cidrs = figures.service_cidrs if "servicecidrs" in failing else state.service_cidrs
    return replace(
        known,
        agent_version=contact.agent_version[:64],
        kubernetes_version=state.kubernetes_version[:64] or known.kubernetes_version,
        kinds=kinds,
        config=replace(known.config, applied_revision=state.config_revision[:64]),
        figures=figures
        if any(kind.state is KindState.SYNCING for kind in _built_in(contact).kinds)
        else Figures(
            pod_cidrs=tuple(cidr[:64] for cidr in pod_cidrs[:MAX_CIDRS]),
            service_cidrs=tuple(cidr[:64] for cidr in service_cidrs[:MAX_CIDRS]),
            resources=resources_of(contact.usage),
            clock_skew_seconds=contact.clock_skew,
        ),
    )


def _initial_sync(name: str, facts: Facts) -> Verdict:
    contact = facts.contact
    if facts.holder and facts.holder.synced:
        return Verdict(True, "Synced", "The hub has had a complete snapshot of every kind.")
    if facts.choice.config is None:
        return Verdict(False, facts.choice.reason, f"No agent config: {facts.choice.problem}")
    if facts.holder is None:
        step = facts.enrolment_problem or f"Enrol its cluster with: muster join {name}"
        return Verdict(False, "NotEnrolled", f"No agent has enrolled. {step}")
    if isinstance(contact, Absent):
        return Verdict(False, "AgentNotConnected", f"{contact.message} {_look_at_member(name)}")
    contact = _built_in(contact)
    if failing := _failing(name, contact):
        return failing
    waiting = [kind.name for kind in contact.kinds if kind.state is KindState.SYNCING]
    return Verdict(False, "Syncing", f"No complete snapshot yet of {', '.join(waiting) or 'any'}.")


def _built_in(contact: Connected) -> Connected:
    """No other kind holds up a join."""
    return dataclasses.replace(
        contact, kinds=tuple(kind for kind in contact.kinds if kind.name in KINDS)
    )


def _ready(access: Verdict, synced: Verdict) -> Verdict:
    if not access.holds:
        return Verdict(False, "WaitingForAccess", f"Waiting for access. {access.message}")
    if not synced.holds:
        return Verdict(False, "WaitingForSync", f"Waiting for the initial sync. {synced.message}")
    return Verdict(True, "Ready", "Access and the initial sync are both confirmed.")


def _joined(known: MemberStatus, ready: Verdict, contact: Connected | Absent) -> Verdict:
    if not ready.holds:
        return Verdict(False, "NotReadyToJoin", "Waiting for ReadyToJoin.")
    acknowledged = isinstance(contact, Connected) and contact.state.joined
    # An acknowledgement counts only of a ReadyToJoin that has been written.
    was_ready = is_true(known.conditions, ConditionType.READY_TO_JOIN)
    if was_ready and (acknowledged or is_true(known.conditions, ConditionType.JOINED)):
        return Verdict(True, "Acknowledged", "The agent has acknowledged ReadyToJoin.")
    return Verdict(False, "WaitingForAgent", "Waiting for the agent to acknowledge ReadyToJoin.")


def _healthy(name: str, known: MemberStatus, facts: Facts) -> Verdict:
    contact, before = facts.contact, find(known.conditions, ConditionType.HEALTHY)
    if isinstance(contact, Absent):
        if facts.holder is None:
            return Verdict(None, "NotEnrolled", "No agent has enrolled.")
        if contact.settling and before:
            return Verdict.of(before)
        return Verdict(None, contact.reason, f"{contact.message} {_look_at_member(name)}")
    if failing := _failing(name, contact):
        return failing
    if facts.choice.config is None:
        return Verdict(False, facts.choice.reason, f"Nothing is watched: {facts.choice.problem}")
    if waiting := [kind.name for kind in contact.kinds if kind.state is KindState.SYNCING]:
        if contact.settling and before and before.is_true:
            return Verdict.of(before)
        return Verdict(False, "Syncing", f"Still syncing {', '.join(waiting)}.")
    return Verdict(True, "Current", "The agent is connected and every watch is current.")


def _failing(name: str, contact: Connected) -> Verdict | None:
    if error := contact.state.api_server_error:
        return Verdict(False, "APIServerUnreachable", f"The agent is running, but {error[:512]}")
    if failing := [kind for kind in contact.kinds if kind.state is KindState.FAILING]:
        kinds, cause = ", ".join(kind.name for kind in failing), failing[0].message
        step = ""
        if "forbidden" in cause:
            grants = dict.fromkeys(KINDS, "") | {SERVICE_EXPORTS.id: " --enable-services"}
            other = grants.get(failing[0].name, f" --allow-read {failing[0].name}")
            step = f"Give the agent the right with: muster join {name}{other}"
        return Verdict(False, "WatchFailing", f"Cannot watch {kinds}: {cause}. {step}".strip())
    return None


def _config_applied(choice: Choice, applied: str) -> Verdict:
    if choice.config is None or choice.problem:
        kept = " The last valid config stays in force." if choice.config else ""
        return Verdict(False, choice.reason, choice.problem + kept)
    revision = choice.config.message.revision
    if applied == revision:
        return Verdict(True, "Applied", f"The agent runs config {revision}.")
    return Verdict(False, "WaitingForAgent", f"Waiting for the agent to apply config {revision}.")


def _look_at_member(name: str) -> str:
    return f"Look from the side of {name} with: muster check --member-context CONTEXT"
