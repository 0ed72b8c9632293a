"""What shows in Healthy, and what must not."""

import asyncio
import signal

from muster_kube.daemon.lease import Lease
from tests.harness.fleet import Hub
from tests.harness.relay import ApiRelay, TcpRelay, resource
from tests.harness.waiting import eventually

# Longer than a member may be away unremarked.
GRACE = 9


async def test_each_way_of_losing_a_member_has_its_reason_and_heals(fleet, tmp_path):
    await fleet.start(relayed=True)
    frozen, cut_off = await asyncio.gather(fleet.member(0).join(), fleet.member(1).prepare())
    async with TcpRelay(cut_off.cluster.port) as api:
        text = cut_off.kubeconfig.read_text()
        cut_off.kubeconfig.write_text(text.replace(f":{cut_off.cluster.port}", f":{api.port}"))
        cut_off.spawn()
        await cut_off.until("Healthy")

        frozen.process.send_signal(signal.SIGSTOP)
        api.stall()
        await cut_off.until("Healthy", "False", reason="APIServerUnreachable")
        await frozen.until("Healthy", "Unknown", reason="HeartbeatsMissed")
        assert (await frozen.inventory("services", "-A"))["kubernetes"]["stale"]
        frozen.process.send_signal(signal.SIGCONT)
        api.resume()
        await frozen.until("Healthy")
        await cut_off.until("Healthy")

        killed, partitioned = cut_off, frozen
        await killed.process.kill()
        await fleet.hub.until_sessions(1)
    fleet.relay.stall()
    await killed.until("Healthy", "Unknown", reason="Disconnected")
    await partitioned.until("Healthy", "Unknown", reason="HeartbeatsMissed")
    fleet.relay.resume()
    await partitioned.until("Healthy")
    for member in (killed, partitioned):
        assert member.history("ReadyToJoin") == member.history("Joined") == ["False", "True"]


async def test_neither_a_quick_restart_nor_a_late_close_flips_anything(fleet, tmp_path):
    await fleet.start()
    members = restarted, overtaken = await fleet.join_both()
    before = [await member.settled() for member in members]
    old = [member.process for member in members]
    async with ApiRelay(restarted.cluster) as one, ApiRelay(overtaken.cluster) as two:
        # The successors are held at their first read, so that a slow start is not what is tested.
        starts = [relay.hold(resource("secrets")) for relay in (one, two)]
        for member, relay in zip(members, (one, two), strict=True):
            member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, tmp_path / member.name))
        await eventually(lambda: all(start.hits for start in starts))

        await old[0].kill()
        await fleet.hub.until_sessions(1)
        old[1].send_signal(signal.SIGSTOP)
        for start in starts:
            start.release()
        for member in members:
            await eventually(lambda member=member: member.metric("muster_agent_connected"))
        await old[1].kill()

        await asyncio.sleep(GRACE)
        assert [member.flips() for member in members] == before
        assert await fleet.hub.metric("muster_hub_sessions") == 2
        assert await overtaken.metric("muster_agent_setbacks_total") == 0


async def test_a_hub_that_is_down_is_reported_and_its_return_flips_nothing(fleet):
    await fleet.start()
    healthy, lost = await fleet.join_both()
    before = await healthy.settled()

    await fleet.hub.process.kill()
    await fleet.hub.start()
    await fleet.hub.until_sessions(2)

    fleet.hub.process.send_signal(signal.SIGTERM)
    assert await fleet.hub.process.wait() == 0
    await lost.process.kill()
    listed = await fleet.muster("members", check=False)
    assert "the hub is not running" in listed.error and "HubDown" in listed.out
    for command in (["wait", healthy.name, "--timeout", "1s"], ["get", "pods"]):
        assert "the hub is not running" in await fleet.fails(*command)

    await fleet.hub.start({"--data-dir": fleet.directory / "empty"})
    await lost.until("Healthy", "Unknown", reason="NotConnected", timeout=60)
    assert healthy.flips() == before
    assert "kubernetes" in await healthy.inventory("services", "-A")


async def test_a_second_hub_acts_only_when_the_first_has_lost_its_lease(fleet):
    await fleet.start(relayed=True)
    member = await fleet.member().join()
    first, second = fleet.hub, Hub(fleet)
    before = await member.settled()

    async def lease():
        return (await fleet.client.get(Lease, "muster-hub", "muster-system")).spec

    holder = (await lease()).holder_identity
    second.spawn({"--data-dir": fleet.directory / "second"})
    await eventually(lambda: "waiting for the lease" in second.log)
    assert await second.metric("muster_hub_serving") == 0

    first.process.send_signal(signal.SIGSTOP)
    fleet.relay.target_port = second.port
    await eventually(lambda: second.metric("muster_hub_serving"), timeout=60)
    await second.until_sessions(1)  # The agent has to notice by itself that the first is frozen.
    first.process.send_signal(signal.SIGCONT)
    assert await first.process.wait() == 1
    assert "lost its Lease" in first.log
    assert (await lease()).holder_identity not in ("", holder)
    assert member.flips() == before
