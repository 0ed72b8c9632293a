"""Hands each parcel to its keeper, and runs that of services while the cluster takes part."""

import asyncio
from collections.abc import Callable

from muster_kube.client import Client
from muster_kube.resource import Metadata
from muster_member.bundles.keeper import Bundles
from muster_member.delivery.desk import Desk
from muster_member.names import NAMESPACE, SERVICES_CONFIG_MAP, STANDING_CONFIG_MAP
from muster_member.services.exports import Exports
from muster_member.services.imports import Imports
from muster_member.standing import Reason, Standing
from muster_member.watchers import Watchers
from muster_proto.delivery_pb2 import Parcel
from muster_proto.services import is_service


class Deliveries:
    def __init__(self, client: Client, watchers: Watchers) -> None:
        self._watchers = watchers
        self._toggled = asyncio.Event()
        self._imports: Imports | None = None
        self.desk = Desk(client)
        self._bundles = Bundles(self.desk)
        self.decided = asyncio.Event()
        """Set once it is known whether the cluster takes part in services."""
        self.on_reopen: Callable[[], None] = lambda: None
        """What the hub was told at the start of the session no longer holds."""
        self.desk.config_maps.on_change(self._notice)

    async def run(self) -> None:
        config_maps = self.desk.config_maps
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(config_maps.informer.run())
            await config_maps.informer.wait_synced()
            standing = Standing.of(config_maps.get(STANDING_CONFIG_MAP, NAMESPACE))
            if not self.desk.member and standing and standing.reason == Reason.NOT_ENROLLED:
                self.desk.stand(None)
            tasks.create_task(self._bundles.run(), name="bundles")
            while True:
                self._toggled.clear()
                self._watchers.report_exports(self._takes_part)
                self.decided.set()
                services = tasks.create_task(self._serve(), name="services")
                await self._toggled.wait()
                services.cancel()
                await asyncio.wait([services])
                self.desk.imports_accounted.clear()
                self.on_reopen()

    def accept(self, parcel: Parcel) -> None:
        if not is_service(parcel.name):
            self._bundles.accept(parcel)
        elif self._imports and not self._imports.accept(parcel):
            self.on_reopen()

    def depart(self) -> None:
        """Bundles' objects stay. Imports go, since nothing would keep their endpoints true."""
        if self._imports:
            self._imports.withdraw_all()

    @property
    def _takes_part(self) -> bool:
        return self.desk.config_maps.get(SERVICES_CONFIG_MAP, NAMESPACE) is not None

    def _notice(self, _: Metadata) -> None:
        if self.decided.is_set() and self._takes_part != self._watchers.reports_exports:
            self._toggled.set()

    async def _serve(self) -> None:
        accounted = self.desk.imports_accounted
        if not self._watchers.reports_exports:
            accounted.set()
            return
        # Services that cannot start must not hold up bundles.
        imports = Imports(self.desk, on_failing=accounted.set)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(imports.run(), name="imports")
                tasks.create_task(Exports(self.desk, self._watchers, imports).run(), name="exports")
                await imports.recovered.wait()
                self._imports = imports
                if accounted.is_set():
                    self.on_reopen()
                accounted.set()
        finally:
            self._imports = None
