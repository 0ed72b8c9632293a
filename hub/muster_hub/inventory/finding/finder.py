"""Finds the objects that a search admits, inside one transaction.

The plan is chosen here, because a database cannot know how rare a label is. Each index that applies
is tried for a few thousand rows. The first that has no more than that gives the candidates; if none
does, the answer is a large share of the kind anyway, and it is read in order.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    exists,
    func,
    intersect,
    select,
)

from muster_hub.inventory.finding.search import Search
from muster_hub.inventory.schema import collections, objects, terms
from muster_hub.inventory.terms import IMAGE, PHASE, UNHEALTHY
from muster_kube.syntax.selectors import Operator
from muster_proto.batches import batches
from muster_proto.kinds import ENDPOINT_SLICES, PODS

_FEW = 5000


def find(db: Connection, search: Search) -> Iterator[tuple[str, list[bytes]]]:
    """Batches of one member's objects, ordered by member, namespace and name."""
    candidates = None if search.wants_unserved else _by_index(db, search)
    if candidates is None:
        candidates = _in_order(db, search)
    for member, group in groupby(candidates, key=lambda row: row[0]):
        for batch in batches(filter(search.admits, (row[1] for row in group))):
            yield member, batch


def _by_index(db: Connection, search: Search) -> Iterable[tuple[str, bytes]] | None:
    for condition in _indexed(search):
        sample = select(objects.c.collection).where(condition).limit(_FEW + 1).subquery()
        if db.execute(select(func.count()).select_from(sample)).scalar_one() > _FEW:
            continue
        held = select(collections.c.id, collections.c.member).where(*_collections(search))
        members = dict(db.execute(held).all())
        columns = objects.c.collection, objects.c.namespace, objects.c.name, objects.c.data
        rows = sorted(
            (members[collection], namespace, name, data)
            for collection, namespace, name, data in db.execute(select(*columns).where(condition))
            if collection in members
        )
        return [(member, data) for member, _, _, data in rows]
    return None


def _indexed(search: Search) -> Iterator[ColumnElement[bool]]:
    if (name := search.required("metadata.name")) is not None:
        yield objects.c.name == name
    if (node := search.required("spec.nodeName")) is not None:
        yield objects.c.anchor == node
    if (term_sets := _term_sets(search)) is not None:
        yield objects.c.term_set.in_(term_sets)


def _in_order(db: Connection, search: Search) -> Iterator[tuple[str, bytes]]:
    query = (
        select(collections.c.member, objects.c.data)
        .join(objects, objects.c.collection == collections.c.id)
        .where(*_collections(search))
        .order_by(collections.c.member, objects.c.namespace, objects.c.name)
    )
    if (namespace := search.required("metadata.namespace")) is not None:
        query = query.where(objects.c.namespace == namespace)
    # As expressions, these are filters. As bare columns, they would lure the planner to an index.
    for field, column in (("metadata.name", objects.c.name), ("spec.nodeName", objects.c.anchor)):
        if (value := search.required(field)) is not None:
            query = query.where(column + "" == value)
    if (term_sets := _term_sets(search)) is not None:
        query = query.where((objects.c.term_set + 0).in_(term_sets))
    if search.wants_unserved:
        query = _unserved(query)
    with db.execute(query.execution_options(yield_per=256)) as rows:
        yield from rows


def _unserved(services: Select[str, bytes]) -> Select[str, bytes]:
    """A member whose slices are unknown has no row, rather than all of its Services."""
    held, slices = collections.alias(), objects.alias()
    key = objects.c.namespace + "/" + objects.c.name
    return services.join(
        held, (held.c.kind == ENDPOINT_SLICES.id) & (held.c.member == collections.c.member)
    ).where(~exists().where(slices.c.anchor == key, slices.c.collection == held.c.id))


def _collections(search: Search) -> Iterator[ColumnElement[bool]]:
    yield collections.c.kind == search.kind.id
    if search.members is not None:
        yield collections.c.member.in_(search.members)


def _term_sets(search: Search) -> CompoundSelect[int] | None:
    """The sets that have every term which the search calls for; `None` if it calls for none."""
    wanted: list[tuple[str, tuple[str, ...]]] = [
        (each.key, each.values if each.operator is Operator.IN else ())
        for each in search.labels
        if each.operator not in (Operator.NOT_IN, Operator.DOES_NOT_EXIST)
    ]
    if search.image:
        wanted.append((IMAGE, search.image.terms[-1:]))
    if search.kind is PODS and (phase := search.required("status.phase")) is not None:
        wanted.append((PHASE, (phase,)))
    if search.unhealthy and not search.wants_unserved:
        wanted.append((UNHEALTHY, ()))
    of_kind = select(terms.c.term_set).where(terms.c.kind == search.kind.id)
    sets = [
        of_kind.where(terms.c.key == key, *([terms.c.value.in_(values)] if values else ()))
        for key, values in wanted
    ]
    return intersect(*sets) if sets else None
