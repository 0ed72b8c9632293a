"""Each session's equal share of the bytes and the messages that the hub can take."""

import time

from muster_proto.limits import KIB, MIB
from muster_proto.link_pb2 import Credit

_BUDGET_BYTES = 64 * MIB
# A message costs far more than an object in it, so a busy fleet gathers its changes for longer.
_DELTAS_PER_SECOND = 2000
_BUSY_DELTAS_PER_SECOND = 300
_SLOWEST_PACE_SECONDS = 2.0


class Credits:
    def __init__(self) -> None:
        self._second, self._deltas = 0, 0
        self._busy_until = 0.0

    def count_delta(self) -> None:
        now = time.monotonic()
        self._deltas = self._deltas + 1 if int(now) == self._second else 1
        self._second = int(now)
        if self._deltas > _BUSY_DELTAS_PER_SECOND:
            self._busy_until = now + 5

    def first(self, sessions: int) -> Credit:
        return Credit(window=_window(sessions), pace_seconds=self._pace(sessions))

    def after(self, last: Credit, consumed: int, sessions: int) -> Credit | None:
        """`None` while the last one will do."""
        pace = self._pace(sessions)
        is_off = abs(pace - last.pace_seconds) > max(pace / 4, 0.005)
        if is_off or consumed - last.consumed >= last.window // 4:
            return Credit(consumed=consumed, window=_window(sessions), pace_seconds=pace)
        return None

    def _pace(self, sessions: int) -> float:
        is_busy = time.monotonic() < self._busy_until
        return min(sessions / _DELTAS_PER_SECOND, _SLOWEST_PACE_SECONDS) * is_busy


def _window(sessions: int) -> int:
    return max(32 * KIB, min(2 * MIB, _BUDGET_BYTES // max(1, sessions)))
