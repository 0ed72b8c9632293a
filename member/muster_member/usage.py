"""A cluster's capacity and requests, kept up one change at a time. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from muster_kube.syntax.quantities import amount_of
from muster_kube.watch import Handler
from muster_proto import objects_pb2 as objects
from muster_proto.limits import MAX_RESOURCES
from muster_proto.link_pb2 import Usage

T = TypeVar("T")
Amounts = Counter[str]

_POD_LEVEL = ("cpu", "memory", "hugepages-")
_LARGEST = 2**63 - 1


def requests_of(pod: objects.Pod) -> Amounts:
    """As the scheduler counts them: the most that the pod needs at any time of its life."""
    spec, status = pod.spec, pod.status
    statuses = {s.name: s for s in status.container_statuses[:] + status.init_container_statuses[:]}

    def needs(container: objects.Container) -> Amounts:
        asked, held = _amounts(container.resources.requests), statuses.get(container.name)
        if held is None or not held.HasField("resources"):
            return asked
        # During a resize, the larger of the old and the new size counts, unless it cannot happen.
        actual = _amounts(held.resources.requests) | _amounts(held.allocated_resources)
        if actual == asked:
            return asked
        refused = any(
            (c.type, c.reason) == ("PodResizePending", "Infeasible") for c in status.conditions
        )
        return actual if refused else actual | asked

    sidecars, starting = Amounts(), Amounts()
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            sidecars += needs(container)
        else:  # It runs beside the sidecars that come before it.
            starting |= sidecars + _amounts(container.resources.requests)
    total = sum(map(needs, spec.containers), sidecars) | starting
    for name, amount in _amounts(spec.resources.requests).items():
        if name.startswith(_POD_LEVEL):
            total[name] = amount
    total.update(_amounts(spec.overhead))
    total["pods"] = 1
    return total


def _sizing(pod: objects.Pod) -> bytes:
    """Only what `requests_of` reads, which is the same for all the pods of a workload."""
    sizing = objects.Pod()
    sizing.spec.CopyFrom(pod.spec)
    sizing.spec.ClearField("node_name")
    for held in pod.status.container_statuses[:] + pod.status.init_container_statuses[:]:
        copy = sizing.status.container_statuses.add()
        copy.CopyFrom(held)
        for field in ("state", "last_state", "restart_count"):
            copy.ClearField(field)
    for condition in pod.status.conditions[:]:
        if condition.type == "PodResizePending":
            sizing.status.conditions.append(condition)
    return sizing.SerializeToString(deterministic=True)


@lru_cache(maxsize=2048)
def _remembered(sizing: bytes) -> Amounts:
    return requests_of(objects.Pod.FromString(sizing))


def _amounts(quantities: Mapping[str, objects.Quantity]) -> Amounts:
    amounts = Amounts()
    for name in quantities:
        with suppress(ValueError):  # An API server stores none that is so large, or not UTF-8.
            amounts[name] = amount_of(name, quantities[name].string)
    return amounts


class Tally:
    """Subscribe `pods` and `nodes`. A pod counts while it is bound to a node that exists."""

    def __init__(self) -> None:
        self._capacity, self._allocatable, self._requested = Amounts(), Amounts(), Amounts()
        self._by_node: defaultdict[str, Amounts] = defaultdict(Amounts)
        self._nodes: set[str] = set()
        self.pods = _Counting(self._count_pod)
        self.nodes = _Counting(self._count_node)

    def usage(self, *, partial: bool) -> Usage:
        # What the nodes offer comes first, so that a cap drops only what nothing could be given.
        names = sorted(+self._capacity | self._allocatable, key=lambda name: ("/" in name, name))
        names = [*names, *sorted((+self._requested).keys() - set(names))][:MAX_RESOURCES]

        def of(amounts: Amounts) -> dict[str, int]:
            return {name: min(amounts[name], _LARGEST) for name in names}

        return Usage(
            capacity=of(self._capacity),
            allocatable=of(self._allocatable),
            requested=of(self._requested),
            known=True,
            partial=partial,
        )

    def _count_pod(self, pod: objects.Pod, sign: int) -> None:
        node = pod.spec.node_name
        if node and pod.status.phase not in ("Succeeded", "Failed"):
            requests = _remembered(_sizing(pod))
            _add(self._by_node[node], requests, sign)
            if node in self._nodes:
                _add(self._requested, requests, sign)
            if not self._by_node[node]["pods"]:
                del self._by_node[node]

    def _count_node(self, node: objects.Node, sign: int) -> None:
        name = node.metadata.name
        (self._nodes.add if sign > 0 else self._nodes.remove)(name)
        _add(self._capacity, _amounts(node.status.capacity), sign)
        _add(self._allocatable, _amounts(node.status.allocatable), sign)
        _add(self._requested, self._by_node.get(name, Amounts()), sign)


class _Counting(Handler[T]):
    def __init__(self, count: Callable[[T, int], None]) -> None:
        self._count = count

    def on_add(self, new: T) -> None:
        self._count(new, 1)

    def on_update(self, old: T, new: T) -> None:
        self._count(old, -1)
        self._count(new, 1)

    def on_delete(self, last: T) -> None:
        self._count(last, -1)


def _add(total: Amounts, amounts: Amounts, sign: int) -> None:
    for name, amount in amounts.items():
        total[name] += sign * amount
