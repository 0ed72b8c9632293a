"""What a run is made of."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    seed: int
    store: Literal["sqlite", "postgres"] = "sqlite"
    faults: int = 500
    seconds: float = 1200
    """No fault begins after this long, even if fewer than `faults` have."""
    rounds: int = 8
    agents: int = 3
    simulated: int = 100
    longest: float = 18
    """The most seconds that a fault is held."""
    patience: float = 90
    """The seconds that the fleet has to converge."""
    rest: float = 35
    """The seconds before levels are compared, in which idle pooled connections close."""
    disk: Literal["tmpfs", "rlimit"] = "tmpfs"

    @property
    def steady(self) -> range:
        """The rounds that the measured processes live through. They are numbered from 1."""
        return range(2, self.rounds)

    @property
    def compared(self) -> tuple[int, int]:
        """The rounds after which levels are compared: they end in the first and last quarters."""
        return max(1, self.rounds // 4), self.rounds - 1
