"""Applies the edits of any number of members inside one transaction.

A statement costs far more than a row, so consecutive updates share theirs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    Connection,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    or_,
    select,
    update,
)

from muster_hub.inventory import scanning
from muster_hub.inventory.changes import Change, Difference
from muster_hub.inventory.edits import Announce, Claim, Edit, Evict, Replace, Retain, Seat, Update
from muster_hub.inventory.errors import BadReport, Fenced, check_size
from muster_hub.inventory.schema import about, collections, members, objects, receipts, terms
from muster_hub.inventory.stores.store import Inserting, Prepared
from muster_hub.inventory.writing.rows import Row, Rows
from muster_proto.digests import bucket_of
from muster_proto.kinds import key_of, split_key

_Key = tuple[int, str, str]
_KEY = objects.c.collection, objects.c.namespace, objects.c.name
_KEYS_AT_ONCE = 16
_ROWS_IN_CACHE = 256  # The pages of so many are still cached when the second statement comes.
_REMEMBERED_TERM_SETS = 100_000


def _is_object(number: int = 0) -> Any:
    return and_(*(column == bindparam(f"{column.name}_{number}") for column in _KEY))


def _overwrite_data(new: Any) -> Any:
    return new.on_conflict_do_update(index_elements=_KEY, set_={"data": new.excluded.data})


def _reindex(new: Any) -> Any:
    changing = {name: new.excluded[name] for name in ("term_set", "anchor")}
    differs = or_(*(objects.c[name].is_distinct_from(to) for name, to in changing.items()))
    return new.on_conflict_do_update(index_elements=_KEY, set_=changing, where=differs)


_IN_COLLECTION = objects.c.collection == bindparam("collection")
_OF_MEMBER = members.c.member == bindparam("of")
_NAMED: Any = bindparam("names", expanding=True)
# Shared by every writer, so that terms are never dropped between a look at them and their use.
_ABOUT = select(about.c.epoch, about.c.tidied).with_for_update(read=True)
_SEATS = (
    select(members.c.member, members.c.cluster_id, members.c.session, members.c.version)
    .where(members.c.member.in_(_NAMED))
    .order_by(members.c.member)
    .with_for_update()
)
_COLLECTIONS = select(collections.c.member, collections.c.kind, collections.c.id).where(
    collections.c.member.in_(_NAMED), collections.c.kind.in_(bindparam("kinds", expanding=True))
)
_ENTER = Inserting(members, lambda new: new.on_conflict_do_nothing())
_COUNT_COMMIT = (
    update(members).values(version=members.c.version + 1).where(members.c.member.in_(_NAMED))
)
_SET_KINDS = Prepared(lambda _: update(members).values(kinds=bindparam("to")).where(_OF_MEMBER))
_SET_PRESENCE = Prepared(
    lambda _: update(members).values(presence=bindparam("to")).where(_OF_MEMBER)
)
_HELD = Prepared(
    lambda _: select(collections.c.kind, collections.c.id).where(
        collections.c.member == bindparam("member")
    )
)
_ADD_COLLECTION = insert(collections)  # Without RETURNING, which SQLite has only from 3.35.
_SIZE = Prepared(
    lambda _: select(func.count(), func.sum(func.length(objects.c.data))).where(_IN_COLLECTION)
)
_GET = Prepared(
    lambda _: select(*_KEY, objects.c.data).where(or_(*map(_is_object, range(_KEYS_AT_ONCE))))
)
# Apart, because SQLite rewrites the index of any column that is set, and most changes need none.
_PUT = Inserting(objects, _overwrite_data)
_REINDEX = Inserting(objects, _reindex)
_ADD = Inserting(objects, lambda new: new.on_conflict_do_nothing())
_DELETE = Prepared(lambda _: delete(objects).where(_is_object()))
_PUT_TERMS = Inserting(terms, lambda new: new.on_conflict_do_nothing())
_PUT_RECEIPT = Inserting(receipts, lambda new: new)
_DELETE_RECEIPT = Prepared(
    lambda _: delete(receipts).where(
        receipts.c.member == bindparam("of"), receipts.c.name == bindparam("called")
    )
)


@dataclass
class KnownTerms:
    """The term sets that earlier commits have stored, which need not be written again."""

    as_of: tuple[str, int] | None = None
    stored: set[int] = field(default_factory=set)


@dataclass
class _Standing:
    cluster_id: str
    session: str
    version: int
    is_written: bool = False


class Writer:
    def __init__(
        self,
        db: Connection,
        *,
        observes: Callable[[str, str], bool] = lambda member, kind: False,
        difference_bytes: float = float("inf"),
        known: KnownTerms | None = None,
    ) -> None:
        """Differences cost a read, so they are only for what someone `observes`."""
        self._db = db
        self._is_observed = observes
        self._difference_bytes = difference_bytes
        self._known = known = known or KnownTerms()
        as_of = tuple(db.execute(_ABOUT).one())
        if as_of != known.as_of or len(known.stored) > _REMEMBERED_TERM_SETS:
            known.as_of, known.stored = as_of, set()
        self._rows = Rows(known.stored)
        self._standings: dict[str, _Standing] = {}
        self._collections: dict[tuple[str, str], int] = {}
        self._claimed: set[str] = set()
        self._pending: dict[_Key, Row | None] = {}
        self._watched: dict[_Key, tuple[str, Change]] = {}
        self._sizes: dict[int, int] = {}  # Of each change's differences, by its identity.

    def apply(self, edits: Sequence[tuple[Seat, Edit]]) -> list[Change | Fenced]:
        """Any other failure spoils the whole transaction."""
        self._load(edits)
        results = [self._fence(seat, edit) or self._apply(seat, edit) for seat, edit in edits]
        self._flush()
        # In one order, or two replicas could each wait for a row that the other has written.
        _PUT_TERMS.run(self._db, sorted(self._rows.new_terms))
        if written := [name for name, each in self._standings.items() if each.is_written]:
            self._db.execute(_COUNT_COMMIT, {"names": written})
        return results

    def committed(self) -> None:
        self._known.stored.update(row[-1] for row in self._rows.new_terms)

    def _load(self, edits: Sequence[tuple[Seat, Edit]]) -> None:
        entering = {
            (seat.member, seat.cluster_id, "", 0, None, None, None)
            for seat, edit in edits
            if isinstance(edit, Claim) or not (seat.session or isinstance(edit, Evict))
        }
        _ENTER.run(self._db, sorted(entering, key=lambda row: row[0]))
        names = list({seat.member for seat, _ in edits})
        for member, *standing in self._db.execute(_SEATS, {"names": names}) if names else ():
            self._standings[member] = _Standing(*standing)
        if kinds := list({edit.kind for _, edit in edits if isinstance(edit, Replace | Update)}):
            found = self._db.execute(_COLLECTIONS, {"names": names, "kinds": kinds})
            self._collections = {(member, kind): id for member, kind, id in found}

    def _fence(self, seat: Seat, edit: Edit) -> Fenced | None:
        if isinstance(edit, Claim) or not seat.session:
            return None
        standing = self._standings.get(seat.member)
        if standing is None:
            return Fenced(by_newer=False)
        if standing.session != seat.session:
            is_later = standing.is_written or standing.version > seat.version > 0
            return Fenced(by_newer=is_later and bool(standing.session))
        # Any other version means a database that was restored, or a commit whose answer was lost.
        in_step = standing.version == seat.version or seat.session in self._claimed
        is_farewell = seat.is_vacated and isinstance(edit, Announce)
        return None if in_step or is_farewell else Fenced(by_newer=False)

    def _apply(self, seat: Seat, edit: Edit) -> Change:
        member, standing = seat.member, self._standings.get(seat.member)
        is_unchecked = isinstance(edit, Claim) or not seat.session
        is_other = is_unchecked and standing is not None and standing.cluster_id != seat.cluster_id
        if standing is None or (isinstance(edit, Evict) and not is_other):
            return Change(member, 0)
        change = Change(member, standing.version + 1)
        standing.is_written = True
        if not isinstance(edit, Update | Announce):
            self._flush()
        if is_other:
            self._evict(seat, standing, change)
        change.has_objects = isinstance(edit, Update) or (
            isinstance(edit, Replace) and bool(edit.wanted)
        )
        match edit:
            case Claim():
                standing.session = seat.session
                self._claimed.add(seat.session)
                self._set(member, session=seat.session, presence=edit.presence)
                change.announcement = Announce(edit.presence, {}) if edit.presence else None
            case Announce():
                self._announce(member, edit)
                change.announcement = edit
            case Retain():
                self._retain(member, edit.kinds, change)
                _SET_KINDS.run(self._db, [(" ".join(sorted(edit.kinds)), member)])
            case Replace():
                self._replace(member, edit, change)
            case Update():
                self._update(member, edit, change)
        return change

    def _set(self, member: str, **values: object) -> None:
        self._db.execute(update(members).where(_OF_MEMBER), {"of": member} | values)

    def _evict(self, seat: Seat, standing: _Standing, change: Change) -> None:
        member, blank = seat.member, dict.fromkeys(("kinds", "presence", "has_receipts"))
        standing.cluster_id, standing.session = seat.cluster_id, ""
        self._set(member, cluster_id=seat.cluster_id, session="", **blank)
        self._db.execute(delete(receipts).where(receipts.c.member == member))
        self._retain(member, frozenset(), change)
        change.is_evicted = True

    def _announce(self, member: str, edit: Announce) -> None:
        _SET_PRESENCE.run(self._db, [(edit.presence, member)])
        if edit.is_whole:
            self._set(member, has_receipts=True)
            self._db.execute(delete(receipts).where(receipts.c.member == member))
        else:
            _DELETE_RECEIPT.run(self._db, [(member, name) for name in edit.receipts])
        kept = [(member, name, data) for name, data in edit.receipts.items() if data is not None]
        _PUT_RECEIPT.run(self._db, kept)

    def _retain(self, member: str, kinds: frozenset[str], change: Change) -> None:
        change.is_rescoped = True
        for kind, collection in _HELD.rows(self._db, member):
            if kind not in kinds:
                self._stage_deletes(kind, collection, scanning.keys(self._db, collection), change)
                self._flush()
                self._db.execute(delete(collections).where(collections.c.id == collection))
                self._collections.pop((member, kind), None)
                change.known_or_forgotten.add(kind)

    def _replace(self, member: str, edit: Replace, change: Change) -> None:
        kind, gone = edit.kind, set[str]()
        if (collection := self._collections.get((member, kind))) is None:
            if not edit.is_whole:
                raise _lost(kind)
            new = {"member": member, "kind": kind}
            key = self._db.execute(_ADD_COLLECTION, new).inserted_primary_key
            assert key
            collection = key[0]
            self._collections[member, kind] = collection
            change.known_or_forgotten.add(kind)
        elif edit.wanted:
            keys = scanning.keys(self._db, collection)
            gone = {key for key in keys if bucket_of(key, edit.buckets) in edit.wanted}
        if edit.names:
            named = update(collections).where(collections.c.id == collection)
            self._db.execute(named.values(names=edit.names))
            change.named = kind
        is_new = kind in change.known_or_forgotten
        for batch in edit.batches:
            rows = self._rows.of(kind, collection, batch)
            if gone:
                gone.difference_update(key_of(row[1], row[2]) for row in rows)
            if is_new:
                _ADD.run(self._db, rows)
                for row in rows if self._observes(kind, change) else ():
                    self._note(change, Difference(kind, None, row[-1]))
            else:
                self._stage(kind, ((row[:3], row) for row in rows), change)
                self._flush()
        self._stage_deletes(kind, collection, gone, change)
        if edit.wanted and not is_new:  # The intake has measured a whole one.
            self._check_limits(kind, collection)

    def _update(self, member: str, edit: Update, change: Change) -> None:
        if (collection := self._collections.get((member, edit.kind))) is None:
            raise _lost(edit.kind)
        rows = self._rows.of(edit.kind, collection, edit.objects)
        self._stage(edit.kind, ((row[:3], row) for row in rows), change)
        self._stage_deletes(edit.kind, collection, edit.deleted, change)
        if edit.check_limits:
            self._check_limits(edit.kind, collection)

    def _stage_deletes(self, kind: str, collection: int, keys: Iterable[str], to: Change) -> None:
        self._stage(kind, (((collection, *split_key(key)), None) for key in keys), to)

    def _stage(self, kind: str, rows: Iterable[tuple[_Key, Row | None]], change: Change) -> None:
        observed = self._observes(kind, change)
        for key, row in rows:
            if key in self._pending:
                self._flush()
            self._pending[key] = row
            if observed:
                self._watched[key] = kind, change

    def _flush(self) -> None:
        pending, watched, self._pending, self._watched = self._pending, self._watched, {}, {}
        keys, olds = list(watched), {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            some += [(0, "", "")] * (_KEYS_AT_ONCE - len(some))
            found = _GET.rows(self._db, *(part for key in some for part in key))
            olds.update({tuple(row[:3]): row[3] for row in found})
        for key, (kind, change) in watched.items():
            old, new = olds.get(key), row[-1] if (row := pending[key]) else None
            if old != new:
                self._note(change, Difference(kind, old, new))
        rows = [row for row in pending.values() if row]
        for start in range(0, len(rows), _ROWS_IN_CACHE):
            near = rows[start : start + _ROWS_IN_CACHE]
            _PUT.run(self._db, near)
            _REINDEX.run(self._db, [(*row[:-1], b"") for row in near])
        _DELETE.run(self._db, [key for key, row in pending.items() if not row])

    def _observes(self, kind: str, change: Change) -> bool:
        return self._is_observed(change.member, kind) and kind not in change.untold

    def _note(self, change: Change, difference: Difference) -> None:
        size = len(difference.old or b"") + len(difference.new or b"")
        self._sizes[id(change)] = total = self._sizes.get(id(change), 0) + size
        if total <= self._difference_bytes:
            change.differences.append(difference)
        else:
            change.untold.update((difference.kind, *(each.kind for each in change.differences)))
            change.differences.clear()

    def _check_limits(self, kind: str, collection: int) -> None:
        self._flush()
        [(count, size)] = _SIZE.rows(self._db, collection)
        check_size(kind, count, size or 0)


def _lost(kind: str) -> BadReport:
    """The file was replaced. Half a list must not pass for a whole one."""
    return BadReport(f"the hub no longer has the snapshot of {kind}")


def drop_unused_terms(db: Connection) -> None:
    db.execute(update(about).values(tidied=about.c.tidied + 1))
    db.execute(delete(terms).where(~exists().where(objects.c.term_set == terms.c.term_set)))
