"""What the agent holds under one parcel's name.

A bundle's is kept in a ConfigMap on the member. With it, an agent that restarts goes on repairing
without its hub, and knows what it may delete.
"""

import time
import zlib
from dataclasses import dataclass, field
from typing import Self

import msgspec
from google.protobuf.message import DecodeError

from muster_kube.errors import ConfigError
from muster_kube.formats import check_format
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata, Model
from muster_member.delivery.contests import Contest
from muster_member.delivery.sightings import Place, Sighting
from muster_member.names import LEDGER_LABEL, NAMESPACE
from muster_proto.delivery_pb2 import Parcel

_FORMAT = "1"


class Holding(Model, frozen=True, kw_only=True):
    place: Place
    uid: str
    revision: str
    manifest: str
    """A digest of what was last applied."""
    fields: str
    generation: int
    released: bool = False
    finished: bool = False
    """A Job that has completed. Its time to live may remove it, and it must not run again."""
    unsure: bool = False
    """A write has gone unanswered, and may have made an object with another UID."""


@dataclass
class Ledger:
    parcel: Parcel
    holdings: dict[str, Holding] = field(default_factory=dict)
    """By `Place.id`."""
    arrived: float = field(default_factory=time.monotonic)
    """When this process got the parcel. It is not stored, and nor is the rest."""
    begun: Parcel | None = None
    """That of the latest pass, which is stored in place of a newer one. So whatever has been
    made is in the stored holdings or the stored parcel, and a restart finds it."""
    recorded: set[str] = field(default_factory=set)
    """The IDs that the stored parcel is known to have."""
    seen: dict[str, Sighting] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    """The resourceVersion that the last write left."""
    contests: dict[str, Contest] = field(default_factory=dict)
    failures: int = 0
    is_answered: bool = False

    def drop(self, id: str) -> None:
        for table in (self.holdings, self.seen, self.versions, self.contests):
            table.pop(id, None)

    def config_map(self) -> ConfigMap:
        name, parcel = self.parcel.name, self.begun or self.parcel
        holdings = msgspec.json.encode([self.holdings[id] for id in sorted(self.holdings)])
        return ConfigMap(
            metadata=Metadata(
                name=ledger_name(name), namespace=NAMESPACE, labels={LEDGER_LABEL: ""}
            ),
            data={"format": _FORMAT},
            binary_data={
                "parcel": zlib.compress(parcel.SerializeToString(deterministic=True)),
                "holdings": zlib.compress(holdings),
            },
        )

    @classmethod
    def read(cls, stored: ConfigMap) -> Self:
        where = f"the ConfigMap {NAMESPACE}/{stored.metadata.name}"
        check_format(stored.data.get("format"), _FORMAT, where=where)
        try:
            parcel = Parcel.FromString(zlib.decompress(stored.binary_data["parcel"]))
            listed = zlib.decompress(stored.binary_data["holdings"])
            holdings = msgspec.json.decode(listed, type=list[Holding])
        except (KeyError, zlib.error, DecodeError, msgspec.DecodeError) as error:
            raise ConfigError(f"{where} is damaged") from error
        return cls(parcel, {holding.place.id: holding for holding in holdings})


def ledger_name(parcel: str) -> str:
    return f"parcel-{parcel}"
