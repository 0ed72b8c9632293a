"""Leaving, deleting and suspending."""

import asyncio
import contextlib
import json
import signal
import sqlite3

from muster_cli.install.member import AGENT
from muster_cli.local import samples
from muster_hub import names
from muster_hub.api import MemberCluster, MemberSpec
from muster_hub.identity.record import secret_name
from muster_kube.errors import ApiError
from muster_kube.models import ConfigMap, Namespace, Role, RoleBinding, Secret
from muster_kube.resource import Metadata, Resource
from tests.harness.accounts import create_account
from tests.harness.relay import ApiRelay
from tests.harness.waiting import eventually


async def until_gone(client, model, name, namespace=""):
    async def is_gone():
        return await client.get(model, name, namespace) is None

    await eventually(is_gone, timeout=60)


async def delete(member):
    await member.fleet.client.delete(MemberCluster.resource, member.name)
    await until_gone(member.fleet.client, MemberCluster, member.name)


async def enrolment(member):
    return await member.fleet.client.get(Secret, secret_name(member.name), names.NAMESPACE)


async def is_installed(client, manifest):
    meta = manifest["metadata"]
    try:
        path = Resource.of(manifest).path(meta.get("namespace", ""), meta["name"])
        return "deletionTimestamp" not in json.loads(await client.request("GET", path))["metadata"]
    except ApiError as error:
        assert error.code == 404
        return False


def stored(fleet):
    """The members with anything in the hub's database. A query would hide those that have left."""
    with contextlib.closing(sqlite3.connect(fleet.hub.data_dir / "inventory.db")) as db:
        return {member for (member,) in db.execute("SELECT member FROM collections")}


async def test_leaving_removes_what_joining_made_and_nothing_else(fleet):
    await fleet.start()
    leaver, stayer = await fleet.join_both()
    namespace, before = await leaver.until_reported(), await stayer.settled()
    assert stored(fleet) == {leaver.name, stayer.name}

    assert "is not this hub's" in await fleet.fails("leave", leaver.name, "--member-context", "two")
    assert await leaver.read()

    for _ in range(2):
        await fleet.muster("leave", leaver.name, "--member-context", "one")
        assert (await leaver.read(), await enrolment(leaver)) == (None, None)
    await fleet.hub.until_sessions(1)
    assert stored(fleet) == {stayer.name}
    assert not [each for each in AGENT.manifests() if await is_installed(leaver.client, each)]
    assert await is_installed(leaver.client, samples.pod("proof", namespace))
    await until_gone(fleet.client, Namespace, leaver.hub_namespace)
    assert stayer.flips() == before


async def test_a_name_that_is_deleted_and_made_again_needs_a_new_invitation(fleet):
    await fleet.start()
    member = fleet.member()
    await samples.create(fleet.client, samples.namespace(member.hub_namespace))
    await fleet.client.create(
        ConfigMap(metadata=Metadata(name="mine", namespace=member.hub_namespace))
    )
    await member.join()
    old = await member.membership()

    await delete(member)
    await fleet.hub.until_sessions(0)
    assert stored(fleet) == set()
    # The namespace was there first, so only what the hub put in it goes.
    kept = await fleet.client.get(Namespace, member.hub_namespace)
    assert not kept.metadata.deletion_timestamp and names.MEMBER_LABEL not in kept.metadata.labels
    left = [
        each.metadata.name
        for model in (ConfigMap, Role, RoleBinding)
        for each in await fleet.client.list(model, member.hub_namespace)
    ]
    assert left == ["mine"]

    await fleet.client.create(MemberCluster(metadata=Metadata(name=member.name)))
    await member.until("AccessGranted")
    await member.process.stop()
    member.spawn()
    await eventually(lambda: member.metric("muster_agent_setbacks_total"))
    await member.until_standing("NotEnrolled")
    await member.until("InitialSyncComplete", "False", reason="NotEnrolled")

    await member.prepare()
    await member.until("Joined")
    assert (await member.membership()).key != old.key


async def test_suspending_and_a_retained_deletion_cut_access_and_are_undone(fleet):
    await fleet.start()
    member = await fleet.member().join("--label", "region=eu")
    await member.configure("logLevel: debug")
    await member.patch(deletionPolicy="Retain")
    held = await member.membership()

    async def assert_cut_off():
        await member.until_standing("Denied")
        await fleet.hub.until_sessions(0)
        assert await fleet.client.list(RoleBinding, member.hub_namespace) == []

    await fleet.muster("suspend", member.name)
    await assert_cut_off()
    await member.until("Healthy", "Unknown", reason="AccessEnded")
    await member.until("InitialSyncComplete")
    assert (await member.inventory("services", "-A"))["kubernetes"]["stale"]
    await fleet.muster("resume", member.name)
    await member.until("Healthy")
    assert (await member.read()).metadata.labels == {"region": "eu"}

    await delete(member)
    await assert_cut_off()
    renaming = "join", fleet.member().name, *member.join_args, "--timeout", "10s"
    assert f"joined as {member.name}" in await fleet.fails(*renaming)
    spec = MemberSpec(config_map_name="custom", deletion_policy="Retain")
    await fleet.client.create(MemberCluster(metadata=Metadata(name=member.name), spec=spec))
    for condition in ("Joined", "Healthy", "ConfigApplied"):
        await member.until(condition)
    assert await member.membership() == held

    assert "is retained" in (await fleet.muster("leave", member.name)).err
    assert await enrolment(member)
    await fleet.muster("leave", member.name, "--revoke")
    assert await enrolment(member) is None
    await member.until_standing("NotEnrolled")


async def test_a_destroyed_cluster_is_removed_without_waiting_for_it(fleet, tmp_path):
    await fleet.start()
    silent, behind_a_balancer = await fleet.join_both()

    async def leave(member, destroy):
        member.process.send_signal(signal.SIGSTOP)  # Its connection stays open.
        account = await create_account(member.cluster, "gone", tmp_path / member.name)
        async with ApiRelay(member.cluster) as relay:
            destroy(relay)
            dead = relay.kubeconfig(account.kubeconfig, account.kubeconfig)
            async with asyncio.timeout(60):
                error = await fleet.fails("leave", member.name, "--member-kubeconfig", dead)
        assert "does not answer" in error and "muster member uninstall" in error
        assert (await member.read(), await enrolment(member)) == (None, None)
        assert await fleet.client.list(RoleBinding, member.hub_namespace) == []

    await asyncio.gather(
        leave(silent, lambda relay: relay.hold()),
        leave(behind_a_balancer, lambda relay: relay.answer(503)),
    )
    assert await fleet.hub.metric("muster_hub_sessions") == 0
    assert stored(fleet) == set()
