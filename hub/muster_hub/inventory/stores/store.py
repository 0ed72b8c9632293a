"""What the inventory asks of a database. Every query is written once, for both."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any, Protocol

from sqlalchemy import Connection, Executable, Table, bindparam, insert, inspect, select
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.elements import ClauseElement

from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.schema import FORMAT, about, tables


class Listener(Protocol):
    """Called from any thread."""

    def heard(self, bulletin: Bulletin) -> None:
        """In the order of the commits."""

    def was_reset(self) -> None:
        """The tables have been made anew."""

    def went_away(self) -> None: ...

    def came_back(self) -> None:
        """Bulletins may have been missed."""


class Store(ABC):
    """Blocks, and may be used from any thread."""

    is_shared: bool
    """Whether other replicas may be using it."""
    listener: Listener

    def open(self) -> None:
        """Set `listener` first. Raises `Outage` if it is worth trying again."""
        self.listener.came_back()

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment."""

    @abstractmethod
    def writing(self, bulletin: Bulletin) -> AbstractContextManager[Connection]:
        """If the transaction commits, every replica hears `bulletin` as it then stands."""

    @abstractmethod
    def close(self) -> None: ...

    def distrust_caches(self, db: Connection) -> None:  # noqa: B027
        """Has the next read see what is really stored."""


def prepare(db: Connection, *, if_newer: str) -> None:
    about.create(db, checkfirst=True)
    found = db.scalar(select(about.c.format))
    if found is not None and found != FORMAT:
        raise InventoryError(if_newer)
    if found is None or not all(inspect(db).has_table(name) for name in tables.tables):
        tables.drop_all(db)  # Whatever is left of them is of unknown age.
        tables.create_all(db)
        db.execute(insert(about).values(format=FORMAT, epoch=secrets.token_hex(8), tidied=0))


def _insert(dialect: str, table: Table) -> sqlite.Insert:
    """Both dialects have the same methods for it."""
    if dialect == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


class Prepared:
    """A statement that takes plain tuples, in the order of its parameters.

    SQLAlchemy's handling of each row's parameters would cost as much as storing the row.
    """

    def __init__(self, build: Callable[[str], Executable]) -> None:
        """`build` is given the name of the dialect."""
        self._build = build
        self._compiled: dict[str, str] = {}

    def run(self, db: Connection, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            db.exec_driver_sql(self._sql(db), rows)

    def rows(self, db: Connection, *parameters: object) -> Sequence[Any]:
        rows: Sequence[Any] = db.exec_driver_sql(self._sql(db), parameters).all()
        return rows

    def _sql(self, db: Connection) -> str:
        if (name := db.dialect.name) not in self._compiled:
            statement = self._build(name)
            assert isinstance(statement, ClauseElement)
            self._compiled[name] = str(statement.compile(dialect=db.dialect))
        return self._compiled[name]


class Inserting:
    """Inserts many rows into a table, or does what `conflict` says with those that it has.

    Python's sqlite3 lets go of the interpreter for each statement. Beside a busy event loop,
    getting it back costs more than a row does, so each statement has many.
    """

    def __init__(self, table: Table, conflict: Callable[[sqlite.Insert], Executable]) -> None:
        def build(rows: int, dialect: str) -> Executable:
            values: list[dict[str, Any]] = [
                {c.name: bindparam(f"{c.name}_{n}") for c in table.c} for n in range(rows)
            ]
            return conflict(_insert(dialect, table).values(values))

        self._statements = {rows: Prepared(partial(build, rows)) for rows in (256, 32, 4, 1)}

    def run(self, db: Connection, rows: list[tuple[Any, ...]]) -> None:
        done = 0
        for size, statement in self._statements.items():
            if size == 1 or db.dialect.name == "sqlite":
                starts = range(done, len(rows) - size + 1, size)
                statement.run(db, [tuple(chain(*rows[n : n + size])) for n in starts])
                done += len(starts) * size
