"""100,000 pods beside 20,000, both replayed from the pages that a real API server gave."""

import asyncio

from aiohttp import web

from muster_kube.wire import PROTOBUF, unwrap
from muster_proto import envelope_pb2
from muster_proto.objects_pb2 import Pod
from tests.bench.meter import Figure, cpu, peak_mb, settle, timed
from tests.bench.stage import condition
from tests.bench.sync import PODS
from tests.harness.relay import ApiRelay, is_list, resource

_COPIES = 5


class _Replay(ApiRelay):
    def replay(self, pages):
        async def intercept(request):
            page = pages[int(request.query.get("continue", 0))]
            return web.Response(body=page, content_type=PROTOBUF)

        self._add((resource("pods"), is_list), None, intercept=intercept)


async def run(stage):
    cluster = await stage.cluster("large", pod_count=PODS)
    small, large = [await _sync(stage, cluster, copies) for copies in (1, _COPIES)]
    for index, (what, unit) in enumerate(
        (("agent CPU", "s"), ("agent memory", "MB"), ("hub CPU", "s"), ("hub memory", "MB"))
    ):
        yield Figure(f"100,000 pods, {what}", unit, large[index], "20,000", small[index], _COPIES)
    work = "100,000 pods, longest stall of either event loop"
    yield Figure(work, "ms", large[-1], "a heartbeat period", 5000, 1)


async def _sync(stage, cluster, copies):
    async with await stage.fleet(cluster) as fleet, _Replay(cluster) as relay:
        await fleet.start()
        member = await fleet.member().prepare()
        await member.configure("heartbeatPeriod: 1s")  # Three seconds late would end the session.
        relay.replay(await _pages(member.client, copies))
        await settle()
        hub, stalls = fleet.hub.process.pid, []
        before = cpu(hub)

        async def probe(daemon):
            while True:
                stalls.append(await timed(daemon.http("/healthz")))
                await asyncio.sleep(0.1)

        async with condition(member, "ReadyToJoin") as ready:
            relayed = relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed")
            agent = member.spawn(kubeconfig=relayed).pid
            probes = [asyncio.create_task(probe(each)) for each in (member, fleet.hub)]
            await ready
        for each in probes:
            each.cancel()
        used = cpu(agent), peak_mb(agent), cpu(hub) - before, peak_mb(hub), max(stalls)
        assert (await member.read()).status.figures.objects["pods"] == PODS * copies
        assert await member.metric("muster_agent_setbacks_total") == 0
        return used


async def _pages(client, copies):
    lists, params = [], {"limit": "500"}
    while not lists or params["continue"]:
        body = await client.request("GET", "/api/v1/pods", params=params, accept=PROTOBUF)
        lists.append(envelope_pb2.List.FromString(unwrap(body)))
        params["continue"] = lists[-1].metadata.continue_token

    pages = []
    for copy in range(copies):
        for listed in lists:
            last = len(pages) + 1 == copies * len(lists)
            page = envelope_pb2.List(items=[_renamed(item, copy) for item in listed.items])
            page.metadata.resource_version = listed.metadata.resource_version
            page.metadata.continue_token = "" if last else str(len(pages) + 1)
            pages.append(
                b"k8s\0" + envelope_pb2.Envelope(raw=page.SerializeToString()).SerializeToString()
            )
    return pages


def _renamed(item, copy):
    """Keeps the fields that objects.proto does not declare, and so the pod's size."""
    pod = Pod.FromString(item)
    pod.metadata.name += f"-{copy}"
    return pod.SerializeToString()
