"""One bundle to every member, and one exported service to more and more importers."""

from muster_hub.bundles.api import Bundle
from muster_kube.conditions import is_true
from muster_proto.services_pb2 import Slice
from tests.bench.meter import settle
from tests.bench.thousand.trial import Figure
from tests.harness.bundles import config_map, put

_ENDPOINTS = 20


async def bundle(trial):
    name, everyone = "everywhere", len(trial.names)

    async def is_ready():
        status = (await trial.fleet.client.get(Bundle, name)).status
        return is_true(status.conditions, "Ready") and status.members.ready == everyone

    await settle()
    with trial.measuring() as cost:
        await put(trial.fleet, name, config_map("settings", "team-00", value="x" * 1000))
        await trial.until(is_ready, "the bundle to be Ready")
    arrivals = await trial.members.arrivals(name)
    assert len(arrivals) == everyone
    seconds = max(arrivals.values()) - cost.began
    yield Figure("one bundle, to the last member", "s", seconds, generator=cost.generator)
    yield cost.time("one bundle, to Ready")
    yield cost.hub_cpu("one bundle")


async def services(trial):
    """A member imports a service if it has its namespace."""
    everyone = len(trial.names)
    await trial.members.enable_services()

    async def all_take_part():
        last = {member.metadata.name: member.status for member in trial.fleet.seen}
        kinds = (kind for status in last.values() for kind in status.kinds)
        return sum((k.name, k.state) == ("serviceexports", "Current") for k in kinds) == everyone

    await trial.until(all_take_part, "every member to report its exports")
    await trial.until_current()
    for size in (*(size for size in (10, 100) if size < everyone), everyone):
        importers, namespace = trial.names[:size], f"shared-{size}"
        await trial.members.add_namespace(importers, namespace)
        await settle()
        to = "every member" if size == everyone else f"{size} importers"
        for work, endpoints in (("an export", _ENDPOINTS), ("a new endpoint", _ENDPOINTS + 1)):
            cost = await _export(trial, importers, namespace, endpoints)
            yield cost.time(f"{work}, to {to}")
            yield cost.hub_cpu(f"{work}, to {to}")


async def _export(trial, importers, namespace, endpoints):
    """The time is to the last arrival. The CPU goes on until the hub has had the receipts."""
    key, arrivals = f"{namespace}/web", {}

    async def has_arrived():
        nonlocal arrivals
        arrivals = await trial.members.arrivals(key, since=cost.began)
        return arrivals.keys() >= set(importers)

    with trial.measuring() as cost:
        await trial.members.export(importers[0], namespace, "web", endpoints=endpoints)
        await trial.until(has_arrived, f"{key} to be imported")
        await trial.until_hub_rests()
    await has_arrived()  # The first parcel may have come before the slice was reported.
    assert arrivals.keys() == set(importers)
    cost.seconds = max(arrivals.values()) - cost.began
    imported = (await trial.members.parcels(importers[-1]))[key].imported
    assert sum(len(Slice.FromString(each).endpoints) for each in imported.slices) == endpoints
    return cost
