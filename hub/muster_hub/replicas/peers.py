"""The other replicas that share the database."""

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
        on_claimed: Callable[[Session], None],
    ) -> None:
        self.announcer = Announcer(inventory, sessions, courier)
        self.mirror = Mirror(
            inventory,
            sessions,
            courier,
            on_objects=on_objects,
            on_claimed=on_claimed,
            disown=self.announcer.disown,
        )
        courier.sees_elsewhere = lambda: self.mirror.is_current

    def reload(self) -> None:
        self.mirror.reload()
        self.announcer.announce_all()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.announcer.run(), name="announcer")
            tasks.create_task(self.mirror.queue.run(), name="mirror")
