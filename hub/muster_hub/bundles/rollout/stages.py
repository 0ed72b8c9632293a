"""Lets members through ordered stages. No I/O.

Rollouts and pruning removals both come through here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from msgspec.structs import replace

from muster_hub.bundles.api import Bundle, Stage
from muster_hub.bundles.record import Position
from muster_hub.names import APPROVAL_PREFIX
from muster_hub.wording import some
from muster_kube.syntax.durations import parse_seconds

REST = Stage(name="rest")
"""For the members that no stage picks. The schema keeps the name free."""
_FAILURES_KEPT = 100


class Step(Enum):
    UNSTARTED = auto()
    AWAY = auto()
    """Unstarted, and cannot be sent anything now."""
    UNHEARD = auto()
    """Started, and the hub does not know how it went."""
    UNDER_WAY = auto()
    DONE = auto()
    FAILED = auto()


_UNSETTLED = (Step.UNHEARD, Step.UNDER_WAY)


@dataclass
class Advance:
    position: Position
    admitted: list[str] = field(default_factory=list)
    stage: str = ""
    """The one that is open. Empty once all have been passed."""
    reason: str = ""
    message: str = ""
    until: datetime | None = None

    def hold(self, reason: str, message: str, soaking_since: datetime | None = None) -> None:
        self.reason, self.message = reason, message
        self.position = replace(self.position, soaking_since=soaking_since)


def stage_of(stages: Sequence[Stage], labels: Mapping[str, str]) -> str:
    return next((each for each in stages if each.member_selector.matches(labels)), REST).name


def advance(
    bundle: Bundle,
    position: Position,
    labels: Mapping[str, Mapping[str, str]],
    step: Callable[[str], Step],
    *,
    now: datetime,
) -> Advance:
    """`labels` are by member. A failure in any stage holds back all that have not started."""
    stages = bundle.spec.stages
    by_stage: dict[str, dict[str, Step]] = defaultdict(dict)
    for member in labels:
        by_stage[stage_of(stages, labels[member])][member] = step(member)
    # A failure stands until its member is done, or a restart or a resume would lift the halt.
    failed = [
        member
        for steps in by_stage.values()
        for member, each in steps.items()
        if each is Step.FAILED or (each in _UNSETTLED and member in position.failed)
    ]
    approved = {*position.approved, *_approvals(bundle, position.token)}
    result = Advance(
        replace(position, approved=tuple(sorted(approved)), failed=tuple(failed[:_FAILURES_KEPT]))
    )
    for stage in (*stages, REST):
        # An empty stage is not marked as passed, so that it still holds members who come later.
        if steps := by_stage.get(stage.name):
            _work_on(stage, steps, result, failed=failed, now=now)
        if result.reason:
            result.stage = stage.name
            break
    return result


def _work_on(
    stage: Stage, steps: Mapping[str, Step], result: Advance, *, failed: list[str], now: datetime
) -> None:
    """Admits whom the stage can, and then holds the change there or marks the stage as passed."""
    position = result.position
    is_passed = stage.name in position.passed
    unstarted = [member for member, each in steps.items() if each in (Step.UNSTARTED, Step.AWAY)]
    unfinished = [member for member, each in steps.items() if each is not Step.DONE]
    if failed:
        if unstarted or not is_passed:
            result.hold("Halted", f"halted by a failure on {some(failed, at_most=3)}")
        return
    if unstarted and stage.approval and stage.name not in position.approved:
        result.hold("AwaitingApproval", f"stage {stage.name} needs approval")
        return
    room = _allowance(stage, len(steps)) - (len(unfinished) - len(unstarted))
    result.admitted += [m for m in unstarted if steps[m] is Step.UNSTARTED][: max(0, room)]
    if is_passed:  # Those that have joined it since do not hold later stages back.
        return
    if unfinished:
        # A hub that has just restarted has heard from nobody. That does not spoil a soak.
        is_unheard = all(steps[member] is Step.UNHEARD for member in unfinished)
        message = f"stage {stage.name} waits for {some(unfinished, at_most=3)}"
        result.hold("RollingOut", message, position.soaking_since if is_unheard else None)
        return
    since = position.soaking_since or now
    if (until := since + timedelta(seconds=parse_seconds(stage.soak))) > now:
        result.hold("Soaking", f"stage {stage.name} soaks until {until:%F %T} UTC", since)
        result.until = until
        return
    result.position = replace(position, passed=(*position.passed, stage.name), soaking_since=None)


def _approvals(bundle: Bundle, token: str) -> Iterator[str]:
    for stage in bundle.spec.stages:
        if bundle.metadata.annotations.get(APPROVAL_PREFIX + stage.name) == token:
            yield stage.name


def _allowance(stage: Stage, members: int) -> int:
    limit = stage.max_unavailable
    return max(1, limit if isinstance(limit, int) else members * int(limit.rstrip("%")) // 100)
