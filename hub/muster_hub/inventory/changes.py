"""What a commit has done, as watches, services and other replicas hear of it."""

from typing import NamedTuple

import msgspec

from muster_hub.inventory.edits import Announce


class Difference(NamedTuple):
    kind: str
    old: bytes | None
    new: bytes | None


class Change(msgspec.Struct, omit_defaults=True):
    """The effect of one edit."""

    member: str
    version: int
    has_objects: bool = False
    """Whether any object may have changed."""
    differences: list[Difference] = []
    """Only for the kinds that someone observes."""
    untold: set[str] = set()
    """The kinds whose differences were too large to list."""
    known_or_forgotten: set[str] = set()
    """The kinds that went from unknown to known, or back. An empty one has no differences."""
    named: str = ""
    """A kind whose names came with the edit."""
    is_rescoped: bool = False
    is_evicted: bool = False
    announcement: Announce | None = None


class Bulletin(msgspec.Struct):
    """One commit of one replica. Each sends an empty one every second, to show that it lives."""

    replica: str
    changes: list[Change]
