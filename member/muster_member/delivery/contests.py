"""Backs off from an object that another writer keeps changing back. No I/O."""

from dataclasses import dataclass

_FREE_REPAIRS = 5
_LONGEST_SECONDS = 300
# A repair that lasts this long has ended the contest.
_PEACE_SECONDS = 60


@dataclass
class Contest:
    repairs: int = 0
    repaired_at: float = 0
    damaged_at: float | None = None

    def wait(self, now: float) -> float:
        """The object has drifted: how long until it may be repaired."""
        if self.damaged_at is None:
            self.damaged_at = now
            if now - self.repaired_at > _PEACE_SECONDS:
                self.repairs = 0
        if self.repairs < _FREE_REPAIRS:
            return 0
        pause = min(2.0 ** min(self.repairs - _FREE_REPAIRS, 16), _LONGEST_SECONDS)
        return max(0, self.repaired_at + pause - now)

    def repaired(self, now: float) -> None:
        self.repairs, self.repaired_at, self.damaged_at = self.repairs + 1, now, None
