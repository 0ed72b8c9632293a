"""A fleet moves to a new control cluster, by the commands in the manual."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.identity.record import secret_name
from muster_kube.models import ConfigMap, Secret
from muster_kube.resource import Metadata
from muster_proto.invitation import Invitation
from tests.harness.fleet import Fleet, Member
from tests.harness.relay import ApiRelay
from tests.harness.waiting import eventually

MANUAL = Path(__file__).parents[2] / "docs" / "backup.md"
BACKUP, RESTORE = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
async def spare(planes):
    [cluster] = await planes.start("spare", controllers=False)
    yield cluster
    await cluster.stop()


@pytest.fixture
async def other(fleet, spare, tmp_path):
    """A second hub cluster, for the same member clusters."""
    (directory := tmp_path / "other").mkdir()
    async with Fleet(directory, spare, fleet.clusters) as second:
        yield second


@pytest.fixture
async def shell(find_programs, tmp_path):
    kubectl = (await find_programs("kubectl"))["kubectl"]

    async def run(script, cluster, **env):
        config = yaml.safe_load(cluster.target.kubeconfig.read_text())
        (file := tmp_path / "current").write_text(
            json.dumps(config | {"current-context": cluster.name})
        )
        path = os.pathsep.join([str(kubectl.parent), str(Path(sys.executable).parent), os.defpath])
        env |= {"PATH": path, "KUBECONFIG": str(file), "HOME": str(tmp_path)}
        process = await asyncio.create_subprocess_exec("sh", "-ec", script, cwd=tmp_path, env=env)
        assert await process.wait() == 0

    return run


async def test_the_manual_moves_a_fleet_and_members_reconnect(fleet, other, shell):
    await fleet.start(relayed=True)
    custom, plain = await fleet.join_both()
    await custom.configure("kinds: [pods]")
    defaults = Metadata(name=names.DEFAULTS_CONFIG_MAP, namespace=names.NAMESPACE)
    await fleet.client.create(ConfigMap(metadata=defaults, data={"config.yaml": "kinds: [nodes]"}))
    held, authority = await custom.membership(), await fleet.hub.authority()

    await shell(BACKUP, fleet.cluster)
    await fleet.hub.process.stop()
    await shell(RESTORE, other.cluster, IMAGE="muster.test/muster:1", ADDRESS=fleet.relay.address)
    # No kubelet runs the Deployment.
    await other.muster("hub", "install", "--external", "--write-kubeconfig", other.hub.kubeconfig)
    await other.hub.start()
    fleet.relay.target_port = other.hub.port

    for member, kind in ((custom, "pods"), (plain, "nodes")):
        moved = Member(other, member.name, member.cluster)
        await moved.until("Healthy")
        await moved.until("Joined")
        assert [each.name for each in (await moved.read()).status.kinds] == [kind]
    assert (await custom.membership(), await other.hub.authority()) == (held, authority)
    assert (fleet.directory / "muster-backup.yaml").stat().st_mode & 0o077 == 0


async def test_a_restore_in_any_order_deletes_nothing_and_join_finds_a_lost_address(fleet, other):
    await fleet.start(relayed=True)
    members = first, second = await fleet.join_both()
    await fleet.hub.process.stop()

    async def restore(model, name, namespace=""):
        saved = (await fleet.client.get(model, name, namespace)).manifest()
        bare = {
            key: saved["metadata"][key]
            for key in ("name", "namespace", "labels", "finalizers")
            if key in saved["metadata"]
        }
        await other.client.apply(saved | {"metadata": bare})

    await other.install("--existing-ca")
    async with ApiRelay(other.cluster) as api:
        await restore(MemberCluster, first.name)
        other.hub.spawn(kubeconfig=api.kubeconfig(other.hub.kubeconfig, other.directory / "via"))
        await eventually(lambda: "to be restored" in other.hub.log)
        assert await other.client.list(Secret, names.NAMESPACE) == []

        await restore(Secret, secret_name(second.name), names.NAMESPACE)
        await restore(Secret, names.CA_SECRET, names.NAMESPACE)
        await second.process.stop()  # It never hears of the new address.
        fleet.relay.target_port = other.hub.port
        await first.until_standing("NotEnrolled", timeout=60)
        await restore(Secret, secret_name(first.name), names.NAMESPACE)
        await restore(MemberCluster, second.name)
        moved, lost = (Member(other, member.name, member.cluster) for member in members)
        await moved.until("Joined")
        await lost.until("ReadyToJoin")

        fleet.relay.refuse()
        second.spawn()
        await other.muster("join", second.name, *second.join_args, "--timeout", "30s")
        await lost.until("Healthy")
        assert api.seen(lambda request: request.method == "DELETE") == []


async def test_a_second_hub_is_refused_until_the_agent_is_uninstalled(fleet, other):
    await asyncio.gather(fleet.start(), other.start())
    member = await fleet.member().join()
    before, name = await member.settled(), other.member().name
    invitation = (await other.muster("invite", name)).out.encode()
    for how in ([name], ["--invitation", "-"]):
        error = await other.fails("join", *how, *member.join_args, input=invitation)
        assert f"{member.name} of another hub, at {fleet.hub.address}" in error

    # The agent holds to its hub too, when a Secret brings the invitation.
    metadata = Metadata(name="invitation", namespace="muster-agent")
    await member.client.apply(Secret(metadata=metadata, data={"invitation": invitation}).manifest())

    async def has_seen_it():
        return (await member.until_standing("Joined")).invitation == Invitation.decode(
            invitation
        ).id

    await eventually(has_seen_it)
    assert ((await member.membership()).member, member.flips()) == (member.name, before)

    await fleet.hub.process.kill()
    await member.client.delete(Secret.resource, "identity", "muster-agent")  # As uninstall does.
    await Member(other, name, member.cluster).until("Joined")
