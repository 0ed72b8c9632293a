"""ReadyToJoin needs both access and a complete sync. Every `fleet` also checks each state."""

from datetime import UTC, datetime

import pytest

from muster_cli.local import samples
from muster_hub.api import MemberCluster, MemberStatus
from muster_kube.conditions import Verdict, is_true, set_conditions
from muster_kube.resource import Metadata
from tests.harness.fleet import check_gate
from tests.harness.relay import ApiRelay, is_list, resource
from tests.harness.waiting import eventually


async def test_access_without_an_agent_waits_for_the_sync(fleet):
    await fleet.start()
    member = fleet.member()
    await fleet.client.create(MemberCluster(metadata=Metadata(name=member.name)))

    await member.until("AccessGranted")
    ready = await member.until("ReadyToJoin", "False", reason="WaitingForSync")
    assert "initial sync" in ready.message
    assert f"muster join {member.name}" in ready.message
    assert "initial sync" in await fleet.fails("wait", member.name, "--timeout", "1s")


async def test_an_unfinished_list_keeps_the_gate_shut_and_is_named(fleet):
    await fleet.start()
    member = await fleet.member().prepare()
    async with ApiRelay(member.cluster) as relay:
        held = relay.hold(resource("endpointslices"), is_list)
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed"))

        await member.until("ReadyToJoin", "False", saying="snapshot yet of endpointslices.")
        assert "endpointslices" not in (await member.read()).status.figures.objects
        assert member.history("ReadyToJoin") == ["False"]

        held.release()
        await member.until("Joined")


async def test_a_snapshot_that_is_still_on_its_way_keeps_the_gate_shut_and_shows_nothing(fleet):
    await fleet.start(relayed=True)
    member = await fleet.member().prepare()
    namespace = await member.namespace()
    for number in range(30):
        await samples.create(
            member.client, samples.pod(f"big-{number}", namespace, image="x" * 30_000)
        )
    await member.until("AccessGranted")
    await member.configure("heartbeatPeriod: 1m")  # The stall must not end the session.
    fleet.relay.rate = 100_000
    member.spawn()

    await member.until("ReadyToJoin", "False", saying="pods")
    await eventually(lambda: fleet.hub.metric("muster_hub_received_objects_total"))
    await eventually(lambda: fleet.relay.sent_up > 400_000)
    fleet.relay.stall()
    direct = "--hub-address", fleet.hub.address
    result = await fleet.muster("get", "pods", "-A", "-o", "json", *direct)
    assert result.json["items"] == []
    assert f"{member.name} has not synced its pods yet" in result.err
    await member.until("ReadyToJoin", "False", saying="pods")

    fleet.relay.rate = None
    fleet.relay.resume()
    await member.until("ReadyToJoin")
    assert len(await member.inventory("pods", "-n", namespace)) == 30


async def test_a_suspended_agent_is_denied_keeps_trying_and_joins_once_resumed(fleet):
    await fleet.start()
    member = await fleet.member().prepare()
    await fleet.muster("suspend", member.name)
    member.spawn()

    assert "suspended" in (await member.until_standing("Denied")).message

    async def keeps_trying():
        return await member.metric("muster_agent_setbacks_total") >= 4

    await eventually(keeps_trying)
    await member.until("ReadyToJoin", "False", reason="WaitingForAccess", saying="suspended")
    assert (await member.read()).status.figures.objects == {}

    await fleet.muster("resume", member.name)
    await member.until("Joined")


async def test_a_kind_without_objects_completes_its_sync(fleet):
    await fleet.start()
    member = await fleet.member().join()

    status = (await member.read()).status
    assert {kind.name: kind.state for kind in status.kinds}["pods"] == "Current"
    assert (status.figures.objects["pods"], status.figures.objects["nodes"]) == (0, 0)
    cidrs = () if await member.is_oldest() else (member.cluster.service_cidr,)
    assert status.figures.service_cidrs == cidrs
    result = await fleet.muster("get", "pods", "-A")
    assert (result.out, result.err) == ("", "· No pods found\n")


async def test_no_state_has_the_gate_open_early_and_joined_comes_after_it(fleet):
    await fleet.start()
    member = await fleet.member().join()
    for _ in range(2):
        await fleet.muster("suspend", member.name)
        await member.until("Joined", "False")
        await fleet.muster("resume", member.name)
        await member.until("Joined")
    await fleet.muster("leave", member.name)

    await eventually(lambda: member.history("Joined") == ["False", "True"] * 3 + ["False"])
    assert member.history("InitialSyncComplete")[:2] == ["False", "True"]
    for before, after in zip(fleet.seen, fleet.seen[1:], strict=False):
        check_gate(after)
        if is_true(after.status.conditions, "Joined"):
            assert is_true(before.status.conditions, "ReadyToJoin")


@pytest.mark.parametrize("missing", ["AccessGranted", "InitialSyncComplete", "ReadyToJoin"])
def test_the_check_on_each_state_can_fail(missing):
    types = {"AccessGranted", "InitialSyncComplete", "ReadyToJoin", "Joined"} - {missing}
    verdicts = dict.fromkeys(types, Verdict(True, "Made", "up"))
    conditions = set_conditions((), verdicts, generation=1, now=datetime.now(UTC))
    with pytest.raises(AssertionError):
        check_gate(MemberCluster(status=MemberStatus(conditions=conditions)))
