"""What the hub itself asks of the inventory."""

from collections.abc import Sequence

from sqlalchemy import Connection, LargeBinary, bindparam, func, select, union

from muster_hub.inventory.schema import collections, objects, scopes
from muster_proto.digests import digests
from muster_proto.kinds import DECLARED, Kind, Reported, key_of, kind_of
from muster_proto.names_pb2 import Names

_JOINED = collections.join(objects, objects.c.collection == collections.c.id)
_OF_MEMBER = collections.c.member == bindparam("member")
_CONTENTS = (
    select(objects.c.namespace, objects.c.name, objects.c.data.cast(LargeBinary))
    .select_from(_JOINED)
    .where(_OF_MEMBER, collections.c.kind == bindparam("kind"))
)
_COUNT = select(func.count()).where(objects.c.collection == collections.c.id).scalar_subquery()
_COUNTS = select(collections.c.kind, _COUNT).where(_OF_MEMBER)


def differing(db: Connection, member: str, kind: str, theirs: Sequence[int]) -> list[int]:
    """Hashes the stored bytes themselves, so that damage on the hub's disk counts too."""
    rows = db.execute(_CONTENTS, {"member": member, "kind": kind})
    ours = digests(((key_of(space, name), data) for space, name, data in rows), len(theirs))
    return [bucket for bucket, digest in enumerate(theirs) if digest != ours[bucket]]


def counts(db: Connection, member: str) -> dict[str, int]:
    return {kind: count for kind, count in db.execute(_COUNTS, {"member": member})}  # noqa: C416


def members(db: Connection) -> set[str]:
    return set(db.scalars(union(select(scopes.c.member), select(collections.c.member))))


def other_kinds(db: Connection) -> list[Kind[Reported]]:
    """The kinds that are not built in, once for each set of names that members know them by."""
    query = select(collections.c.kind, collections.c.names)
    query = query.where(collections.c.kind.not_in(DECLARED))
    return [kind_of(kind, Names.FromString(names)) for kind, names in db.execute(query.distinct())]
