"""Delivery, beside the floor of one direct write to the hub and one to the member."""

import asyncio
import contextlib
import statistics
import time
from collections import defaultdict

from muster_hub.bundles.api import Bundle
from muster_kube.conditions import is_true
from muster_kube.models import ConfigMap
from muster_kube.watch import Added, Informer, Selection, Updated, json_source
from tests.bench.meter import Figure, settle, timed
from tests.harness.bundles import bundle, config_map, until
from tests.harness.relay import ApiRelay
from tests.harness.waiting import eventually

_SINGLE = 50
_MANY = 300


async def run(stage):
    async with await stage.fleet(await stage.cluster("small")) as fleet:
        await fleet.start()
        member = fleet.member()
        namespace = await member.namespace()
        await member.join("--allow-namespace", namespace)
        async with _arrivals(member, namespace) as arrival:
            for measure in (_one, _edit, _many):
                await settle()
                async for figure in measure(fleet, member, namespace, arrival):
                    yield figure
        yield await _restart(fleet, member)
        await fleet.muster("member", "uninstall", "--context", member.cluster.name)


@contextlib.asynccontextmanager
async def _arrivals(member, namespace):
    """Yields a function from a name and a value to the moment at which a watch shows them."""
    moments = defaultdict(asyncio.get_running_loop().create_future)

    def notice(event):
        if isinstance(event, Added | Updated):
            moment = moments[event.object.metadata.name, event.object.data.get("value")]
            if not moment.done():
                moment.set_result(time.perf_counter())

    def arrival(name, value):
        moments.pop((name, value), None)
        return moments[name, value]

    informer = Informer(member.client, json_source(ConfigMap), Selection(namespace=namespace))
    informer.subscribe(notice)
    running = asyncio.create_task(informer.run())
    await informer.wait_synced()
    async with asyncio.timeout(600):
        yield arrival
    running.cancel()


async def _create(fleet, name, namespace):
    body = bundle(name, config_map(name, namespace, value="declared"))
    await fleet.client.request("POST", Bundle.resource.path(), body=body)


async def _floor(fleet, member, name, namespace):
    for client, where in ((fleet.client, "default"), (member.client, namespace)):
        body = config_map(f"floor-{name}", where, value="declared")
        await client.request("POST", ConfigMap.resource.path(where), body=body)


async def _one(fleet, member, namespace, arrival):
    ours, floors = [], []
    for name in (f"one-{number}" for number in range(_SINGLE)):
        floors.append(await timed(_floor(fleet, member, name, namespace)))
        arrived, began = arrival(name, "declared"), time.perf_counter()
        await _create(fleet, name, namespace)
        ours.append((await arrived - began) * 1000)
        await until(fleet, name)
    ours, floor = statistics.median(ours), statistics.median(floors)
    yield Figure("one ConfigMap, to readable on the member", "ms", ours, "floor", floor, 3)


async def _edit(_, member, namespace, arrival):
    ours, writes = [], []
    for name in (f"one-{number}" for number in range(_SINGLE)):
        live = await member.client.get(ConfigMap, name, namespace)
        undone, began = arrival(name, "declared"), time.perf_counter()
        writes.append(await timed(member.client.patch(live, {"data": {"value": "edited"}})))
        ours.append((await undone - began) * 1000)
        await asyncio.sleep(0.05)
    ours, write = statistics.median(ours), statistics.median(writes)
    yield Figure("a hand edit undone", "ms", ours, "one API write", write, 25)


async def _many(fleet, member, namespace, arrival):
    names = [f"many-{number}" for number in range(_MANY)]
    floor = sum([await timed(_floor(fleet, member, name, namespace)) for name in names])
    await settle()
    arrivals, began = [arrival(name, "declared") for name in names], time.perf_counter()
    for name in names:
        await _create(fleet, name, namespace)
    ours = (max(await asyncio.gather(*arrivals)) - began) * 1000
    yield Figure("300 bundles, to readable on the member", "ms", ours, "floor", floor, 4)
    await eventually(lambda: _all_ready(fleet), timeout=120)
    ready = (time.perf_counter() - began) * 1000
    yield Figure("300 bundles, to Ready in every status", "ms", ready, "floor", floor)


async def _all_ready(fleet):
    await asyncio.sleep(0.25)
    return all(is_true(each.status.conditions, "Ready") for each in await fleet.client.list(Bundle))


async def _restart(fleet, member):
    """Counts every write of the agent's, but those of the ConfigMap that tells of its link."""
    async with ApiRelay(member.cluster) as relay:
        await member.process.stop()
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed"))

        async def is_accounted_for():
            shown = await fleet.muster("bundle", "status", "many-0", "-o", "json")
            return any(not each["stale"] for each in shown.json["members"])

        await eventually(is_accounted_for)
        await fleet.hub.process.kill()
        await fleet.hub.start()
        await eventually(is_accounted_for)
        await settle()
        assert await _all_ready(fleet)
        writes = relay.seen(lambda r: r.method != "GET" and not r.path.endswith("/standing"))
        await member.process.stop()
    work = f"agent and hub restarted with {_SINGLE + _MANY} bundles delivered"
    return Figure(work, "writes", len(writes), target=0)
