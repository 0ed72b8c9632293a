"""The inventory's file is made anew when it is damaged, and only then."""

import shutil
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from sqlalchemy import insert
from sqlalchemy.dialects import sqlite

from muster_hub.inventory import reader
from muster_hub.inventory.changes import Bulletin
from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.schema import collections
from muster_hub.inventory.stores.sqlite import Sqlite
from muster_hub.inventory.writing import writer


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def swap(path):
    path.with_name("other").write_bytes(b"something else" * 100)
    path.with_name("other").replace(path)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "folder deleted": lambda path: shutil.rmtree(path.parent),
    "replaced": swap,
    "table dropped": lambda path: execute(path, "DROP TABLE collections"),
    "text garbled": lambda path: execute(path, "UPDATE collections SET member=CAST(x'ff' AS TEXT)"),
}
WHILE_CLOSED = DAMAGE | {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(40960, b"\0")),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "inventory.db"


def opened(path, on_reset=lambda: None):
    database = Sqlite(path)
    database.listener = SimpleNamespace(was_reset=on_reset, heard=lambda _: None)
    return closing(database)


def add(database, member):
    with database.writing(Bulletin("", [])) as db:
        db.execute(insert(collections).values(member=member, kind="pods"))


def members(database):
    with database.reading() as db:
        return reader.members(db)


def assert_rebuilt(database):
    with suppress(InventoryError):  # The transaction that finds the damage may fail.
        members(database)
    add(database, "new")
    assert members(database) == {"new"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_file_damaged_while_open_is_made_anew_and_that_is_announced(path, damage):
    resets = []
    with opened(path, lambda: resets.append(damage)) as database:
        add(database, "old")
        DAMAGE[damage](path)
        assert_rebuilt(database)
    assert resets == [damage]


@pytest.mark.parametrize("damage", WHILE_CLOSED)
def test_a_file_damaged_while_closed_is_made_anew(path, damage):
    with opened(path) as database:
        add(database, "old")
    WHILE_CLOSED[damage](path)
    with opened(path) as database:
        assert_rebuilt(database)


def test_any_other_failure_keeps_the_file(path):
    with opened(path) as database:
        add(database, "old")
        with pytest.raises(InventoryError, match="UNIQUE"):
            add(database, "old")
        assert members(database) == {"old"}


def test_a_new_collection_needs_no_sqlite_newer_than_3_34():
    assert "RETURNING" not in str(writer._ADD_COLLECTION.compile(dialect=sqlite.dialect()))
