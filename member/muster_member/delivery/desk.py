"""What the keepers of bundles and of services share: who may write, and the receipts."""

import asyncio
from collections.abc import Callable

from muster_kube.cache import Cache
from muster_kube.client import Client
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata
from muster_kube.watch import Selection
from muster_member.names import NAMESPACE, PAUSE_CONFIG_MAP
from muster_proto.delivery_pb2 import Receipt


class Desk:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.config_maps = Cache(client, ConfigMap, Selection(namespace=NAMESPACE))
        self.member: str | None = ""
        """`None`: the hub has let this cluster go, so nothing is repaired in its name."""
        self.refusal = ""
        """Why the hub turns the agent away, while it does."""
        self.receipts: dict[str, Receipt] = {}
        self.on_receipt: Callable[[str], None] = lambda _: None
        self.on_change: list[Callable[[], None]] = []
        self.bundles_accounted = asyncio.Event()
        self.imports_accounted = asyncio.Event()
        self.config_maps.on_change(self._notice)

    @property
    def paused_by_admin(self) -> str:
        paused = self.config_maps.get(PAUSE_CONFIG_MAP, NAMESPACE)
        return "the member's admin (muster member resume)" if paused else ""

    @property
    def paused_by(self) -> str:
        return self.paused_by_admin or ("the end of the membership" if self.member is None else "")

    def stand(self, member: str | None, refusal: str = "") -> None:
        if (member, refusal) != (self.member, self.refusal):
            self.member, self.refusal = member, refusal
            self._changed()

    def _notice(self, changed: Metadata) -> None:
        if changed.name == PAUSE_CONFIG_MAP:
            self._changed()

    def _changed(self) -> None:
        for subscriber in self.on_change:
            subscriber()
