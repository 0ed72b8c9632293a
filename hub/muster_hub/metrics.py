"""The hub's metrics."""

from collections.abc import Iterator

from muster_hub.hub import Hub
from muster_kube.daemon.operations import Measure
from muster_kube.watch import Phase
from muster_proto.version import VERSION


def measure(hub: Hub) -> Iterator[Measure]:
    members = list(hub.caches.members)
    yield Measure("muster_hub_info", "The hub's version.", {(VERSION,): 1}, ("version",))
    yield Measure("muster_hub_serving", "1 while it serves.", {(): hub.is_serving})
    yield Measure("muster_hub_leading", "1 while it holds the Lease.", {(): hub.is_leading})
    yield Measure(
        "muster_hub_database_up",
        "1 while it reaches its database.",
        {(): hub.inventory.is_up.is_set()},
    )
    yield Measure("muster_hub_sessions", "Connected agents.", {(): len(hub.sessions)})
    yield Measure("muster_hub_queries", "Running queries and watches.", {(): hub.queries.running})
    yield Measure(
        "muster_hub_snapshots",
        "Members that are sending snapshots, or waiting for their turn to.",
        {("sending",): hub.receiver.places.taken, ("waiting",): hub.receiver.places.waiting},
        ("state",),
    )
    yield Measure(
        "muster_hub_failing_watches",
        "Watches on the hub's own cluster that are failing.",
        {(): sum(cache.informer.state.phase is Phase.FAILING for cache in hub.caches)},
    )
    yield Measure(
        "muster_hub_received_bytes_total",
        "Bytes read from data streams.",
        {(): hub.receiver.received_bytes},
    )
    yield Measure(
        "muster_hub_received_objects_total",
        "Objects and deletions read from data streams.",
        {(): hub.receiver.received_objects},
    )
    yield Measure(
        "muster_member_condition",
        "1 if the condition is True.",
        {(m.metadata.name, c.type): c.is_true for m in members for c in m.status.conditions},
        ("member", "condition"),
    )
    yield Measure(
        "muster_member_objects",
        "Objects in the inventory, as in the member's status.",
        {
            (member.metadata.name, kind): count
            for member in members
            for kind, count in member.status.figures.objects.items()
        },
        ("member", "kind"),
    )
    yield Measure(
        "muster_member_certificate_expiry_timestamp_seconds",
        "When the member's newest certificate ends.",
        {(r.member,): r.holder.expires.timestamp() for r in hub.enrolments if r.holder},
        ("member",),
    )
