"""Whole commands of an operator, beside kubectl doing the same writes."""

import statistics
import sys
from pathlib import Path

from muster_cli.local import programs
from muster_kube.models import Namespace
from tests.bench.meter import Figure, command, medians, settle, timed
from tests.harness.waiting import eventually

MUSTER = Path(sys.executable).with_name("muster")
_ROUNDS = 5
_IMAGE = "--image", "registry.example/muster:bench"


async def run(stage):
    await settle()
    ours, theirs = await medians(
        lambda: command(MUSTER, "--help"),
        lambda: command(sys.executable, "-c", "import kubernetes"),
        rounds=15,
    )
    yield Figure("`muster --help`", "ms", ours, "`import kubernetes`", theirs, 1)

    cluster = await stage.cluster("small")
    kubectl = (await programs.find("kubectl"))["kubectl"]
    async with await stage.fleet(cluster) as fleet:
        await fleet.start()
        env, times = fleet.environment | {"KUBECACHEDIR": str(fleet.directory / "kube")}, {}
        on_hub, there = ("--context", fleet.cluster.name), ("--context", cluster.name)
        client = fleet.clients[cluster.name]

        async def measure(name, *argv, input=None):
            times.setdefault(name, []).append(await timed(command(*argv, env=env, input=input)))

        async def remove(what, namespace):
            await command(MUSTER, what, "uninstall", *there, env=env)

            async def is_gone():
                return await client.get(Namespace, namespace) is None

            await eventually(is_gone, timeout=90)
            await settle()

        hub_objects = await command(MUSTER, "hub", "install", *_IMAGE, "--dry-run")
        agent_objects = await command(MUSTER, "join", "edge", *_IMAGE, "--dry-run")
        apply = kubectl, "apply", "--server-side", "-f", "-", *there
        await remove("member", "muster-agent")
        for _ in range(_ROUNDS):
            await measure("install", MUSTER, "hub", "install", *_IMAGE, *there)
            await remove("hub", "muster-system")
            await measure("apply hub", *apply, input=hub_objects)
            await remove("hub", "muster-system")

            name = fleet.member().name
            join = "join", name, "--member-context", cluster.name, *_IMAGE, "--no-wait"
            await measure("join", MUSTER, *join, *on_hub)
            await measure("leave", MUSTER, "leave", name, *on_hub)
            await remove("member", "muster-agent")
            await measure("apply agent", *apply, input=agent_objects)
            await remove("member", "muster-agent")

        member = await fleet.member().join()
        for _ in range(_ROUNDS):
            for args in (["check"], ["members"], ["describe", member.name]):
                await measure(args[0], MUSTER, *args, *on_hub)

    median = {name: statistics.median(values) for name, values in times.items()}
    yield Figure("`hub install`", "ms", median["install"], "`kubectl apply`", median["apply hub"])
    yield Figure("`join --no-wait`", "ms", median["join"], "`kubectl apply`", median["apply agent"])
    for name in ("leave", "check", "members", "describe"):
        yield Figure(f"`{name}`", "ms", median[name])
