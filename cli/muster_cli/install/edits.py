"""An option that is a set, which each run adds to or takes from."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class SetEdit:
    added: frozenset[str]
    withdrawn: frozenset[str]

    def applied_to(self, earlier: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(self.added.union(earlier) - self.withdrawn))
