"""Limits how fast one member can make the hub work."""

import asyncio
import time

from muster_proto import limits
from muster_proto.limits import Rate


class Pace:
    """A token bucket."""

    def __init__(self, rate: Rate) -> None:
        self._rate = rate
        self._tokens: float = rate.burst
        self._at = time.monotonic()

    def take(self) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        now, (per_second, burst) = time.monotonic(), self._rate
        self._tokens = min(burst, self._tokens + (now - self._at) * per_second)
        self._at = now
        if self._tokens < 1:
            return (1 - self._tokens) / per_second
        self._tokens -= 1
        return 0

    async def wait(self) -> None:
        """Slows a flood to a rate that no agent reaches, by not reading it any faster."""
        while seconds := self.take():
            await asyncio.sleep(seconds)


class Paces:
    """Those of one certificate. They outlast its sessions, so reconnecting earns no new burst."""

    def __init__(self) -> None:
        self.calls = Pace(limits.CALLS)
        self.heartbeats = Pace(limits.HEARTBEATS)
        self.news = Pace(limits.NEWS)
        self.reports = Pace(limits.REPORTS)
        self.summaries = Pace(limits.SUMMARIES)
