"""The inventory's tables."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 1

tables = MetaData()

about = Table("about", tables, Column("format", Integer, nullable=False))

# The kinds that each member has said it reports. Without a row, nothing is known of the member.
scopes = Table(
    "scopes",
    tables,
    Column("member", Text, primary_key=True),
    Column("cluster_id", Text, nullable=False),
    Column("kinds", Text, nullable=False),  # Separated by spaces.
)

# A row means that the hub has had a complete list. Without one, the kind is unknown, not empty.
collections = Table(
    "collections",
    tables,
    Column("id", Integer, primary_key=True),
    Column("member", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("cluster_id", Text, nullable=False),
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
