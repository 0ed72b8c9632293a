"""A member of 20,000 pods: its first sync, its changes, and its reconnects."""

import asyncio
import random
import statistics
import time

from tests.bench import changes
from tests.bench.meter import Figure, cpu, peak_mb, percentile, say, settle
from tests.bench.stage import Peer, condition
from tests.harness.accounts import create_account
from tests.harness.waiting import eventually

PODS = 20_000
_RATE = 500
_CHURN = 5_000


async def run(stage):
    cluster = await stage.cluster("large", pod_count=PODS)
    async with await stage.fleet(cluster) as fleet:
        await fleet.start()
        member = await fleet.member().prepare()
        targets = changes.names(random.Random(1).sample(range(PODS), _CHURN))
        peers = await _peers(member, targets)
        for measure in (_first_sync, _one_change, _churn, _unreported):
            await settle()
            async for figure in measure(fleet, member, targets, peers):
                yield figure
    async with await stage.fleet(cluster) as fleet:
        await fleet.start(relayed=True)
        async for figure in _reconnects(fleet, await fleet.member().prepare(), targets):
            yield figure


async def _peers(member, targets):
    """Each runs alone, under the agent's own ServiceAccount unless it needs more."""
    measured = {}
    for name in ("download", "kopf", "informer"):
        say(f"running the peer {name}")
        await settle()
        kubeconfig = member.kubeconfig
        if name == "kopf":  # It also lists namespaces and CRDs.
            account = await create_account(member.cluster, name, member.fleet.directory / name)
            kubeconfig = account.kubeconfig
        async with Peer(name, kubeconfig, PODS) as peer:
            measured[name] = cpu(peer.pid), peak_mb(peer.pid)
            if name == "informer":
                async with changes.through_etcd(member.cluster, member.client, targets) as change:
                    await settle()
                    before = cpu(peer.pid)
                    await changes.paced(change, member.client, targets, per_second=_RATE)

                async def has_all(peer=peer):
                    return await peer.updates() >= len(targets)

                await eventually(has_all, timeout=120)
                measured["churn"] = cpu(peer.pid) - before
    return measured


async def _first_sync(fleet, member, _, peers):
    hub = cpu(fleet.hub.process.pid)
    async with condition(member, "ReadyToJoin") as ready:
        began, agent = time.perf_counter(), member.spawn()
        seconds = await ready - began
    used, peak = cpu(agent.pid), peak_mb(agent.pid)
    assert (await member.read()).status.figures.objects["pods"] == PODS
    labels = {"informer": "SharedInformer", "kopf": "kopf", "download": "bare download"}
    for peer, label in labels.items():
        theirs, goal = peers[peer], peer == "informer"
        yield Figure("first sync, agent CPU", "s", used, label, theirs[0], 1 / 10 if goal else None)
        yield Figure(
            "first sync, agent memory", "MB", peak, label, theirs[1], 1 / 15 if goal else None
        )
    yield Figure("first sync, hub CPU", "s", cpu(fleet.hub.process.pid) - hub)
    yield Figure("first sync, agent start to ReadyToJoin", "s", seconds)


async def _delays(fleet, member, targets, per_second, change):
    async with (
        changes.muster_watch(fleet, PODS) as through_muster,
        changes.direct_watch(member.client) as direct,
    ):
        await settle()
        before = cpu(member.process.pid)
        began, rate = await changes.paced(change, member.client, targets, per_second=per_second)
        await eventually(lambda: len(through_muster) == len(direct) == len(targets))
        used = cpu(member.process.pid) - before
    return changes.delays(began, through_muster), changes.delays(began, direct), rate, used


async def _one_change(fleet, member, targets, _):
    ours, theirs, _, _ = await _delays(fleet, member, targets[:200], 20, changes.restart)
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    yield Figure(
        "a change, to its line from `get -w`, median", "ms", ours, "direct watch", theirs, 3
    )


async def _churn(fleet, member, targets, peers):
    async with changes.through_etcd(member.cluster, member.client, targets) as change:
        ours, theirs, rate, used = await _delays(fleet, member, targets, _RATE, change)
    work = f"{_CHURN:,} changes at {rate:.0f} a second"
    yield Figure(f"{work}, agent CPU", "s", used, "SharedInformer", peers["churn"], 1 / 3)
    ours, theirs = percentile(ours, 0.99), percentile(theirs, 0.99)
    yield Figure(f"{work}, 99th-percentile delay", "ms", ours, "direct watch", theirs, 3)


async def _unreported(fleet, member, targets, _):
    async def received():
        return await fleet.hub.metric("muster_hub_received_objects_total")

    async with changes.muster_watch(fleet, PODS) as arrived:
        before = await received()
        await changes.paced(changes.annotate, member.client, targets[1:1001], per_second=_RATE)
        await changes.restart(member.client, *targets[0])  # It arrives after all of those.
        await eventually(lambda: targets[0][1] in arrived)
    sent = await received() - before - 1
    yield Figure("1,000 changes to unreported fields", "objects sent", sent, target=0)


async def _reconnects(fleet, member, targets):
    relay = fleet.relay

    async def bytes_until_current(action):
        before = relay.sent_up + relay.sent_down
        await action()

        async def is_current():
            direct = "--hub-address", fleet.hub.address
            return not (await fleet.muster("get", "pods", "-l", "none", *direct)).err.count("!")

        await eventually(is_current, timeout=120)
        return (relay.sent_up + relay.sent_down - before) / 1000

    async def change_some(offset):
        for target in targets[offset : offset + PODS // 1000]:
            await changes.restart(member.client, *target)
        await asyncio.sleep(0.5)  # For the agent's watch to bring them.

    async def start():
        member.spawn()

    async def cut():
        relay.refuse()
        relay.cut()
        await change_some(0)
        relay.refuse(False)

    async def restart_hub():
        await fleet.hub.process.kill()
        await change_some(100)
        await fleet.hub.start()

    full = await bytes_until_current(start)
    for work, action in (("reconnect", cut), ("hub restart", restart_hub)):
        sent = await bytes_until_current(action)
        yield Figure(f"{work} after 0.1% changed", "kB", sent, "full sync", full, 0.1)
