"""What one member is to be sent under one bundle's name, and how its receipt reads. No I/O."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from muster_hub.bundles.rendering import Revision, Variant, render
from muster_proto.delivery_pb2 import Parcel, Prune, Receipt, Result

FAILURES = (Result.FAILED, Result.CONFLICT, Result.CONTESTED)
_SETTLED = (Result.READY, Result.CUSTOM, Result.LEFT_BEHIND)


class State(StrEnum):
    WAITING = "Waiting"
    PROGRESSING = "Progressing"
    READY = "Ready"
    FAILED = "Failed"
    REMOVING = "Removing"
    RELEASED = "Released"
    ORPHANED = "Orphaned"


@dataclass(frozen=True, kw_only=True)
class Order:
    """A parcel before it is rendered. With no revision, and not `as_before`, it withdraws."""

    bundle: str
    revision: Revision | None = None
    variant: Variant = ((), ())
    as_before: bool = False
    adopt: bool = False
    paused: bool = False
    prune_revisions: tuple[str, ...] = ()
    prune_everything: bool = False
    prune_protected: bool = False

    @cached_property
    def id(self) -> str:
        flags = self.as_before, self.adopt, self.paused, self.prune_everything, self.prune_protected
        parts = self.revision and self.revision.id, self.variant, self.prune_revisions, flags
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def parcels(self, after: object) -> list[Parcel]:
        return [self.parcel()]

    def parcel(self) -> Parcel:
        return Parcel(
            name=self.bundle,
            id=self.id,
            revision=self.revision.id if self.revision else "",
            objects=render(self.revision, self.variant).values() if self.revision else (),
            adopt=self.adopt,
            paused=self.paused,
            as_before=self.as_before,
            withdrawn=self.revision is None and not self.as_before,
            prune=Prune(
                revisions=self.prune_revisions,
                everything=self.prune_everything,
                protected=self.prune_protected,
            ),
        )


def verdict(receipt: Receipt) -> tuple[State, str]:
    """The worst of its results."""
    unsettled = [result for result in receipt.results if result.state not in _SETTLED]
    if not unsettled:
        if receipt.withdrawn:
            return State.RELEASED, f"{len(receipt.results)} left behind"
        return State.READY, ""
    worst = next((result for result in unsettled if result.state in FAILURES), unsettled[0])
    pending = State.REMOVING if receipt.withdrawn else State.PROGRESSING
    return State.FAILED if worst.state in FAILURES else pending, f"{worst.object}: {worst.message}"
