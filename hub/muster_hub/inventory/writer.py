"""Applies edits inside a transaction."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select, update
from sqlalchemy.dialects.sqlite import insert as upsert

from muster_hub.inventory.edits import Edit, Evict, Replace, Retain, Update
from muster_hub.inventory.errors import BadReport
from muster_hub.inventory.schema import collections, objects, scopes, terms
from muster_hub.inventory.terms import Terms, anchor_of, terms_of
from muster_proto.digests import bucket_of
from muster_proto.kinds import key_of, kind_of, split_key
from muster_proto.limits import BYTES_PER_KIND, OBJECTS_PER_KIND

_HELD_BY = collections.c.member == bindparam("member")
_IN_COLLECTION = objects.c.collection == bindparam("collection")
_IS_OBJECT = (
    _IN_COLLECTION
    & (objects.c.namespace == bindparam("namespace"))
    & (objects.c.name == bindparam("name"))
)
_COLLECTION = select(collections.c.id).where(_HELD_BY, collections.c.kind == bindparam("kind"))
_NAMES = select(objects.c.namespace, objects.c.name).where(_IN_COLLECTION)
_SIZE = select(func.count(), func.sum(func.length(objects.c.data))).where(_IN_COLLECTION)
_GET = select(objects.c.data).where(_IS_OBJECT)
_DELETE = delete(objects).where(_IS_OBJECT)
_INSERT = upsert(objects)
_PUT = _INSERT.on_conflict_do_update(
    index_elements=["collection", "namespace", "name"],
    set_={name: _INSERT.excluded[name] for name in ("term_set", "anchor", "data")},
)
_PUT_TERMS = upsert(terms).on_conflict_do_nothing()


class Difference(NamedTuple):
    kind: str
    old: bytes | None
    new: bytes | None


class Writer:
    def __init__(
        self, connection: Connection, member: str, cluster_id: str, *, observed: frozenset[str]
    ) -> None:
        """Differences are worked out only for the `observed` kinds, since that costs a read."""
        self._db = connection
        self._member = member
        self._cluster_id = cluster_id
        self._observed = observed
        self._term_sets: dict[Terms, int] = {}
        self._new_terms: list[dict[str, object]] = []
        self.differences: list[Difference] = []
        self.known_or_forgotten: set[str] = set()
        """The kinds that went from unknown to known, or back. An empty one has no differences."""

    def apply(self, edit: Edit) -> None:
        match edit:
            case Retain():
                self._retain(edit.kinds)
                self._db.execute(delete(scopes).where(scopes.c.member == self._member))
                scope = {"cluster_id": self._cluster_id, "kinds": " ".join(sorted(edit.kinds))}
                self._db.execute(insert(scopes).values(member=self._member, **scope))
            case Evict():
                self._retain(None)
                theirs = scopes.c.member == self._member, scopes.c.cluster_id != self._cluster_id
                self._db.execute(delete(scopes).where(*theirs))
            case Replace():
                self._replace(edit)
            case Update():
                self._update(edit)

    def _retain(self, kinds: frozenset[str] | None) -> None:
        held = select(collections.c.id, collections.c.kind, collections.c.cluster_id)
        for collection, kind, cluster_id in self._db.execute(
            held.where(collections.c.member == self._member)
        ).all():
            if (kinds is not None and kind not in kinds) or cluster_id != self._cluster_id:
                self._delete(kind, collection, self._keys(collection))
                self._db.execute(delete(collections).where(collections.c.id == collection))
                self.known_or_forgotten.add(kind)

    def _replace(self, edit: Replace) -> None:
        collection = self._collection(edit.kind)
        if collection is None:
            if not edit.is_whole:
                raise _lost(edit.kind)
            new = insert(collections).values(
                member=self._member, kind=edit.kind, cluster_id=self._cluster_id
            )
            collection = self._db.execute(new.returning(collections.c.id)).scalar_one()
            self.known_or_forgotten.add(edit.kind)
        if edit.names:
            named = update(collections).where(collections.c.id == collection)
            self._db.execute(named.values(names=edit.names))
        if not edit.wanted:
            self._check_limits(edit.kind, collection)
            return
        gone = {
            key for key in self._keys(collection) if bucket_of(key, edit.buckets) in edit.wanted
        }
        for batch in edit.batches:
            gone.difference_update(self._put(edit.kind, collection, batch))
        self._delete(edit.kind, collection, gone)
        self._check_limits(edit.kind, collection)

    def _update(self, edit: Update) -> None:
        collection = self._collection(edit.kind)
        if collection is None:
            raise _lost(edit.kind)
        self._put(edit.kind, collection, edit.objects)
        self._delete(edit.kind, collection, edit.deleted)
        if edit.check_limits:
            self._check_limits(edit.kind, collection)

    def _put(self, kind: str, collection: int, batch: Sequence[bytes]) -> list[str]:
        parse, rows, keys = kind_of(kind).message.FromString, [], []
        for data in batch:
            try:
                parsed = parse(data)
                meta = parsed.metadata
                namespace, name = meta.namespace, meta.name
                if not name or "/" in name or "/" in namespace:
                    raise ValueError("it has no valid name")
                term_set = self._term_set(kind, terms_of(parsed))
            except (DecodeError, ValueError, TypeError) as error:
                raise BadReport(f"one of the {kind} is malformed: {error}") from error
            row = {"collection": collection, "namespace": namespace, "name": name}
            if kind in self._observed:
                old = None if kind in self.known_or_forgotten else self._db.scalar(_GET, row)
                if old != data:
                    self.differences.append(Difference(kind, old, data))
            rows.append(row | {"term_set": term_set, "anchor": anchor_of(parsed), "data": data})
            keys.append(key_of(namespace, name))
        if rows:
            self._db.execute(_PUT, rows)
        if self._new_terms:
            self._db.execute(_PUT_TERMS, self._new_terms)
            self._new_terms = []
        return keys

    def _delete(self, kind: str, collection: int, keys: Iterable[str]) -> None:
        rows = [
            {"collection": collection, "namespace": namespace, "name": name}
            for namespace, name in map(split_key, keys)
        ]
        if kind in self._observed:
            olds = (self._db.scalar(_GET, row) for row in rows)
            self.differences += (Difference(kind, old, None) for old in olds if old is not None)
        if rows:
            self._db.execute(_DELETE, rows)

    def _term_set(self, kind: str, found: Terms) -> int:
        if (term_set := self._term_sets.get(found)) is None:
            if not all(isinstance(text, str) for term in found for text in term):
                raise ValueError("a label is not UTF-8")
            # A cryptographic hash, so that no member can choose the terms of another's objects.
            digest = hashlib.blake2b(msgspec.json.encode([kind, sorted(found)])).digest()
            self._term_sets[found] = term_set = int.from_bytes(digest[:8], signed=True)
            self._new_terms += (
                {"kind": kind, "key": key, "value": value, "term_set": term_set}
                for key, value in found
            )
        return term_set

    def _collection(self, kind: str) -> int | None:
        found: int | None = self._db.scalar(_COLLECTION, {"member": self._member, "kind": kind})
        return found

    def _keys(self, collection: int) -> list[str]:
        names = self._db.execute(_NAMES, {"collection": collection})
        return [key_of(namespace, name) for namespace, name in names]

    def _check_limits(self, kind: str, collection: int) -> None:
        count, size = self._db.execute(_SIZE, {"collection": collection}).one()
        check_size(kind, count, size or 0)


def _lost(kind: str) -> BadReport:
    """The file was replaced. Half a list must not pass for a whole one."""
    return BadReport(f"the hub no longer has the snapshot of {kind}")


def check_size(kind: str, count: int, size: int) -> None:
    if count > OBJECTS_PER_KIND or size > BYTES_PER_KIND:
        raise BadReport(
            f"the {kind} are over the limit of {OBJECTS_PER_KIND} objects and "
            f"{BYTES_PER_KIND} bytes. Narrow them in the agent config"
        )


def drop_unused_terms(connection: Connection) -> None:
    in_use = exists().where(objects.c.term_set == terms.c.term_set)
    connection.execute(delete(terms).where(~in_use))
