"""Changes to one member's part of the inventory. Each is applied whole or not at all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass
class Seat:
    """In whose name an edit is made. Without a session it is the hub's own, and is never fenced."""

    member: str
    cluster_id: str
    session: str = ""
    version: int = 0
    """The member's, as this session's last commit left it."""
    is_vacated: bool = False


@dataclass(frozen=True)
class Claim:
    """Makes the session the member's newest, and forgets any other cluster of its name."""

    presence: bytes | None = None


@dataclass(frozen=True)
class Announce:
    """Tells other replicas how the session stands."""

    presence: bytes
    receipts: Mapping[str, bytes | None]
    """Those that have changed. `None` is one that has gone."""
    is_whole: bool = False
    """Whether the member has no other receipts."""


@dataclass(frozen=True)
class Retain:
    """Forgets other kinds."""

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
    release: Callable[[], None] = lambda: None
    """Called once `batches` will not be read again."""


@dataclass(frozen=True)
class Update:
    kind: str
    objects: Sequence[bytes]
    deleted: Sequence[str]
    check_limits: bool


Edit: TypeAlias = Claim | Announce | Retain | Evict | Replace | Update
