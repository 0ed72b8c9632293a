"""Reads inside a transaction, and so from one consistent state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, LargeBinary, bindparam, func, select

from muster_hub.inventory.schema import collections, labels, objects
from muster_kube.selectors import Operator, Requirement, matches
from muster_proto.batches import batches
from muster_proto.digests import digests
from muster_proto.kinds import KINDS, key_of

_JOINED = collections.join(objects, objects.c.collection == collections.c.id)
_OF_MEMBER = collections.c.member == bindparam("member")
_CONTENTS = (
    select(objects.c.namespace, objects.c.name, objects.c.data.cast(LargeBinary))
    .select_from(_JOINED)
    .where(_OF_MEMBER, collections.c.kind == bindparam("kind"))
)
_COUNT = select(func.count()).where(objects.c.collection == collections.c.id).scalar_subquery()
_COUNTS = select(collections.c.kind, _COUNT).where(_OF_MEMBER)


@dataclass(frozen=True, kw_only=True)
class Search:
    kind: str
    namespace: str = ""
    name: str = ""
    labels: tuple[Requirement, ...] = ()
    members: frozenset[str] = frozenset()
    """Empty means all."""

    def covers(self, member: str) -> bool:
        return not self.members or member in self.members

    def admits(self, data: bytes) -> bool:
        """For one object that has changed, what `find` decides for all."""
        if not (self.namespace or self.name or self.labels):
            return True
        meta = KINDS[self.kind].message.FromString(data).metadata
        named = self.namespace in ("", meta.namespace) and self.name in ("", meta.name)
        return named and matches(self.labels, meta.labels)


def find(db: Connection, search: Search) -> Iterator[tuple[str, list[bytes]]]:
    """Batches of one member's objects, ordered by member, namespace and name."""
    query = (
        select(collections.c.member, objects.c.data)
        .select_from(_JOINED)
        .where(collections.c.kind == search.kind, *map(_condition, search.labels))
        .order_by(collections.c.member, objects.c.namespace, objects.c.name)
    )
    if search.members:
        query = query.where(collections.c.member.in_(search.members))
    if search.namespace:
        query = query.where(objects.c.namespace == search.namespace)
    if search.name:
        query = query.where(objects.c.name == search.name)
    with db.execute(query.execution_options(yield_per=256)) as rows:
        for member, group in groupby(rows, key=lambda row: row[0]):
            for batch in batches(row[1] for row in group):
                yield member, batch


def _condition(requirement: Requirement) -> ColumnElement[bool]:
    sets = select(labels.c.label_set).where(labels.c.key == requirement.key)
    match requirement.operator:
        case Operator.IN | Operator.NOT_IN:
            sets = sets.where(labels.c.value.in_(requirement.values))
        case Operator.GREATER_THAN:
            sets = sets.where(labels.c.number > int(requirement.values[0]))
        case Operator.LESS_THAN:
            sets = sets.where(labels.c.number < int(requirement.values[0]))
    negated = requirement.operator in (Operator.NOT_IN, Operator.DOES_NOT_EXIST)
    return objects.c.label_set.not_in(sets) if negated else objects.c.label_set.in_(sets)


def differing(db: Connection, member: str, kind: str, theirs: Sequence[int]) -> list[int]:
    """Hashes the stored bytes themselves, so that damage on the hub's disk counts too."""
    rows = db.execute(_CONTENTS, {"member": member, "kind": kind})
    ours = digests(((key_of(space, name), data) for space, name, data in rows), len(theirs))
    return [bucket for bucket, digest in enumerate(theirs) if digest != ours[bucket]]


def counts(db: Connection, member: str) -> dict[str, int]:
    return {kind: count for kind, count in db.execute(_COUNTS, {"member": member})}  # noqa: C416


def members(db: Connection) -> set[str]:
    return set(db.scalars(select(collections.c.member)))
