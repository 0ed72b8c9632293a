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

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# These have no code of their own. An emptied file, for one, is a valid database without tables.
_DAMAGE_TEXTS = ("no such table", "no such column", "Could not decode", "unsupported file format")


class Database:
    """Blocks, and may be used from any thread."""

    _engine: Engine
    _opened: int | None
    """The inode of the file that the engine has open."""

    def __init__(self, path: Path, *, on_reset: Callable[[], None]) -> None:
        self._path = path.absolute()
        self._on_reset = on_reset
        self._resetting = threading.Lock()
        try:
            self._open()
        except (DBAPIError, OSError) as error:
            if not _is_damage(error):
                raise InventoryError(f"cannot open {path}: {_cause(error)}") from error
            self._replace(_cause(error))

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._resetting:
            # Open connections would go on using a file that has lost its name, and new ones not.
            if self._inode() != self._opened:
                self._reset("the file was deleted or replaced")
            engine = self._engine
        try:
            with engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            with self._resetting:
                if engine is self._engine and _is_damage(error):
                    self._reset(_cause(error))
            raise InventoryError(f"the inventory database failed: {error.orig}") from error

    def close(self) -> None:
        self._engine.dispose()

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None

    def _reset(self, why: str) -> None:
        self._replace(why)
        self._on_reset()

    def _replace(self, why: str) -> None:
        log.warning("rebuilding the inventory from the members", error=why)
        self._engine.dispose()
        try:
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            self._open()
        except (DBAPIError, OSError) as error:
            self._opened = -1  # No file has this inode, so the next transaction tries again.
            raise InventoryError(f"cannot make {self._path} anew: {_cause(error)}") from error

    def _open(self) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._path.touch(mode=0o600)
        self._opened = self._inode()
        self._engine = engine = sqlalchemy.create_engine(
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


def _is_damage(error: DBAPIError | OSError) -> bool:
    """A full disk or a denied permission is not: a new file would fare no better."""
    if isinstance(error, OSError):
        return False
    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
    return code in _DAMAGE_CODES or _cause(error).startswith(_DAMAGE_TEXTS)


def _cause(error: DBAPIError | OSError) -> str:
    return str(error.orig if isinstance(error, DBAPIError) else error.strerror)
