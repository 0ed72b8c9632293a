"""What a fleet answers with."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Generic, TypeVar

from muster_cli.client.rooms import Room, rooms_of
from muster_proto.kinds import Kind, Reported
from muster_proto.query_pb2 import ImportStanding

if TYPE_CHECKING:
    from muster_hub.api import MemberCluster
    from muster_hub.bundles.api import Content

M = TypeVar("M", bound=Reported)


class Change(StrEnum):
    ADDED = "ADDED"
    MODIFIED = "MODIFIED"
    DELETED = "DELETED"


@dataclass(frozen=True)
class Item(Generic[M]):
    member: str
    stale: bool
    """Whether the hub could not vouch for the member when it listed this."""
    object: M


@dataclass(frozen=True)
class Event(Item[M]):
    change: Change


@dataclass(frozen=True)
class Batch(Generic[M]):
    """Objects of one member that the same thing has happened to. A list is all ADDED."""

    kind: Kind[M]
    member: str
    stale: bool
    change: Change
    objects: list[M]


@dataclass(frozen=True)
class Gaps:
    """The members that the hub cannot vouch for, until the next `Gaps`."""

    reasons: dict[str, str]
    """Each completes "<member> ...", as in "is out of contact"."""


@dataclass(frozen=True)
class Listed(Generic[M]):
    """The list is complete. It comes once."""

    kind: Kind[M]


@dataclass(frozen=True)
class Interrupted:
    """A watch has lost the hub and is reconnecting. Nothing is current until its next answer."""

    why: str


@dataclass(frozen=True)
class Revision:
    id: str
    number: int
    content: "Content"


@dataclass(frozen=True)
class Imports:
    """The multi-cluster services, as of one moment."""

    services: dict[str, ImportStanding]
    """By "namespace/name", in that order."""
    unheard: frozenset[str]
    """The members whose exports the hub does not know yet, so that services may be missing."""


@dataclass(frozen=True)
class Member:
    cluster: "MemberCluster"
    gap: str
    """Why the hub cannot vouch for its capacity. Empty if it can."""

    @property
    def name(self) -> str:
        return self.cluster.metadata.name

    @property
    def rooms(self) -> dict[str, Room] | None:
        """By resource. `None` if the member has not reported its nodes and pods."""
        resources = self.cluster.status.figures.resources
        return None if resources is None else rooms_of(resources)

    @property
    def is_partial(self) -> bool:
        """Whether the agent config hides nodes or pods that would count in `rooms`."""
        resources = self.cluster.status.figures.resources
        return resources is not None and resources.partial
