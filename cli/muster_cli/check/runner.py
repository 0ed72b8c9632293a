"""What a check is, and the one runner behind every output format. No I/O."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from muster_cli.check.facts import Fact, Unreadable, Withheld, need

F = TypeVar("F")


class Status(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    NOT_CHECKED = "notChecked"


@dataclass(frozen=True)
class Finding:
    subject: str
    message: str


@dataclass(frozen=True)
class Check(Generic[F]):
    id: str
    statement: str
    decide: Callable[[F], Iterable[Finding]]
    """Yields what contradicts the statement. It may raise the `Unknown` of a fact that it needs."""
    hint: str
    fatal: bool = True
    blocking: bool = False
    """If it fails, the checks after it would only repeat that."""


@dataclass(frozen=True, kw_only=True)
class Result:
    id: str
    statement: str
    status: Status
    findings: tuple[Finding, ...] = ()
    hint: str = ""
    reason: str = ""
    """Why it was not checked."""


def examine(checks: Iterable[Check[F]], facts: Fact[F]) -> Iterator[Result]:
    for check in checks:
        yield (result := _decide(check, facts))
        if check.blocking and result.status is Status.FAILED:
            facts = Withheld(f"it depends on {check.id}")


def _decide(check: Check[F], facts: Fact[F]) -> Result:
    findings: list[Finding] = []
    status, reason = Status.PASSED, ""
    try:
        for finding in check.decide(need(facts)):
            findings.append(finding)
    except Unreadable as why:
        findings.append(Finding("", str(why)))
    except Withheld as why:
        status, reason = Status.NOT_CHECKED, str(why)
    if findings:  # A fault in the part that could be read is a fault.
        status, reason = Status.FAILED if check.fatal else Status.WARNING, ""
    return Result(
        id=check.id,
        statement=check.statement,
        status=status,
        findings=tuple(findings),
        hint=check.hint if findings else "",
        reason=reason,
    )
