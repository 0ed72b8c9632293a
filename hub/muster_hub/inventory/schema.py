"""The inventory's tables."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 1

tables = MetaData()

about = Table("about", tables, Column("format", Integer, nullable=False))

# A row means that the hub has had a complete list. Without one, the kind is unknown, not empty.
collections = Table(
    "collections",
    tables,
    Column("id", Integer, primary_key=True),
    Column("member", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("cluster_id", Text, nullable=False),
    Index("collections_by_name", "kind", "member", unique=True),
    Index("collections_by_member", "member"),
)

objects = Table(
    "objects",
    tables,
    Column("collection", Integer, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("label_set", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("objects_by_name", "collection", "namespace", "name", unique=True),
    Index("objects_by_labels", "label_set", "collection"),
)

# The pods of a workload share their labels, so each set is stored once, under a hash of itself.
labels = Table(
    "labels",
    tables,
    Column("label_set", BigInteger, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Column("number", BigInteger),  # The value, if a selector's < and > can compare it.
    Index("labels_by_value", "key", "value"),
    sqlite_with_rowid=False,
)
