"""Where the ledgers of bundles are stored: a ConfigMap each, in the agent's namespace."""

import asyncio
from collections.abc import Iterator, Mapping
from weakref import WeakValueDictionary

import structlog

from muster_kube.errors import ConfigError
from muster_kube.models import ConfigMap
from muster_member.delivery.desk import Desk
from muster_member.delivery.ledger import Ledger, ledger_name
from muster_member.names import LEDGER_LABEL, NAMESPACE

log = structlog.get_logger()


class Shelf:
    def __init__(self, desk: Desk, ledgers: Mapping[str, Ledger]) -> None:
        self._desk = desk
        self._ledgers = ledgers
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def stored(self) -> Iterator[Ledger]:
        for config_map in self._desk.config_maps:
            if LEDGER_LABEL in config_map.metadata.labels:
                try:
                    yield Ledger.read(config_map)
                except ConfigError as error:  # The hub will send the parcel again.
                    log.warning("cannot read a ledger", error=str(error))

    async def save(self, name: str) -> None:
        """As it stands, or deletes it if it has gone. Saves of one name never overtake."""
        async with self._locks.setdefault(name, asyncio.Lock()):
            if ledger := self._ledgers.get(name):
                await self._desk.config_maps.ensure(ledger.config_map())
            else:
                await self._desk.client.delete(ConfigMap.resource, ledger_name(name), NAMESPACE)
