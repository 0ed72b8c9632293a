"""Changes to one member's part of the inventory. Each is applied whole or not at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Retain:
    """Forgets other kinds, and whatever an earlier cluster of this name reported."""

    kinds: frozenset[str]


@dataclass(frozen=True)
class Evict:
    """Forgets whatever another cluster of this name reported."""


@dataclass(frozen=True)
class Replace:
    """Makes `batches` all that the `wanted` buckets hold."""

    kind: str
    buckets: int
    wanted: frozenset[int]
    batches: Iterable[Sequence[bytes]]
    names: bytes = b""
    is_whole: bool = True
    """False if the other buckets hold objects too, which the hub must have already."""


@dataclass(frozen=True)
class Update:
    kind: str
    objects: Sequence[bytes]
    deleted: Sequence[str]
    check_limits: bool


Edit: TypeAlias = Retain | Evict | Replace | Update
