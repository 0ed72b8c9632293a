"""What planning is told of members, and what it decides."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from muster_hub.bundles.record import Record
from muster_hub.bundles.rollout.orders import Order, State
from muster_hub.bundles.rollout.stages import Advance
from muster_proto.delivery_pb2 import Receipt


@dataclass(frozen=True)
class Recipient:
    labels: Mapping[str, str]
    reachable: bool
    receipts: Mapping[str, Receipt] | None
    """By bundle, as last heard. `None`: not heard since the hub started."""
    expecting: bool = False
    """Whether a parcel of this bundle is on its way to it."""
    awaited: bool = False
    """Not heard yet, and it is too soon after the hub's start to call it away."""
    lagging: bool = False
    """Another replica may have sent it this bundle so lately that no word of that has come."""

    @property
    def is_current(self) -> bool:
        """Whether its receipts say what it has now."""
        return self.reachable and not self.expecting

    def receipt(self, bundle: str) -> Receipt | None:
        return (self.receipts or {}).get(bundle)


@dataclass(frozen=True)
class Standing:
    state: State
    message: str = ""
    stage: str = ""
    selected: bool = False
    updated: bool = False


@dataclass
class Plan:
    record: Record
    orders: dict[str, Order] = field(default_factory=dict)
    standings: dict[str, Standing] = field(default_factory=dict)
    rollout: Advance | None = None
    removal: Advance | None = None
