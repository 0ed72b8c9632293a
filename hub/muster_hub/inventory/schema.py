"""The inventory's tables."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
)

FORMAT = 1

# Ordered by its bytes in either store, whatever the database's locale.
Text = String().with_variant(String(collation="C"), "postgresql")

tables = MetaData()

about = Table(
    "about",
    tables,
    Column("format", Integer, nullable=False),
    Column("epoch", Text, nullable=False),  # New each time that the tables are.
    Column("tidied", Integer, nullable=False),  # How often unused terms have been dropped.
)

# A row is never deleted, so its version never runs backwards.
members = Table(
    "members",
    tables,
    Column("member", Text, primary_key=True),
    Column("cluster_id", Text, nullable=False),
    Column("session", Text, nullable=False),  # The only one that may write for the member.
    Column("version", BigInteger, nullable=False),  # Counts the commits that have.
    Column("kinds", Text),  # Those that it reports, separated by spaces, once it has said.
    Column("presence", LargeBinary),  # This and the receipts are only for other replicas.
    Column("has_receipts", Boolean),
)

receipts = Table(
    "receipts",
    tables,
    Column("member", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# A row means that the hub has had a complete list. Without one, the kind is unknown, not empty.
collections = Table(
    "collections",
    tables,
    Column("id", Integer, primary_key=True),
    Column("member", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("names", LargeBinary, nullable=False, default=b""),  # A message of names.proto.
    Index("collections_by_name", "kind", "member", unique=True),
    Index("collections_by_member", "member"),
)

objects = Table(
    "objects",
    tables,
    Column("collection", Integer, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("term_set", BigInteger, nullable=False),
    Column("anchor", Text),  # A pod's node, or the Service that a slice has ready endpoints for.
    Column("data", LargeBinary, nullable=False),
    Index("objects_in_order", "collection", "namespace", "name", unique=True),
    Index("objects_by_name", "name"),
    Index("objects_by_terms", "term_set"),
    Index("objects_by_anchor", "anchor", "collection"),
)

# What an object can be found by: its labels, images and health. The pods of a workload share
# these, so each set is stored once, under a hash of itself.
terms = Table(
    "terms",
    tables,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, primary_key=True),
    Column("term_set", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)
