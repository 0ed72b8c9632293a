"""The other replicas, if the database allows any."""

import asyncio
from collections.abc import Callable

from muster_hub.inventory.inventory import Inventory
from muster_hub.link.courier import Courier
from muster_hub.link.session import Session
from muster_hub.link.sessions import Sessions
from muster_hub.replicas.announcer import Announcer
from muster_hub.replicas.mirror import Mirror


class Peers:
    def __init__(
        self,
        inventory: Inventory,
        sessions: Sessions,
        courier: Courier,
        *,
        on_objects: Callable[[str], None],
    ) -> None:
        self._inventory = inventory
        if inventory.is_shared:
            self._announcer = Announcer(inventory, sessions, courier)
            self._mirror = Mirror(
                inventory, sessions, courier, on_objects=on_objects, disown=self._announcer.disown
            )
            courier.sees_elsewhere = lambda: self._mirror.is_current

    def claim(self, session: Session) -> None:
        """Fences the member's older sessions, wherever they are."""
        if self._inventory.is_shared:
            self._announcer.claim(session)
        else:
            self._inventory.claim(session.seat)

    def reload(self) -> None:
        if self._inventory.is_shared:
            self._mirror.reload()
            self._announcer.announce_all()

    def forget(self) -> None:
        if self._inventory.is_shared:
            self._mirror.forget()

    async def wait_known(self) -> None:
        if self._inventory.is_shared:
            await self._mirror.wait_known()

    async def run(self) -> None:
        if self._inventory.is_shared:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._announcer.run(), name="announcer")
                tasks.create_task(self._mirror.queue.run(), name="mirror")
