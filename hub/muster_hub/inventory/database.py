"""The SQLite file. It is a cache, so one that is lost or damaged is simply made anew."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
import structlog
from sqlalchemy import Connection, Engine, event, insert, select
from sqlalchemy.exc import DBAPIError

from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.schema import FORMAT, about, tables

log = structlog.get_logger()

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    """Blocks, and may be used from any thread."""

    def __init__(self, path: Path, *, on_reset: Callable[[], None]) -> None:
        self._path = path.absolute()
        self._on_reset = on_reset
        self._resetting = threading.Lock()
        try:
            self._engine = self._open()
        except DBAPIError as error:
            if not self._is_damage(error):
                raise InventoryError(f"cannot open {path}: {error.orig}") from error
            self._engine = self._replace(error)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        engine = self._engine
        try:
            with engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            with self._resetting:
                if engine is self._engine and self._is_damage(error):
                    engine.dispose()
                    self._engine = self._replace(error)
                    self._on_reset()
            raise InventoryError(f"the inventory database failed: {error.orig}") from error

    def close(self) -> None:
        self._engine.dispose()

    def _is_damage(self, error: DBAPIError) -> bool:
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        return code in _DAMAGE or not self._path.exists()

    def _replace(self, error: DBAPIError) -> Engine:
        log.warning("rebuilding the inventory from the members", error=str(error.orig))
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        return self._open()

    def _open(self) -> Engine:
        self._path.touch(mode=0o600)
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=self._connect, poolclass=sqlalchemy.QueuePool, max_overflow=-1
        )
        # Python's sqlite3 would begin only before a write, which leaves a reader no snapshot.
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        with engine.begin() as connection:
            about.create(connection, checkfirst=True)
            found = connection.scalar(select(about.c.format))
            if found is None:
                tables.create_all(connection)
                connection.execute(insert(about).values(format=FORMAT))
            elif found != FORMAT:
                raise InventoryError(
                    f"{self._path} was written by a newer Muster. "
                    "Run that version, or delete the file to have it rebuilt"
                )
        return engine

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",  # Never create: a vanished file must be noticed.
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.execute("PRAGMA journal_mode = WAL")
        # A power cut may lose the last commits, which the next comparison brings back.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")
        return connection
