"""Typed handlers, built on an informer's events."""

from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

from muster_kube.watch.events import Added, Deleted, Event, InitialListComplete, Updated
from muster_proto.objects_pb2 import Node, ServiceCIDR

T = TypeVar("T")


class Handler(Generic[T]):
    """Override what you need. Methods run on the event loop: for I/O, add a key to a WorkQueue."""

    def on_add(self, new: T) -> None: ...

    def on_update(self, old: T, new: T) -> None: ...

    def on_delete(self, last: T) -> None: ...

    def on_synced(self) -> None:
        """Called once, after this handler has had every initial add."""

    def __call__(self, event: Event[T]) -> None:
        match event:
            case Added():
                self.on_add(event.object)
            case Updated():
                self.on_update(event.old, event.object)
            case Deleted():
                self.on_delete(event.object)
            case InitialListComplete():
                self.on_synced()


class CidrHandler:
    """Passes on the sorted CIDRs that ServiceCIDRs or Nodes hold: at sync, and on each change."""

    def __init__(self, on_cidrs: Callable[[list[str]], None]) -> None:
        self._on_cidrs = on_cidrs
        self._holders: Counter[str] = Counter()
        self._told: list[str] | None = None

    def __call__(self, event: Event[ServiceCIDR] | Event[Node]) -> None:
        if isinstance(event, Updated):
            self._holders.subtract(_cidrs(event.old))
        if isinstance(event, Added | Updated):
            self._holders.update(_cidrs(event.object))
        if isinstance(event, Deleted):
            self._holders.subtract(_cidrs(event.object))
        if event.continues:
            return  # Half a dump is a state that the cluster never had.
        self._holders = +self._holders
        if (cidrs := sorted(self._holders)) != self._told:
            self._told = cidrs
            self._on_cidrs(list(cidrs))


def _cidrs(holder: ServiceCIDR | Node) -> list[str]:
    return list(holder.spec.pod_cidrs if isinstance(holder, Node) else holder.spec.cidrs)
