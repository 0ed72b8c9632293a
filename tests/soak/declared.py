"""What the admins have asked for. The workload writes it, and the checker reads it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple


class Place(NamedTuple):
    cluster: str
    plural: str
    name: str


@dataclass
class Declared:
    members: list[str] = field(default_factory=list)
    bundles: dict[str, dict[str, str]] = field(default_factory=dict)
    """The version of each ConfigMap, by bundle and name. Every member gets every bundle."""
    released: set[str] = field(default_factory=set)
    """ConfigMaps that were dropped without pruning."""
    delivered: set[str] = field(default_factory=set)
    """Every ConfigMap that a bundle has had."""
    exports: dict[str, set[str]] = field(default_factory=dict)
    """The exporters of each service that there has been."""
    foreign: dict[Place, str] = field(default_factory=dict)
    """The resourceVersion of each."""
    orders: dict[tuple[str, str], datetime] = field(default_factory=dict)
    """When the first order was given that lets something be deleted."""
    listed: dict[str, datetime] = field(default_factory=dict)
    """When each member could first have sent a whole snapshot."""

    def order(self, what: str, name: str) -> None:
        """Call it before the request, whose effect may come before its answer."""
        self.orders.setdefault((what, name), datetime.now(UTC))

    def was_ordered(self, what: str, name: str, *, by: datetime) -> bool:
        return (what, name) in self.orders and self.orders[what, name] <= by
