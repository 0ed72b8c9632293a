"""Keeps a local copy of a kind, and tells handlers what changes. See docs/watching.md."""

from muster_kube.watch.events import Added, Deleted, Event, InitialListComplete, Updated
from muster_kube.watch.handlers import CidrHandler, Handler
from muster_kube.watch.informer import Informer
from muster_kube.watch.reflector import Phase, State, Timing
from muster_kube.watch.selection import Selection
from muster_kube.watch.sources import Source, json_source, protobuf_source

__all__ = [
    "Added",
    "CidrHandler",
    "Deleted",
    "Event",
    "Handler",
    "Informer",
    "InitialListComplete",
    "Phase",
    "Selection",
    "Source",
    "State",
    "Timing",
    "Updated",
    "json_source",
    "protobuf_source",
]
