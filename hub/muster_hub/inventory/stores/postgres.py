"""PostgreSQL, which any number of replicas share.

A bulletin travels as NOTIFYs of the transaction that it tells of. So it is heard exactly if that
commits, whole, and in the order of the commits.
"""

import base64
import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import msgspec
import psycopg
import sqlalchemy
import structlog
import tenacity
from psycopg import conninfo, errors
from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.errors import InventoryError, Outage
from muster_hub.inventory.schema import FORMAT, about
from muster_hub.inventory.stores.store import Store, prepare
from muster_kube.retry import backoff

log = structlog.get_logger()

_CHANNEL = f"muster_{FORMAT}"
_PAYLOAD_LENGTH = 7900  # A notification holds less than 8,000 bytes.
_PREPARING_LOCK = 0x6D7573746572
_SILENT_SECONDS = 15  # The replica's own bulletins come every second.
_DEFAULTS = {
    "application_name": "muster-hub",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
# Every query is written for an index, and a freshly filled table has no statistics to show that.
_SETTINGS = "SET enable_seqscan = off; SET jit = off"
# A writer must see what was committed while it waited for a lock, whatever the server's default.
_SETTINGS += "; SET default_transaction_isolation = 'read committed'"
_WRITING = "SET LOCAL idle_in_transaction_session_timeout = '15s'"  # A frozen replica holds locks.
_READING = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Classes of SQLSTATE: the connection, a rolled-back transaction, a shutdown, and a demoted primary.
_PASSING = ("08", "40", "57P", "25006", "25P03")
_MALFORMED = (
    "the database URL is not like postgresql://USER:PASSWORD@HOST:PORT/NAME. "
    "Percent-encode any special character in the password"
)
# A failed connection has no SQLSTATE.
_MISCONFIGURED = ("authentication", "password", "does not exist", "pg_hba")


class Postgres(Store):
    is_shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo.conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # Its message may quote the password.
            raise InventoryError(_MALFORMED) from None
        if _spills_password(url, ports=str(given.get("port", ""))):
            raise InventoryError(_MALFORMED)
        self._conninfo = conninfo.make_conninfo(**(_DEFAULTS | given))  # type: ignore[arg-type]
        # It logs a traceback for each cursor of a server that has died, beside the error it raises.
        logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
        # Apart, so that many queries at once cannot leave the writer without a connection.
        self._readers, self._writers = (
            sqlalchemy.create_engine(
                "postgresql+psycopg://",
                creator=self._connect,
                paramstyle="format",
                pool_pre_ping=True,
                pool_size=3,
                max_overflow=-1,
            )
            for _ in range(2)
        )
        self._closed = threading.Event()
        self._preparing = threading.Lock()
        self._epoch = ""

    def open(self) -> None:
        try:
            self._prepare()
        except Outage as error:
            if any(text in (cause := str(error).partition(": ")[2]) for text in _MISCONFIGURED):
                message = f"the database refuses the hub: {cause}. Check the database URL"
                raise InventoryError(message) from error
            raise
        threading.Thread(target=self._listen, name="inventory-listener", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._readers.dispose()
        self._writers.dispose()

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(self._readers, _READING)

    @contextmanager
    def writing(self, bulletin: Bulletin) -> Iterator[Connection]:
        with self._transaction(self._writers, _WRITING) as db:
            yield db
            text = base64.b64encode(zlib.compress(msgspec.msgpack.encode(bulletin), 1)).decode()
            starts = range(0, len(text), _PAYLOAD_LENGTH)
            # Numbered, because equal notifications of one transaction would be merged.
            parts = [
                f"{len(starts) - n} {text[i : i + _PAYLOAD_LENGTH]}" for n, i in enumerate(starts)
            ]
            db.exec_driver_sql("SELECT pg_notify(%s, %s)", [(_CHANNEL, part) for part in parts])

    @contextmanager
    def _transaction(self, engine: sqlalchemy.Engine, first: str) -> Iterator[Connection]:
        try:
            with engine.begin() as db:
                db.exec_driver_sql(first)
                if db.scalar(select(about.c.epoch)) == self._epoch:
                    yield db
                    return
        except DBAPIError as error:
            if not isinstance(error.orig, errors.UndefinedTable):
                raise self._failure(error) from error
        self._prepare()
        raise Outage("the database has been emptied, and is being filled again")

    def _prepare(self) -> None:
        with self._preparing:
            try:
                with self._writers.begin() as db:
                    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_PREPARING_LOCK})")
                    prepare(
                        db,
                        if_newer="the database was written by a newer Muster. "
                        "Run that version, or drop its tables to have them rebuilt",
                    )
                    epoch = db.execute(select(about.c.epoch)).scalar_one()
            except DBAPIError as error:
                raise self._failure(error) from error
            before, self._epoch = self._epoch, epoch
            if before and before != epoch:
                log.warning("rebuilding the inventory from the members", error="it was emptied")
                self.listener.was_reset()

    def _failure(self, error: DBAPIError) -> InventoryError:
        state, cause = getattr(error.orig, "sqlstate", None), str(error.orig).partition("\n")[0]
        if state == errors.ReadOnlySqlTransaction.sqlstate:
            self._writers.dispose()  # New connections may reach the new primary.
        lost = isinstance(error.orig, psycopg.OperationalError | psycopg.InterfaceError)
        if state.startswith(_PASSING) if state else lost:
            return Outage(f"the database is away: {cause}")
        return InventoryError(f"the inventory database failed: {cause}")

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(self._conninfo, autocommit=True)
        connection.execute(_SETTINGS)
        connection.autocommit = False
        return connection

    def _listen(self) -> None:
        is_up = True

        def lost(attempt: tenacity.RetryCallState) -> None:
            nonlocal is_up
            if is_up and attempt.outcome:
                cause = str(attempt.outcome.exception()).partition("\n")[0]
                log.warning("the database is away", error=cause)
                self.listener.went_away()
            is_up = False

        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Exception),
            wait=lambda attempt: backoff(attempt, cap=1),
            before_sleep=lost,
            stop=tenacity.stop_when_event_set(self._closed),
            retry_error_callback=lambda _: None,
        ):
            with attempt, psycopg.connect(self._conninfo, autocommit=True) as connection:
                connection.execute(f"LISTEN {_CHANNEL}")
                if not is_up:
                    log.info("the database is back")
                is_up = True
                self.listener.came_back()
                self._hear(connection)

    def _hear(self, connection: psycopg.Connection) -> None:
        parts: list[str] = []
        while not self._closed.is_set():
            is_silent = True
            for notice in connection.notifies(timeout=_SILENT_SECONDS):
                if self._closed.is_set():
                    return
                left, _, text = notice.payload.partition(" ")
                parts.append(text)
                is_silent = False
                if left == "1":
                    data, parts = "".join(parts), []
                    self.listener.heard(_bulletin(data))
            if is_silent:
                raise psycopg.OperationalError(
                    "nothing is heard through LISTEN. Is a pooler in the way?"
                )


def _spills_password(url: str, *, ports: str) -> bool:
    """After a bare @ or /, libpq takes part of a password for an address, which errors quote."""
    _, _, rest = url.partition("://")
    authority, _, path = rest.partition("/")
    is_stray = authority.count("@") > 1 or "@" in path.partition("?")[0]
    return is_stray or bool(ports.strip("0123456789,"))


def _bulletin(text: str) -> Bulletin:
    try:
        return msgspec.msgpack.decode(zlib.decompress(base64.b64decode(text)), type=Bulletin)
    except (ValueError, zlib.error, msgspec.DecodeError) as error:
        raise psycopg.DataError(f"a notification cannot be read: {error}") from error
