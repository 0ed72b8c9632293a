"""The members that have left lately.

A member that the hub has no record of may only be waiting for a restore. So nothing is removed
for its sake unless this says that it has left.
"""

import asyncio
import contextlib
from collections.abc import Callable

import msgspec

from muster_hub.identity.enrolments import Enrolments
from muster_hub.names import DEPARTURES_CONFIG_MAP, NAMESPACE
from muster_kube.cache import Cache
from muster_kube.errors import ConfigError
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata, Model

_FORMAT = "1"
_REMEMBERED = 1000


class _Departure(Model, frozen=True):
    member: str
    key: str = ""
    """Empty if its enrolment was retained."""


class Departures:
    def __init__(self, config_maps: Cache[ConfigMap], enrolments: Enrolments) -> None:
        self._config_maps = config_maps
        self._enrolments = enrolments
        self._writing = asyncio.Lock()
        self._listed: list[_Departure] = []
        self.members: set[str] = set()
        self.keys: set[str] = set()
        config_maps.on_change(self._notice)

    async def record(self, member: str, *, revoking: bool) -> None:
        """Call before the enrolment is revoked."""
        holder = None
        with contextlib.suppress(ConfigError):  # A damaged record must not keep it from leaving.
            holder = self._enrolments.get(member).holder
        if holder is None:
            return
        departure = _Departure(member, holder.key if revoking else "")
        await self._change(lambda listed: [*(e for e in listed if e != departure), departure])

    async def note_return(self, member: str) -> None:
        """The name is in use again. The key that left stays refused."""
        if member in self.members:
            await self._change(
                lambda listed: [_Departure("", e.key) if e.member == member else e for e in listed]
            )

    async def _change(self, change: Callable[[list[_Departure]], list[_Departure]]) -> None:
        async with self._writing:
            self._load()
            listed = [each for each in change(self._listed) if each.member or each.key]
            data = {
                "format": _FORMAT,
                "members": msgspec.json.encode(listed[-_REMEMBERED:]).decode(),
            }
            metadata = Metadata(name=DEPARTURES_CONFIG_MAP, namespace=NAMESPACE)
            await self._config_maps.ensure(ConfigMap(metadata=metadata, data=data))
            self._load()

    def _notice(self, changed: Metadata) -> None:
        if (changed.namespace, changed.name) == (NAMESPACE, DEPARTURES_CONFIG_MAP):
            self._load()

    def _load(self) -> None:
        """One that cannot be read counts as missing, which removes nothing."""
        stored, self._listed = self._config_maps.get(DEPARTURES_CONFIG_MAP, NAMESPACE), []
        if stored and stored.data.get("format") == _FORMAT:
            with contextlib.suppress(msgspec.DecodeError):
                text = stored.data.get("members", "")
                self._listed = msgspec.json.decode(text, type=list[_Departure])
        self.members = {each.member for each in self._listed}
        self.keys = {each.key for each in self._listed}
