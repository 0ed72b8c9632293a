"""What the hub itself asks of the inventory."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, select, union

from muster_hub.inventory import schema
from muster_hub.inventory.errors import check_size
from muster_hub.inventory.scanning import contents
from muster_hub.inventory.schema import collections, objects, receipts
from muster_hub.inventory.stores.store import Prepared
from muster_proto.digests import digests
from muster_proto.kinds import DECLARED, Kind, Reported, kind_of
from muster_proto.names_pb2 import Names

_SEATS = schema.members.c
_OF_MEMBER = collections.c.member == bindparam("member")
_COUNT = select(func.count()).where(objects.c.collection == collections.c.id).scalar_subquery()
_COUNTS = Prepared(lambda _: select(collections.c.kind, _COUNT).where(_OF_MEMBER))


class Announced(NamedTuple):
    version: int
    presence: bytes | None
    receipts: dict[str, bytes] | None


def differing(db: Connection, member: str, kind: str, theirs: Sequence[int]) -> list[int]:
    """Hashes the stored bytes themselves, so that damage on the hub's disk counts too."""
    ours, count, size = [0] * len(theirs), 0, 0
    for page in contents(db, member, kind):
        count, size = count + len(page), size + sum(len(data) for _, data in page)
        digests(page, len(theirs), onto=ours)
    wanted = [bucket for bucket, digest in enumerate(theirs) if digest != ours[bucket]]
    if not wanted:  # Otherwise the write that follows measures it.
        check_size(kind, count, size)
    return wanted


def counts(db: Connection, member: str) -> dict[str, int]:
    return dict(_COUNTS.rows(db, member))


def members(db: Connection) -> set[str]:
    scoped = select(_SEATS.member).where(_SEATS.kinds.is_not(None))
    return set(db.scalars(union(scoped, select(collections.c.member))))


def versions(db: Connection) -> dict[str, int]:
    return dict(db.execute(select(_SEATS.member, _SEATS.version)).all())


def announced(db: Connection) -> dict[str, Announced]:
    """By member: what its newest session has told other replicas."""
    seats = select(_SEATS.member, _SEATS.version, _SEATS.presence, _SEATS.has_receipts)
    found = {
        member: Announced(version, presence, {} if has_receipts else None)
        for member, version, presence, has_receipts in db.execute(seats)
    }
    for member, name, data in db.execute(select(receipts)):
        if (held := found[member].receipts) is not None:
            held[name] = data
    return found


def other_kinds(db: Connection) -> list[Kind[Reported]]:
    """The kinds that are not built in, once for each set of names that members know them by."""
    query = select(collections.c.kind, collections.c.names)
    query = query.where(collections.c.kind.not_in(DECLARED))
    return [kind_of(kind, Names.FromString(names)) for kind, names in db.execute(query.distinct())]
