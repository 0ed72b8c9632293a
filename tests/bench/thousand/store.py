"""The hub's database, from outside: to empty it, and to insert its rows into bare SQLite."""

import contextlib
import sqlite3
import time

import sqlalchemy

from muster_hub.inventory.schema import tables

_ROWS_AT_ONCE = 10_000


class Store:
    def __init__(self, data_dir, url):
        self._file = data_dir / "inventory.db"
        self._url = url

    def empty(self):
        """While no hub runs. The lock file stays, or the next would have to wait out the Lease."""
        for path in self._file.parent.glob(f"{self._file.name}*"):
            path.unlink()
        if self._url:
            with _connected(self._url) as db:
                tables.drop_all(db)

    def floor(self, path):
        """The CPU seconds of inserting every row in one transaction, reading them aside."""
        with _connected(f"sqlite:///{path}") as db:
            tables.create_all(db)
        bare = sqlite3.connect(path)
        bare.execute("PRAGMA journal_mode = WAL")
        bare.execute("PRAGMA synchronous = NORMAL")
        seconds, copied = 0, 0

        def timed(action, *args):
            nonlocal seconds
            began = time.thread_time()
            action(*args)
            seconds += time.thread_time() - began

        with _connected(self._url or f"sqlite:///{self._file}") as db:
            for table in tables.sorted_tables:
                insert = f'INSERT INTO "{table.name}" VALUES ({",".join("?" * len(table.c))})'
                found = db.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE))
                for rows in found.partitions():
                    timed(bare.executemany, insert, list(map(tuple, rows)))
                    copied += len(rows)
        timed(bare.commit)
        timed(bare.close)
        path.unlink()
        return seconds, copied


@contextlib.contextmanager
def _connected(url):
    url = sqlalchemy.make_url(url)
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        yield connection
