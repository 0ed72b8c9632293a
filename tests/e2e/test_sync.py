"""The hub shows what a member holds, or says that it does not know, and pays only for changes."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

from muster_proto.kinds import KINDS
from tests.harness.relay import ApiRelay, is_list, resource
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, received, until_every_kind, until_kinds


async def with_pods(member):
    return Pods(member.client, await member.namespace())


def sql(hub, statement):
    with closing(sqlite3.connect(hub.data_dir / "inventory.db", timeout=30)) as db, db:
        return db.execute(statement).fetchall()


async def test_only_what_changed_is_sent_after_a_gap_or_a_restart(fleet):
    await fleet.start(relayed=True)
    member, hub = fleet.member(), fleet.hub
    pods = await with_pods(member)
    await asyncio.gather(
        *(pods.create(*(f"p-{a}-{b}" for b in range(40)), image="x" * 300) for a in range(8))
    )
    await member.join()
    await pods.until_reported_by(member)
    full, objects = await received(hub, "bytes"), await received(hub, "objects")

    for number in range(10):
        await pods.patch(f"p-0-{number}", annotations={"unreported": "yes"})
    await pods.patch("p-1-0", labels={"reported": "yes"})
    await pods.until_reported_by(member)
    assert await received(hub, "objects") == objects + 1

    fleet.relay.refuse()
    fleet.relay.cut()
    before = await received(hub, "bytes")
    await pods.delete("p-2-0", "p-3-0")
    await pods.create("p-3-0")
    fleet.relay.refuse(False)
    await pods.until_reported_by(member)
    assert 0 < await received(hub, "bytes") - before < full / 4

    fleet.relay.refuse()
    await hub.process.kill()
    await pods.patch("p-4-0", labels={"while": "down"})
    await hub.start()
    kept = await member.inventory("pods", "-n", pods.namespace, "--hub-address", hub.address)
    assert (len(kept), {item["stale"] for item in kept.values()}) == (319, {True})
    fleet.relay.refuse(False)
    await pods.until_reported_by(member)
    assert 0 < await received(hub, "bytes") < full / 6

    await member.process.kill()
    before = await received(hub, "bytes")
    await pods.delete("p-5-0")
    member.spawn()
    await pods.until_reported_by(member)
    assert 0 < await received(hub, "bytes") - before < full / 6


async def test_a_tampered_lost_or_corrupt_database_is_healed_from_the_member(fleet):
    await fleet.start()
    member, hub = fleet.member(), fleet.hub
    pods, file = await with_pods(member), hub.data_dir / "inventory.db"
    await pods.create("kept", "tampered")
    await member.join()
    await member.configure("comparePeriod: 1s")
    await member.until("ConfigApplied")

    async def healed_within_the_session(wrong):
        """Tampering can collide with a write of the hub's, which ends the session."""
        setbacks = await member.metric("muster_agent_setbacks_total")
        assert sql(hub, f"UPDATE objects SET {wrong} WHERE name = 'tampered' RETURNING name")
        await eventually(lambda: not sql(hub, f"SELECT name FROM objects WHERE {wrong}"))
        return await member.metric("muster_agent_setbacks_total") == setbacks

    for wrong in ("data = 'not even bytes'", "name = 'ghost'"):
        await eventually(partial(healed_within_the_session, wrong), timeout=60)
    await pods.until_reported_by(member)

    def corrupt():
        for each in (file, file.with_name(f"{file.name}-wal")):
            with each.open("r+b") as opened:
                opened.write(b"\xa5" * each.stat().st_size)

    for rebuilds, damage in enumerate((file.unlink, corrupt), start=1):
        damage()
        await pods.create(f"running-{rebuilds}")
        await eventually(lambda n=rebuilds: hub.log.count("rebuilding the inventory") == n)
        await pods.until_reported_by(member)

    for damage in (file.unlink, corrupt):
        await hub.process.kill()
        damage()
        await hub.start()
        await pods.until_reported_by(member)
    await until_every_kind(member)
    assert member.history("ReadyToJoin") == ["False", "True"]


async def test_one_failing_kind_keeps_its_rows_and_says_why_while_the_others_go_on(fleet):
    await fleet.start()
    member = await fleet.member().prepare()
    pods = await with_pods(member)
    await pods.create("deleted", "kept", "recreated")
    async with ApiRelay(member.cluster) as relay:
        held = relay.hold(resource("nodes"), is_list)
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed"))
        await until_kinds(member, pods="Current", nodes="Syncing")
        held.release()
        served = await until_every_kind(member)
        assert sorted(each.resource for each in relay.watches(resource(*KINDS))) == sorted(served)

        relay.answer(403, resource("pods"))
        relay.answer(429, resource("endpoints"))
        relay.answer(500, resource("endpointslices"))
        relay.cut_body(20, resource("nodes"), is_list)
        failing = ("pods", "endpoints", "endpointslices", "nodes")
        relay.expire_watches(resource(*failing))
        await pods.delete("deleted", "recreated")
        await pods.create("recreated")
        await until_every_kind(member, **dict.fromkeys(failing, "Failing"))
        await member.until("Healthy", "False", reason="WatchFailing", saying="pods is forbidden")

        described = (await fleet.muster("describe", member.name)).out
        rows = {line.split()[0]: line.split(None, 3)[1:] for line in described.splitlines() if line}
        assert (rows["pods"][0], rows["services"][0]) == ("Failing", "Current")
        assert "forbidden" in rows["pods"][2]
        shown = await member.inventory("pods", "-n", pods.namespace)
        stale = {name for name, item in shown.items() if item["stale"]}
        assert stale == {"deleted", "kept", "recreated"}
        service = {"metadata": {"name": "new"}, "spec": {"ports": [{"port": 80}]}}
        path = f"/api/v1/namespaces/{pods.namespace}/services"
        await member.client.request("POST", path, body=service)
        await eventually(lambda: member.inventory("services", "-n", pods.namespace))

        relay.clear()
        await pods.until_reported_by(member)
        await member.until("Healthy")
        assert member.history("ReadyToJoin") == ["False", "True"]


async def test_a_hub_that_cannot_store_what_comes_does_not_call_the_member_healthy(fleet):
    await fleet.start()
    member = await fleet.member().join()
    pods = await with_pods(member)
    full = "BEFORE INSERT ON objects BEGIN SELECT RAISE(FAIL, 'the disk is full'); END"
    sql(fleet.hub, f"CREATE TRIGGER full_disk {full}")
    await pods.create("unstored")
    await member.until("Healthy", "Unknown", saying="the disk is full")
    assert "the disk is full" in (await member.until_standing("HubFault")).message

    attempts = fleet.hub.log.count("member connected")
    await eventually(lambda: fleet.hub.log.count("member connected") >= attempts + 2)
    assert member.history("Healthy")[-2:] == ["True", "Unknown"]

    sql(fleet.hub, "DROP TRIGGER full_disk")
    await member.until("Healthy")
    await pods.until_reported_by(member)
