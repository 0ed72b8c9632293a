"""Large objects, slow links and cuts at any point lose nothing."""

import itertools
import random

import psutil

from muster_proto.limits import MIB
from tests.harness.relay import ApiRelay, is_watch, resource
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, received, running


async def test_cuts_at_random_points_and_a_slow_hub_lose_nothing_under_churn(fleet):
    await fleet.start(relayed=True)
    member, relay, chance = fleet.member(), fleet.relay, random.Random(5)
    pods = Pods(member.client, await member.namespace())
    await pods.create(*(f"p-{number}" for number in range(20)), image="x" * 5000)
    await member.join()

    async def churn():
        for step in itertools.count():
            name = f"p-{chance.randrange(20)}"
            if step % 4:
                await pods.patch(name, labels={"step": str(step)})
            else:
                await pods.delete(name)
                await pods.create(name, image="y" * 5000)

    async with running(churn()):
        for size in random.Random(6).sample(range(2000, 80_000), 5):
            opened = relay.opened
            relay.cut_after(size)
            await eventually(lambda opened=opened: relay.opened > opened)
    await pods.until_reported_by(member)

    await pods.create("large", image="z" * 300_000)
    await pods.until_reported_by(member)
    agent, objects = psutil.Process(member.process.pid), await received(fleet.hub, "objects")
    memory, relay.rate = agent.memory_info().rss, 200_000
    for step in range(120):
        await pods.patch("large", labels={"step": str(step)})
    assert agent.memory_info().rss - memory < 25 * MIB  # The versions come to 36 MB.
    relay.rate = None
    await pods.until_reported_by(member)
    assert await received(fleet.hub, "objects") - objects < 60


async def test_a_50_mb_inventory_arrives_whole_while_heartbeats_go_on(fleet):
    await fleet.start(relayed=True)
    member = await fleet.member().prepare()
    pods, image = Pods(member.client, await member.namespace()), "é雪🌍a" * 100_000
    await pods.create(*(f"large-{number}" for number in range(50)), image=image)
    await member.until("AccessGranted")
    await member.configure("heartbeatPeriod: 2s")
    # The snapshot takes longer than the three periods of silence that would end the session.
    fleet.relay.rate = 7_000_000
    async with ApiRelay(member.cluster) as relay:
        relay.rechunk(resource("pods"), is_watch)
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed"))
        await member.until("Joined", timeout=120)
        await pods.create("in-pieces", image=image)
        await pods.create("bare", labels={"last": ""})
        await eventually(lambda: member.inventory("pods", "-n", pods.namespace, "-l", "last"))
        shown = await member.inventory(
            "pods", "-n", pods.namespace, "--hub-address", fleet.hub.address
        )
        assert shown.pop("bare")["spec"]["containers"][0]["image"] == "app"
        whole = [pod["spec"]["containers"][0]["image"] == image for pod in shown.values()]
        assert whole == [True] * 51
        assert await member.metric("muster_agent_setbacks_total") == 0
