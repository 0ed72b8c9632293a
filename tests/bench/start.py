"""How soon a small member is ready, and how soon it follows its config."""

import statistics
import sys
import time

from muster_cli.local import samples
from muster_hub.config.settings import render
from muster_kube.models import ConfigMap
from tests.bench.meter import Figure, command, settle, timed
from tests.bench.stage import condition

_ROUNDS = 9


async def run(stage):
    cluster = await stage.cluster("small")
    async with await stage.fleet(cluster) as fleet:
        await fleet.start()
        await samples.populate(fleet.clients[cluster.name], 0)
        ours, floors = [], []
        for round_ in range(_ROUNDS):
            member = await fleet.member().prepare()
            await member.until("AccessGranted")
            await settle()
            floors.append(
                await timed(command(sys.executable, "-c", "import kubernetes.aio, grpc.aio"))
            )
            async with condition(member, "ReadyToJoin") as ready:
                began = time.perf_counter()
                member.spawn()
                ours.append((await ready - began) * 1000)
            if round_ < _ROUNDS - 1:
                await member.process.stop()
                await fleet.muster("leave", member.name)
                await member.client.request("DELETE", "/api/v1/namespaces/muster-agent/secrets")
        ours, floor = statistics.median(ours), statistics.median(floors)
        work = "agent start to ReadyToJoin, enrolment included"
        yield Figure(work, "ms", ours, "`import kubernetes.aio, grpc.aio`", floor, 2)
        yield await _config_edit(fleet, member)


async def _config_edit(fleet, member):
    await member.configure("")
    config_map = await fleet.client.get(ConfigMap, "custom", member.hub_namespace)
    ours, writes = [], []
    for round_ in range(30):
        text = f"ignoredNamespaces: [ignored-{round_}]"  # It restarts every watch.
        async with condition(member, "ConfigApplied", render(text).message.revision) as applied:
            began = time.perf_counter()
            writes.append(
                await timed(fleet.client.patch(config_map, {"data": {"config.yaml": text}}))
            )
            ours.append((await applied - began) * 1000)
        await member.until("Healthy")
    ours, write = statistics.median(ours), statistics.median(writes)
    return Figure("a config edit, to ConfigApplied", "ms", ours, "one API write", write, 25)
