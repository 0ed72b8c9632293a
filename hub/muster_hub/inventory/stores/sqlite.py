"""The SQLite file. It is a cache, so one that is lost or damaged is simply made anew."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy
import structlog
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.stores.store import Store, prepare

log = structlog.get_logger()

_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# These have no code of their own. An emptied file, for one, is a valid database without tables.
_DAMAGE_TEXTS = ("no such table", "no such column", "Could not decode", "unsupported file format")


class Sqlite(Store):
    is_shared = False
    _readers: Engine
    _writer: Engine
    """Apart, because another connection's commit would empty its cache."""
    _opened: int | None
    """The inode of the file that the engine has open."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._resetting = threading.Lock()
        try:
            self._open()
        except (DBAPIError, OSError) as error:
            if not _is_damage(error):
                raise InventoryError(f"cannot open {path}: {_cause(error)}") from error
            self._replace(_cause(error))

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(writes=False)

    @contextmanager
    def writing(self, bulletin: Bulletin) -> Iterator[Connection]:
        with self._transaction(writes=True) as db:
            yield db
        self.listener.heard(bulletin)

    def distrust_caches(self, db: Connection) -> None:
        db.exec_driver_sql("PRAGMA shrink_memory")

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        with self._resetting:
            # Open connections would go on using a file that has lost its name, and new ones not.
            if self._inode() != self._opened:
                self._reset("the file was deleted or replaced")
            engine = self._writer if writes else self._readers
        try:
            with engine.begin() as connection:
                # Python's sqlite3 would begin only before a write, which leaves reads no snapshot.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
        except DBAPIError as error:
            with self._resetting:
                if engine in (self._writer, self._readers) and _is_damage(error):
                    self._reset(_cause(error))
            raise InventoryError(f"the inventory database failed: {error.orig}") from error

    def close(self) -> None:
        self._readers.dispose()
        self._writer.dispose()

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None

    def _reset(self, why: str) -> None:
        self._replace(why)
        self.listener.was_reset()

    def _replace(self, why: str) -> None:
        log.warning("rebuilding the inventory from the members", error=why)
        self.close()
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
        self._readers, self._writer = (
            sqlalchemy.create_engine(
                "sqlite://",
                creator=partial(self._connect, cache_kib),
                poolclass=sqlalchemy.QueuePool,
                pool_use_lifo=True,
                max_overflow=-1,
            )
            for cache_kib in (1024, 6 * 1024)
        )
        with self._writer.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            prepare(
                connection,
                if_newer=f"{self._path} was written by a newer Muster. "
                "Run that version, or delete the file to have it rebuilt",
            )

    def _connect(self, cache_kib: int) -> sqlite3.Connection:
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
        connection.execute(f"PRAGMA cache_size = -{cache_kib}")
        # In pages. Index pages change in every commit, and are copied from the log once for many.
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
        return connection


def _is_damage(error: DBAPIError | OSError) -> bool:
    """A full disk or a denied permission is not: a new file would fare no better."""
    if isinstance(error, OSError):
        return False
    code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
    return code in _DAMAGE_CODES or _cause(error).startswith(_DAMAGE_TEXTS)


def _cause(error: DBAPIError | OSError) -> str:
    return str(error.orig if isinstance(error, DBAPIError) else error.strerror)
