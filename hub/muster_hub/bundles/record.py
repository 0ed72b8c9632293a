"""What the hub must remember of a bundle: one ConfigMap, whatever the size of the fleet."""

import zlib
from datetime import datetime
from typing import Self

import msgspec
import structlog

from muster_hub.names import BUNDLE_LABEL, NAMESPACE
from muster_kube.formats import check_format
from muster_kube.models import ConfigMap
from muster_kube.resource import Metadata, Model

log = structlog.get_logger()

_FORMAT = "1"
# Compressed, so that 10,000 members of the longest names take a third of a ConfigMap.
_KEY = "record.json.z"


class Position(Model, frozen=True, kw_only=True):
    """How far one change has come through the stages."""

    token: str = ""
    passed: tuple[str, ...] = ()
    approved: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    """Some of the members that have halted it."""
    soaking_since: datetime | None = None
    members: tuple[str, ...] = ()
    """For a removal: those that it is about, with the ones that it has finished with."""


class Removal(Model, frozen=True, kw_only=True):
    """An order that stands until its member has carried it out."""

    delete: bool = False
    everything: bool = False
    protected: bool = False


class Record(Model, frozen=True, kw_only=True):
    assigned: dict[str, str] = msgspec.field(default_factory=dict)
    """The revision that each member is to have."""
    removals: dict[str, Removal] = msgspec.field(default_factory=dict)
    unpruned: tuple[str, ...] = ()
    """Chosen again before they heard of a release, which must still not become a deletion."""
    revisions: tuple[str, ...] = ()
    """Those that this record has sent. Only what came with them can be pruned."""
    stable: str = ""
    """The last revision to have passed every stage."""
    rollout: Position = Position()
    removal: Position = Position()

    @classmethod
    def read(cls, stored: ConfigMap) -> Self:
        where = f"the ConfigMap {NAMESPACE}/{stored.metadata.name}"
        check_format(stored.data.get("format"), _FORMAT, where=where)
        try:
            return msgspec.json.decode(zlib.decompress(stored.binary_data[_KEY]), type=cls)
        except (KeyError, zlib.error, msgspec.DecodeError) as error:
            log.warning("a damaged record counts as missing", record=where, error=str(error))
            return cls()

    def config_map(self, bundle: str) -> ConfigMap:
        labels = {BUNDLE_LABEL: bundle}
        return ConfigMap(
            metadata=Metadata(name=record_name(bundle), namespace=NAMESPACE, labels=labels),
            data={"format": _FORMAT},
            binary_data={_KEY: zlib.compress(msgspec.json.encode(self, order="sorted"))},
        )


def record_name(bundle: str) -> str:
    return f"bundle-{bundle}"
