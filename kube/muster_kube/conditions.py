"""The one setter for conditions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from muster_kube.resource import Model

_MESSAGE_LENGTH = 1024


class Condition(Model, frozen=True, kw_only=True):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime
    observed_generation: int = 0

    @property
    def is_true(self) -> bool:
        return self.status == "True"


@dataclass(frozen=True)
class Verdict:
    """What a controller has found. `holds=None` is Unknown."""

    holds: bool | None
    reason: str
    message: str

    @classmethod
    def of(cls, condition: Condition) -> "Verdict":
        holds = {"True": True, "False": False}.get(condition.status)
        return cls(holds, condition.reason, condition.message)


def find(conditions: Iterable[Condition], type_: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type_), None)


def is_true(conditions: Iterable[Condition], type_: str) -> bool:
    return any(condition.type == type_ and condition.is_true for condition in conditions)


def set_conditions(
    old: tuple[Condition, ...], verdicts: Mapping[str, Verdict], *, generation: int, now: datetime
) -> tuple[Condition, ...]:
    """The conditions for `verdicts`, in their order. A transition time moves only on a flip."""
    new = []
    for type_, verdict in verdicts.items():
        status = "Unknown" if verdict.holds is None else str(verdict.holds)
        before = find(old, type_)
        kept = before.last_transition_time if before and before.status == status else None
        new.append(
            Condition(
                type=type_,
                status=status,
                reason=verdict.reason,
                message=verdict.message[:_MESSAGE_LENGTH],
                last_transition_time=kept or now.replace(microsecond=0),
                observed_generation=generation,
            )
        )
    return tuple(new)


def flips(old: tuple[Condition, ...], new: tuple[Condition, ...]) -> list[Condition]:
    """The conditions whose status changed. One that starts out other than True has not."""
    before = {condition.type: condition.status for condition in old}
    return [c for c in new if (before[c.type] != c.status if c.type in before else c.is_true)]
