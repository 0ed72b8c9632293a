"""Lets members through ordered stages. No I/O.

Rollouts and pruning removals both come through here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from msgspec.structs import replace

from muster_hub.bundles.api import Stage
from muster_hub.bundles.record import Position
from muster_kube.durations import parse_seconds

REST = Stage(name="rest")
"""For the members that no stage picks. The schema keeps the name free."""


class Step(Enum):
    UNSTARTED = auto()
    AWAY = auto()
    """Unstarted, and cannot be sent anything now."""
    UNHEARD = auto()
    """Started, and the hub does not know how it went."""
    UNDER_WAY = auto()
    DONE = auto()
    FAILED = auto()


@dataclass
class Advance:
    position: Position
    admitted: list[str] = field(default_factory=list)
    stage: str = ""
    """The one that is open. Empty once all have been passed."""
    reason: str = ""
    message: str = ""
    until: datetime | None = None


def stage_of(stages: Sequence[Stage], labels: Mapping[str, str]) -> str:
    return next((each for each in stages if each.member_selector.matches(labels)), REST).name


def advance(
    stages: Sequence[Stage],
    position: Position,
    members: Mapping[str, Sequence[str]],
    step: Callable[[str], Step],
    *,
    now: datetime,
) -> Advance:
    """`members` are by stage. A failure in any stage holds back all that have not started."""
    steps = {name: step(name) for names in members.values() for name in names}
    failed = [name for name, each in steps.items() if each is Step.FAILED]
    result = Advance(position)
    for stage in (*stages, REST):
        names = members.get(stage.name, ())
        unstarted = [name for name in names if steps[name] in (Step.UNSTARTED, Step.AWAY)]
        if stage.name in result.position.passed and not failed:
            result.admitted += unstarted  # They have joined the stage since it was passed.
            continue
        if stage.name in result.position.passed:
            continue
        result.stage = stage.name
        if failed:
            soaking = replace(result.position, soaking_since=None)
            return _held(result, "Halted", f"halted by a failure on {_some(failed)}", soaking)
        if unstarted and stage.approval and stage.name not in position.approved:
            return _held(result, "AwaitingApproval", f"stage {stage.name} needs approval")
        if unfinished := [name for name in names if steps[name] is not Step.DONE]:
            room = _allowance(stage, len(names)) - (len(unfinished) - len(unstarted))
            result.admitted += [n for n in unstarted if steps[n] is Step.UNSTARTED][: max(0, room)]
            # A hub that has just restarted has heard from nobody. That does not spoil a soak.
            unheard = all(steps[name] is Step.UNHEARD for name in unfinished)
            kept = result.position if unheard else replace(result.position, soaking_since=None)
            message = f"stage {stage.name} waits for {_some(unfinished)}"
            return _held(result, "RollingOut", message, kept)
        since = result.position.soaking_since or now
        if names and (until := since + timedelta(seconds=parse_seconds(stage.soak))) > now:
            result.until, soaking = until, replace(result.position, soaking_since=since)
            return _held(
                result, "Soaking", f"stage {stage.name} soaks until {until:%F %T} UTC", soaking
            )
        passed = (*result.position.passed, stage.name)
        result.position = replace(result.position, passed=passed, soaking_since=None)
    result.stage = ""
    return result


def _held(result: Advance, reason: str, message: str, position: Position | None = None) -> Advance:
    result.reason, result.message, result.position = reason, message, position or result.position
    return result


def _allowance(stage: Stage, members: int) -> int:
    limit = stage.max_unavailable
    return max(1, limit if isinstance(limit, int) else members * int(limit.rstrip("%")) // 100)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
