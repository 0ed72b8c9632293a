"""Judges clocks and the ends of certificates. No I/O."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from muster_cli.check.runner import Finding
from muster_cli.output.text import age

SOON = timedelta(days=30)
_TOLERATED_SKEW = timedelta(minutes=1)


def expired(subject: str, end: datetime, now: datetime) -> Iterator[Finding]:
    if end <= now:
        yield Finding(subject, f"it expired at {end:%F %T} UTC")


def expiring(subject: str, end: datetime, now: datetime) -> Iterator[Finding]:
    if now < end <= now + SOON:
        yield Finding(subject, f"it expires at {end:%F %T} UTC")


def skewed(subject: str, ahead: timedelta, *, of: str) -> Iterator[Finding]:
    if abs(ahead) >= _TOLERATED_SKEW:
        side = "ahead of" if ahead > timedelta() else "behind"
        yield Finding(subject, f"its clock is {age(abs(ahead).total_seconds())} {side} {of}")
