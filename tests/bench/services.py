"""Multi-cluster services on two members, beside the floor of the same writes made directly.

Source slices are written here, so that no figure holds the delays of the EndpointSlice controller.
"""

import asyncio
import contextlib
import json
import statistics
import time

from muster_kube.conditions import Condition, is_true
from muster_kube.resource import Model, Object
from muster_kube.watch import Selection, json_source
from tests.bench.meter import Figure, settle, timed
from tests.bench.stage import arrival
from tests.harness.relay import ApiRelay
from tests.harness.services import (
    EXPORTS,
    IMPORTS,
    SERVICE_NAME,
    SERVICES,
    SLICES,
    ClusterSet,
    caught_up,
    endpoint_slice,
    manifest,
    until_equal,
)

_SINGLE = 50
_SLICES, _PER_SLICE = 50, 100
_MANY = 500


class _Endpoint(Model, frozen=True):
    conditions: dict[str, bool] = {}  # noqa: RUF012


class _Slice(Object, frozen=True):
    resource = SLICES
    endpoints: tuple[_Endpoint, ...] | None = None

    @property
    def unready(self):
        return sum(not each.conditions.get("ready", True) for each in self.endpoints or ())


class _Status(Model, frozen=True):
    conditions: tuple[Condition, ...] = ()


class _Import(Object, frozen=True):
    resource = IMPORTS
    status: _Status = _Status()


class _Export(_Import, frozen=True):
    resource = EXPORTS


async def run(stage):
    clusters = [await stage.cluster(name) for name in ("exporter", "importer")]
    async with await stage.fleet(*clusters) as fleet:
        await fleet.start()
        async with ClusterSet.joined([fleet.member(0), fleet.member(1)]) as cluster_set:
            for measure in (_one, _large, _many):
                yield await measure(cluster_set)
    for cluster in clusters:
        await cluster.stop()


async def _put(site, body):
    path = SLICES.path(site.namespace, body["metadata"]["name"])
    await site.client.request("PUT", path, body=body)


def _shows(site, unready):
    selection = Selection(namespace=site.namespace, labels=f"{SERVICE_NAME}=web")
    return arrival(site.client, json_source(_Slice), selection, lambda s: s.unready == unready)


async def _one(cluster_set):
    sites = exporter, importer = await cluster_set.sites()
    addresses = [exporter.ip(number) for number in (1, 2, 3)]

    def part(service, unready=()):
        return endpoint_slice(service, exporter.namespace, service, addresses, unready=unready)

    async def directly(unready):
        for site in sites:
            await _put(site, part("floor", unready))

    await exporter.offer(pods=[], selector=None)
    await exporter.create(part("web"))
    for site in sites:
        await site.create(part("floor"))
    await settle()
    ours, floors = [], []
    for _ in range(_SINGLE):
        await importer.until_reaches(exporter.targets(1, 2, 3))
        async with _shows(importer, unready=1) as arrived:
            began = time.perf_counter()
            await _put(exporter, part("web", addresses[:1]))
            ours.append((await arrived - began) * 1000)
        await asyncio.sleep(0.05)  # Ours, too, began after a rest.
        floors.append(await timed(directly(addresses[:1])))
        await directly(())
        await _put(exporter, part("web"))
    ours, floor = statistics.median(ours), statistics.median(floors)
    return Figure("one endpoint unready, to another member", "ms", ours, "floor", floor, 3)


async def _large(cluster_set):
    """Counts every write of each agent's, of any kind. The exporter imports too."""
    sites = exporter, _ = await cluster_set.sites()

    def part(number, unready=()):
        addresses = [f"10.210.{number}.{host + 1}" for host in range(_PER_SLICE)]
        return endpoint_slice(
            f"web-{number}", exporter.namespace, "web", addresses, unready=unready
        )

    async def until_ready(count):
        for site in sites:

            async def ready(site=site):
                return sum(map(len, (await site.routes() or {}).values()))

            await until_equal(ready, count, timeout=120)
        await settle()

    async with contextlib.AsyncExitStack() as stack:
        relays = []
        for member in cluster_set.members:
            relays.append(relay := await stack.enter_async_context(ApiRelay(member.cluster)))
            await member.process.stop()
            relayed = member.fleet.directory / f"relayed-{member.name}"
            member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, relayed))
        await exporter.offer(pods=[], selector=None)
        for number in range(_SLICES):
            await exporter.create(part(number))
        await until_ready(_SLICES * _PER_SLICE)
        for relay in relays:
            relay.requests.clear()

        await _put(exporter, part(7, unready=["10.210.7.7"]))
        await until_ready(_SLICES * _PER_SLICE - 1)
        writes = max(len(relay.seen(lambda request: request.method != "GET")) for relay in relays)
        for member in cluster_set.members:
            await member.process.stop()
            member.spawn()
    await caught_up(exporter, *sites)
    work = f"one endpoint of {_SLICES * _PER_SLICE:,} changes, on the importer that writes most"
    return Figure(work, "writes", writes, target=1)


def _all(site, model, test, labels=""):
    passed = set()

    def is_last(found):
        if test(found):
            passed.add(found.metadata.name)
        return len(passed) == _MANY

    selection = Selection(namespace=site.namespace, labels=labels)
    return arrival(site.client, json_source(model), selection, is_last)


async def _many(cluster_set):
    """Until every export and import is Ready and has its slice. Ends by stopping the agents."""
    sites = exporter, _ = await cluster_set.sites()
    names = [f"many-{number}" for number in range(_MANY)]
    for name in names:
        await exporter.serve(name, pods=[], selector=None)
        await exporter.create(endpoint_slice(name, exporter.namespace, name, [exporter.ip(1)]))
    await settle()

    def is_ready(found):
        return is_true(found.status.conditions, "Ready")

    ends = [_all(exporter, _Export, is_ready)]
    for site in sites:
        ends += _all(site, _Import, is_ready), _all(site, _Slice, bool, SERVICE_NAME)
    async with contextlib.AsyncExitStack() as stack:
        moments = [await stack.enter_async_context(each) for each in ends]
        began = time.perf_counter()
        for name in names:
            await exporter.export(name)
        ours = (max(await asyncio.gather(*moments)) - began) * 1000

    for member in cluster_set.members:
        await member.process.stop()
    copies = [await _made_in(site) for site in sites]
    blank = await cluster_set.sites()
    await settle()
    floor = await timed(asyncio.gather(*map(_copy, blank, copies)))
    return Figure(f"exporting {_MANY} services", "ms", ours, "floor", floor, 2)


async def _made_in(site):
    selected = (EXPORTS, ""), (IMPORTS, ""), (SERVICES, "muster.dev/import"), (SLICES, SERVICE_NAME)
    return [(kind, each) for kind, labels in selected for each in await site.list(kind, labels)]


async def _copy(site, objects):
    """One writer for each cluster. It creates each object once, and writes each status once."""
    for resource, found in objects:
        meta = found["metadata"]
        parts = {key: found[key] for key in found.keys() - {"metadata", "status"}}
        if resource is SERVICES:
            parts["spec"] = found["spec"] | {"clusterIP": None, "clusterIPs": None}
        body = manifest(resource, meta["name"], site.namespace, labels=meta.get("labels")) | parts
        made = await site.client.request("POST", resource.path(site.namespace), body=body)
        if resource in (EXPORTS, IMPORTS):
            path = resource.path(site.namespace, meta["name"], "status")
            body = json.loads(made) | {"status": found["status"]}
            await site.client.request("PUT", path, body=body)
