"""Requests as the scheduler counts them, and totals that are kept up one change at a time."""

import random
from collections import Counter

from muster_member.usage import Tally, requests_of
from muster_proto import objects_pb2 as objects

NODES = ["a", "b", "c"]


def quantities(**amounts):
    return {name: {"string": str(amount)} for name, amount in amounts.items()}


def test_a_resize_counts_at_the_larger_size_unless_it_cannot_happen():
    held = {"name": "app", "resources": {"requests": quantities(cpu=1, memory=9)}}
    asked = {"name": "app", "resources": {"requests": quantities(cpu=2, memory=5)}}
    pod = objects.Pod(spec={"containers": [asked]}, status={"container_statuses": [held]})
    assert requests_of(pod) == {"cpu": 2000, "memory": 9, "pods": 1}
    pod.status.conditions.add(type="PodResizePending", status="True", reason="Infeasible")
    assert requests_of(pod) == {"cpu": 1000, "memory": 9, "pods": 1}


def generated(rng, kind, name):
    def amounts():
        chosen = rng.sample(["cpu", "memory", "example.com/gpu"], rng.randint(0, 3))
        return quantities(**{resource: rng.randint(0, 9) for resource in chosen})

    if kind == "nodes":
        status = {"capacity": amounts(), "allocatable": amounts()}
        return objects.Node(metadata={"name": name}, status=status)
    containers = [{"resources": {"requests": amounts()}} for _ in range(rng.randint(1, 2))]
    return objects.Pod(
        spec={"node_name": rng.choice([*NODES, ""]), "containers": containers},
        status={"phase": rng.choice(["Pending", "Running", "Running", "Succeeded", "Failed"])},
    )


def recount(nodes, pods):
    capacity, allocatable, requested = Counter(), Counter(), Counter()
    for node in nodes.values():
        for total, has in (capacity, node.status.capacity), (allocatable, node.status.allocatable):
            total.update({k: int(v.string) * (1000 if k == "cpu" else 1) for k, v in has.items()})
    for pod in pods.values():
        if pod.spec.node_name in nodes and pod.status.phase in ("Pending", "Running"):
            requested.update(requests_of(pod))
    return [capacity, allocatable, requested]


def test_the_running_totals_equal_a_recount_after_every_change():
    rng, tally, held = random.Random(1), Tally(), {"nodes": {}, "pods": {}}
    for _ in range(2000):
        kind = rng.choice(["nodes", "pods", "pods"])
        name = rng.choice(NODES) if kind == "nodes" else str(rng.randrange(10))
        handler, old = getattr(tally, kind), held[kind].pop(name, None)
        if old is not None and rng.random() < 0.3:
            handler.on_delete(old)
        else:
            held[kind][name] = new = generated(rng, kind, name)
            handler.on_add(new) if old is None else handler.on_update(old, new)
        usage = tally.usage(partial=False)
        totals = usage.capacity, usage.allocatable, usage.requested
        assert [Counter(dict(total)) for total in totals] == recount(**held)
