"""Reads a whole collection, a page of rows to each value.

Python's sqlite3 lets go of the interpreter for each row that it fetches. Beside a busy event loop,
getting it back costs several times what the row does.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from sqlalchemy import (
    Connection,
    LargeBinary,
    String,
    bindparam,
    func,
    literal_column,
    select,
    tuple_,
)

from muster_hub.inventory.schema import collections, objects
from muster_hub.inventory.stores.store import Prepared
from muster_proto.kinds import key_of

_PAGE = 512
_SLASH: Any = literal_column("'/'")  # No namespace or name has one.


def _joined(dialect: str, column: Any, separator: Any) -> Any:
    return (func.group_concat if dialect == "sqlite" else func.string_agg)(column, separator)


def _joined_keys(dialect: str, rows: Any) -> Any:
    return _joined(dialect, rows.c.namespace.concat(_SLASH).concat(rows.c.name), _SLASH)


def _page(dialect: str) -> Any:
    of = collections.c.member == bindparam("member"), collections.c.kind == bindparam("kind")
    key = objects.c.namespace, objects.c.name
    rows = (
        select(*key, objects.c.data.cast(LargeBinary).label("data"))
        .where(objects.c.collection == select(collections.c.id).where(*of).scalar_subquery())
        .where(tuple_(*key) > tuple_(bindparam("namespace"), bindparam("name")))
        .order_by(*key)
        .suffix_with(f"LIMIT {_PAGE}")
        .subquery()
    )
    return select(
        _joined_keys(dialect, rows),
        _joined(dialect, func.length(rows.c.data).cast(String), _SLASH),
        _joined(dialect, rows.c.data, literal_column("''")).cast(LargeBinary),
    )


_CONTENTS = Prepared(_page)
_KEYS = Prepared(
    lambda dialect: select(_joined_keys(dialect, objects)).where(
        objects.c.collection == bindparam("collection")
    )
)


def contents(db: Connection, member: str, kind: str) -> Iterator[list[tuple[str, bytes]]]:
    """Pages of keys and objects."""
    after: tuple[str, str] | None = ("", "")
    while after:
        [(joined_keys, lengths, data)] = _CONTENTS.rows(db, member, kind, *after)
        if not (found := _split(joined_keys)):
            return
        spans = pairwise(accumulate(map(int, lengths.split("/")), initial=0))
        yield [(key_of(*key), data[a:b]) for key, (a, b) in zip(found, spans, strict=True)]
        after = max(found) if len(found) == _PAGE else None


def keys(db: Connection, collection: int) -> list[str]:
    [(joined_keys,)] = _KEYS.rows(db, collection)
    return [key_of(*key) for key in _split(joined_keys)]


def _split(joined_keys: str | None) -> list[tuple[str, str]]:
    parts = joined_keys.split("/") if joined_keys else []
    return list(zip(parts[::2], parts[1::2], strict=False))
