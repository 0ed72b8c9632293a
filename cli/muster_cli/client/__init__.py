"""Asks a fleet from Python, as the CLI and the dashboard do. See docs/python.md."""

from muster_cli.client.calls import Denied
from muster_cli.client.fleet import Fleet, Listing, Where
from muster_cli.client.results import (
    Batch,
    Change,
    Event,
    Gaps,
    Imports,
    Interrupted,
    Item,
    Listed,
    Member,
    Revision,
)
from muster_cli.client.rooms import Room, total
from muster_cli.errors import Failure, Usage
from muster_proto.query_pb2 import Delivery, ImportStanding

__all__ = [
    "Batch",
    "Change",
    "Delivery",
    "Denied",
    "Event",
    "Failure",
    "Fleet",
    "Gaps",
    "ImportStanding",
    "Imports",
    "Interrupted",
    "Item",
    "Listed",
    "Listing",
    "Member",
    "Revision",
    "Room",
    "Usage",
    "Where",
    "total",
]
