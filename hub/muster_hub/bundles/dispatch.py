"""The orders that stand for each bundle, as the courier asks for them."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping

from muster_hub.bundles.rollout.orders import Order
from muster_hub.link.courier import Courier
from muster_proto.services import is_service

_REPLAN_SECONDS = 3  # For the orders to follow from what the watches have caught up on.


class Dispatch:
    def __init__(
        self,
        courier: Courier,
        *,
        is_behind: Callable[[], bool],
        on_receipts: Callable[[str, Iterable[str] | None], None],
    ) -> None:
        """While this hub `is_behind` its API server, its orders may have been taken back."""
        self._courier = courier
        self._is_behind = is_behind
        self._doubted_until = 0.0
        self._on_receipts = on_receipts
        self._orders: dict[str, Mapping[str, Order]] = {}  # By bundle, then member.
        self.purging: set[str] = set()
        courier.senders.append(self)

    def publish(self, bundle: str, orders: Mapping[str, Order]) -> None:
        before = self._orders.pop(bundle, {})
        if orders:
            self._orders[bundle] = orders
        for member, order in orders.items():
            if member not in before or before[member].id != order.id:
                self._courier.consider(member, [bundle])

    def has_purged(self, member: str, bundle: str) -> bool:
        order, receipt = self._standing(member, bundle), self._courier.receipt(member, bundle)
        answered = receipt is None or (order is not None and order.id == receipt.id)
        return member in self.purging and answered and not self._courier.is_sending(member, bundle)

    def _standing(self, member: str, bundle: str) -> Order | None:
        order = self._orders.get(bundle, {}).get(member)
        if member not in self.purging:
            return order
        return _purge(bundle, order is not None and order.prune_protected)

    # The courier's sender.

    def owns(self, name: str) -> bool:
        return not is_service(name)

    def names(self) -> Iterable[str]:
        return self._orders

    def order(self, member: str, name: str, has: str | None) -> Order | None:
        order = self._standing(member, name)
        if order is None and has in {_purge(name, each).id for each in (False, True)}:
            order = Order(bundle=name)  # A purge that was called off must not stand.
        if order is None or order.id == has or not (order.revision or has):
            return None
        if self._is_behind():
            self._doubted_until = time.monotonic() + _REPLAN_SECONDS
        if time.monotonic() < self._doubted_until:
            asyncio.get_running_loop().call_later(1, self._courier.consider, member, [name])
            return None
        return order

    def heard(self, member: str, names: Iterable[str] | None) -> None:
        self._on_receipts(member, names)


def _purge(bundle: str, protected: bool) -> Order:
    return Order(bundle=bundle, prune_everything=True, prune_protected=protected)
