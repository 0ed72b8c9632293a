"""How much of each resource a member, or a fleet, has left. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from muster_kube.syntax.quantities import amount_of

if TYPE_CHECKING:
    from muster_hub.api import Resources

_FIRST = ("cpu", "memory", "pods")


@dataclass(frozen=True)
class Room:
    """In millicores for cpu, and in bytes or as a count for everything else."""

    allocatable: int = 0
    requested: int = 0

    @property
    def free(self) -> int:
        return self.allocatable - self.requested


def rooms_of(resources: "Resources") -> dict[str, Room]:
    return {
        name: Room(
            amount_of(name, resources.allocatable.get(name, "0")),
            amount_of(name, resources.requested.get(name, "0")),
        )
        for name in _ordered(resources.allocatable)
    }


def total(members: Iterable[Mapping[str, Room]]) -> dict[str, Room]:
    sums: dict[str, Room] = {}
    for rooms in members:
        for name, room in rooms.items():
            so_far = sums.get(name, Room())
            sums[name] = Room(
                so_far.allocatable + room.allocatable, so_far.requested + room.requested
            )
    return {name: sums.get(name, Room()) for name in _ordered(sums)}


def _ordered(names: Iterable[str]) -> list[str]:
    return [*_FIRST, *sorted(set(names) - set(_FIRST))]
