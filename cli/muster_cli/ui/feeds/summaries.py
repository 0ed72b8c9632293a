"""A member, and its capacity, as the page shows them. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from muster_cli.client import Member, Room
from muster_cli.fleet.capacity import rounded
from muster_cli.output.text import printable
from muster_hub.api import JOIN_PATH, ConditionType
from muster_kube.conditions import find
from muster_proto.kinds import NODES, PODS
from muster_proto.limits import OUT_OF_CONTACT


class State(StrEnum):
    UNREACHABLE = "unreachable"
    UNHEALTHY = "unhealthy"
    UNJOINED = "unjoined"
    SUSPENDED = "suspended"
    HEALTHY = "healthy"


@dataclass(frozen=True)
class Bar:
    resource: str
    percent: int | None
    """`None` if nothing is allocatable."""
    allocatable: str
    requested: str
    free: str


@dataclass(frozen=True, kw_only=True)
class Step:
    type: str
    status: str = "Unknown"
    reason: str = "NotReported"
    message: str = "The hub has not looked at this member yet."
    since: str = ""


@dataclass(frozen=True, kw_only=True)
class Summary:
    name: str
    state: State
    reason: str
    gap: str
    labels: list[str]
    path: list[tuple[str, str]]
    """The type and status of each join condition."""
    version: str
    nodes: int | None
    pods: int | None
    bars: list[Bar] | None
    partial: bool


def summary_of(member: Member) -> Summary:
    status, rooms = member.cluster.status, member.rooms
    steps = [step_of(member, type_) for type_ in ConditionType]
    state, reason = _state(member, steps)
    return Summary(
        name=member.name,
        state=state,
        reason=reason,
        gap=printable(member.gap),
        labels=sorted(f"{key}={value}" for key, value in member.cluster.metadata.labels.items()),
        path=[(step.type, step.status) for step in steps if step.type in JOIN_PATH],
        version=printable(status.kubernetes_version),
        nodes=status.figures.objects.get(NODES.id),
        pods=status.figures.objects.get(PODS.id),
        bars=None if rooms is None else bars_of(rooms),
        partial=member.is_partial,
    )


def step_of(member: Member, type_: str) -> Step:
    found = find(member.cluster.status.conditions, type_)
    if found is None:
        return Step(type=type_)
    return Step(
        type=type_,
        status=found.status,
        reason=printable(found.reason),
        message=printable(found.message),
        since=found.last_transition_time.isoformat(),
    )


def bars_of(rooms: Mapping[str, Room]) -> list[Bar]:
    return [
        Bar(
            printable(name),
            room.requested * 100 // room.allocatable if room.allocatable else None,
            *(rounded(name, amount) for amount in (room.allocatable, room.requested, room.free)),
        )
        for name, room in rooms.items()
    ]


def _state(member: Member, steps: list[Step]) -> tuple[State, str]:
    """The first condition that does not hold decides, because the later ones follow from it."""
    if member.cluster.spec.suspended:
        return State.SUSPENDED, ""
    unmet = next((step for step in steps if step.status != "True"), None)
    if unmet is None:
        # A hub that has just started leaves conditions alone while it waits for agents to return.
        if member.gap == OUT_OF_CONTACT:  # Other gaps are about figures, and not about health.
            return State.UNREACHABLE, "NotConnected"
        return State.HEALTHY, ""
    if unmet.type in JOIN_PATH:
        return State.UNJOINED, unmet.reason
    return State.UNREACHABLE if unmet.status == "Unknown" else State.UNHEALTHY, unmet.reason
