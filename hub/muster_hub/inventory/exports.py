"""The part of the inventory that multi-cluster services are made from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select

from muster_hub.inventory.changes import Change
from muster_hub.inventory.schema import collections, members, objects, terms
from muster_proto.kinds import (
    ENDPOINT_SLICES,
    NAMESPACES,
    SERVICE_EXPORTS,
    SERVICES,
    key_of,
    kind_of,
    split_key,
)
from muster_proto.services import IMPORTED_NAME_LABEL, SERVICE_NAME_LABEL

EXPORTING = frozenset((SERVICE_EXPORTS.id, SERVICES.id, ENDPOINT_SLICES.id))
CONCERNED = EXPORTING | {NAMESPACES.id}

_HELD = select(collections.c.kind, collections.c.id).where(
    collections.c.member == bindparam("member"), collections.c.kind.in_(CONCERNED)
)
_SCOPE = select(members.c.kinds).where(members.c.member == bindparam("member"))
_IN_COLLECTION = objects.c.collection == bindparam("collection")
_KEYS = select(objects.c.namespace, objects.c.name).where(_IN_COLLECTION)
_ALL = select(objects.c.data).where(_IN_COLLECTION)
_IN_NAMESPACE = _IN_COLLECTION & (objects.c.namespace == bindparam("namespace"))
_NAMED = select(objects.c.name, objects.c.data).where(
    _IN_NAMESPACE, objects.c.name.in_(bindparam("names", expanding=True))
)
_SLICES = (
    select(terms.c.value, objects.c.data)
    .join(objects, objects.c.term_set == terms.c.term_set)
    .where(terms.c.kind == ENDPOINT_SLICES.id, terms.c.key == SERVICE_NAME_LABEL, _IN_NAMESPACE)
    .where(terms.c.value.in_(bindparam("names", expanding=True)))
)
_NAMES_AT_ONCE = 500


@dataclass(frozen=True)
class News:
    """What a write may have changed for services."""

    member: str
    keys: frozenset[str] = frozenset()
    outline: bool = False
    """Its exports or namespaces."""
    everything: bool = False


@dataclass(frozen=True, kw_only=True)
class Outline:
    """A member whose exports the hub knows, if only that it has none."""

    takes_part: bool = False
    exports: frozenset[str] = frozenset()
    namespaces: frozenset[str] | None = None
    """`None` if its agent config does not report them."""


@dataclass
class Holdings:
    """What one member has under one service's name."""

    export: bytes
    service: bytes | None = None
    slices: list[bytes] = field(default_factory=list)


def news_of(change: Change) -> News | None:
    member = change.member
    if change.is_rescoped or (change.known_or_forgotten | change.untold) & CONCERNED:
        return News(member, outline=True, everything=True)
    keys, outline = set(), False
    for kind, old, new in change.differences:
        outline |= kind == NAMESPACES.id or (kind == SERVICE_EXPORTS.id and None in (old, new))
        for data in filter(None, (old, new) if kind in EXPORTING else ()):
            meta = kind_of(kind).message.FromString(data).metadata
            if kind != ENDPOINT_SLICES.id:
                keys.add(key_of(meta.namespace, meta.name))
            elif IMPORTED_NAME_LABEL not in meta.labels:
                keys.add(key_of(meta.namespace, meta.labels.get(SERVICE_NAME_LABEL, "")))
    return News(member, frozenset(keys), outline) if keys or outline else None


def outline_of(db: Connection, member: str) -> Outline | None:
    """`None` while a list that it needs is missing."""
    listed = db.scalar(_SCOPE, {"member": member})
    if listed is None:
        return None
    scope = CONCERNED.intersection(listed.split())
    if SERVICE_EXPORTS.id not in scope:
        return Outline()
    held = _collections(db, member)
    if not held.keys() >= scope:
        return None
    exports, namespaces = db.execute(_KEYS, {"collection": held[SERVICE_EXPORTS.id]}), None
    keys = frozenset(key_of(*row) for row in exports if scope >= EXPORTING)
    if NAMESPACES.id in scope:
        found = db.scalars(_ALL, {"collection": held[NAMESPACES.id]})
        parsed = map(NAMESPACES.message.FromString, found)
        namespaces = frozenset(n.metadata.name for n in parsed if n.status.phase != "Terminating")
    return Outline(takes_part=True, exports=keys, namespaces=namespaces)


def holdings_of(db: Connection, member: str, keys: Iterable[str]) -> Mapping[str, Holdings]:
    """Only for the keys that it has an export under."""
    held, found = _collections(db, member), dict[str, Holdings]()
    for namespace, names in _by_namespace(keys) if held.keys() >= EXPORTING else ():
        where = {"namespace": namespace, "names": names}
        exports = db.execute(_NAMED, where | {"collection": held[SERVICE_EXPORTS.id]})
        named = {name: Holdings(data) for name, data in exports}
        where["names"] = list(named)
        for name, data in db.execute(_NAMED, where | {"collection": held[SERVICES.id]}):
            named[name].service = data
        for name, data in db.execute(_SLICES, where | {"collection": held[ENDPOINT_SLICES.id]}):
            named[name].slices.append(data)
        found |= {key_of(namespace, name): holdings for name, holdings in named.items()}
    return found


def _collections(db: Connection, member: str) -> dict[str, int]:
    return dict(db.execute(_HELD, {"member": member}).all())


def _by_namespace(keys: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    grouped = defaultdict(list)
    for namespace, name in map(split_key, keys):
        grouped[namespace].append(name)
    for namespace, names in grouped.items():
        for start in range(0, len(names), _NAMES_AT_ONCE):
            yield namespace, names[start : start + _NAMES_AT_ONCE]
