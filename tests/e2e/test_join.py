"""The ways to join, and who may have a name."""

import asyncio
import textwrap
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from muster_cli.local import samples
from muster_hub import names
from muster_hub.api import InvitationSpec, MemberCluster, MemberSpec
from muster_kube.models import Secret, cluster_id
from muster_kube.resource import Metadata
from muster_member import names as agent_names
from muster_proto.certificates import Claim, Role, load_key
from muster_proto.invitation import Invitation
from tests.harness.accounts import create_account
from tests.harness.fleet import MERGE
from tests.harness.relay import ApiRelay
from tests.harness.waiting import eventually


async def join_and_wait(member, *args, **options):
    """Runs `join` to its end, and starts the agent when it can be."""
    command = member.fleet.muster("join", *args, *member.join_args, check=False, **options)
    running = asyncio.create_task(command)
    await eventually(lambda: member.kubeconfig.exists() or running.done(), timeout=60)
    if member.kubeconfig.exists() and not (member.process and member.process.running):
        member.spawn()
    return await running


async def hand_over(member, data):
    metadata = Metadata(name=agent_names.INVITATION_SECRET, namespace=agent_names.NAMESPACE)
    await member.client.apply(Secret(metadata=metadata, data=data).manifest())


async def test_one_command_joins_shows_each_step_and_can_be_repeated(fleet):
    await fleet.start()
    member = fleet.member()

    result = await join_and_wait(member, member.name, "--label", "region=eu")
    assert (result.code, result.out) == (0, "")
    steps = ["Checked", "Registered", "Installed", ": AccessGranted", ": ReadyToJoin", "has joined"]
    assert sorted(steps, key=result.err.index) == steps
    held, before = await member.membership(), await member.settled()

    assert (await join_and_wait(member, member.name, "--label", "tier=1")).code == 0
    assert (await member.read()).metadata.labels == {"region": "eu", "tier": "1"}
    assert (await member.membership(), member.flips()) == (held, before)

    second_name = fleet.member().name
    assert f"joined as {member.name}" in await fleet.fails("join", second_name, *member.join_args)
    assert await fleet.client.get(MemberCluster, second_name) is None


async def test_a_join_that_cannot_work_names_the_step_the_cause_and_what_to_do(fleet, tmp_path):
    await fleet.install()
    member = fleet.member()
    join = "join", member.name, *member.join_args
    assert "lower-case" in await fleet.fails("join", "Edge_1", *member.join_args, code=2)
    assert "not a label value" in await fleet.fails(*join, "--label", "a=b c", code=2)
    assert "the hub is not running" in await fleet.fails(*join, "--timeout", "1s")

    await fleet.hub.start()
    nobody = await create_account(member.cluster, "nobody", tmp_path / "nobody", role=[])
    error = await fleet.fails(*join, "--member-kubeconfig", nobody.kubeconfig)
    assert "cannot check one" in error and "forbidden" in error and "Ask the cluster" in error
    assert await member.read() is None
    assert "The agent has not started" in await fleet.fails(*join, "--timeout", "2s")


async def test_a_second_admin_joins_with_an_invitation_however_it_was_pasted(fleet, tmp_path):
    await fleet.start()
    member, thief = fleet.member(0), fleet.member(1)
    text = (await fleet.muster("invite", member.name, "--label", "team=b")).out
    credentials = Invitation.decode(text.encode()).credentials
    certificate = (await fleet.hub.authority()).issue(
        Claim(Role.INVITATION, member.name),
        load_key(credentials.key).public_key(),
        now=datetime.now(UTC) - timedelta(hours=2),
        lifetime=timedelta(hours=1),
    )
    expired = Invitation.of(replace(credentials, certificate=certificate)).encode().encode()
    error = (await join_and_wait(member, "--invitation", "-", input=expired)).error
    assert "expired at" in error and f"muster invite {member.name}" in error

    (file := tmp_path / "invitation").write_text("\r\n".join(textwrap.wrap(text, 72)) + "\r\n")
    no_hub = "--context", "not-given-to-this-admin"
    assert (await join_and_wait(member, "--invitation", file, *no_hub)).code == 0
    await member.until("Joined")
    assert (await member.read()).metadata.labels == {"team": "b"}
    assert (await join_and_wait(member, "--invitation", file, *no_hub)).code == 0
    assert "has been used" in (await join_and_wait(thief, "--invitation", file)).error

    another = (await fleet.muster("invite", thief.name)).out.encode()
    refused = await join_and_wait(member, "--invitation", "-", input=another)
    assert f"joined as {member.name}" in refused.error

    await fleet.client.delete(MemberCluster.resource, member.name)
    await member.until_standing("NotEnrolled")
    again = await join_and_wait(member, "--invitation", file, "--timeout", "10s")
    assert "has been used" in again.error
    assert text.strip() not in fleet.hub.log + member.log + thief.log


async def test_a_secret_carries_the_invitation_without_any_command(fleet):
    await fleet.start()
    member = await fleet.member().prepare()  # Stands in for the chart.
    await member.client.delete(Secret.resource, "invitation", agent_names.NAMESPACE)
    member.name = fleet.member().name
    member.spawn()
    await member.until_standing("NoInvitation")
    spec = MemberSpec(invitation=InvitationSpec(secret_name="for-edge"))
    await fleet.client.create(MemberCluster(metadata=Metadata(name=member.name), spec=spec))
    secret = await eventually(lambda: fleet.client.get(Secret, "for-edge", names.NAMESPACE))

    await hand_over(member, {"invitation": secret.data["invitation"][:-40]})
    assert "cut short" in (await member.until_standing("InvitationRefused")).message
    await hand_over(member, secret.data)
    await member.until("Joined")
    assert await fleet.client.get(Secret, "for-edge", names.NAMESPACE) == secret

    await fleet.client.delete(MemberCluster.resource, member.name)

    async def is_withdrawn():
        return await fleet.client.get(Secret, "for-edge", names.NAMESPACE) is None

    await eventually(is_withdrawn)


async def test_a_name_stays_with_its_cluster_until_it_is_replaced(fleet):
    await fleet.start()
    first = await fleet.member(0).prepare("--label", "region=eu")
    second, holder = fleet.member(1, name=first.name), await cluster_id(first.client)

    async def assert_refused(*args, **options):
        error = (await join_and_wait(second, *args, **options)).error
        assert holder in error and "--replace" in error

    await assert_refused(first.name)  # Still joining.
    first.spawn()
    await first.until("Joined")
    await first.configure("logLevel: debug")
    namespace = await first.until_reported()
    await assert_refused(first.name)  # Online.
    await first.process.stop()
    await assert_refused(first.name)  # Offline.
    invitation = (await fleet.muster("invite", first.name)).out.encode()
    await assert_refused("--invitation", "-", input=invitation)  # By the hub itself.

    first.spawn()
    await fleet.hub.until_sessions(1)
    await samples.create(second.client, samples.pod("rebuilt", await second.namespace()))
    assert (await join_and_wait(second, first.name, "--replace")).code == 0
    await first.until_standing("NotEnrolled")
    member = await second.read()
    assert member.status.cluster_id == await cluster_id(second.client)
    assert (member.metadata.labels, member.spec.config_map_name) == ({"region": "eu"}, "custom")
    await eventually(lambda: second.history("ReadyToJoin") == ["False", "True"] * 2)
    pods = await second.inventory("pods", "-A")
    assert "rebuilt" in pods
    assert namespace not in {pod["metadata"]["namespace"] for pod in pods.values()}


async def test_install_and_join_complete_after_being_killed_at_each_step(fleet, tmp_path):
    member = fleet.member()

    async def interrupt(relay, step, *command):
        """The write is carried out, and the command dies before it hears so."""
        rule = relay.stall(lambda r: r.method != "GET" and r.path.endswith(step), times=1)
        process = await fleet.spawn(*command)
        await eventually(lambda: rule.stalled, timeout=60)
        process.kill()
        assert await process.wait() < 0
        rule.release()

    async def through(relay, cluster):
        file = tmp_path / f"admin-of-{cluster.name}"
        await create_account(cluster, "installer", file, role="cluster-admin")
        return relay.kubeconfig(file, file)

    async with ApiRelay(fleet.cluster) as to_hub, ApiRelay(member.cluster) as to_member:
        hub = "--kubeconfig", await through(to_hub, fleet.cluster)
        install = "hub", "install", "--external", "--address", fleet.hub.address, *hub
        install += "--write-kubeconfig", fleet.hub.kubeconfig
        for step in ("/muster-system", "/hub-settings", "/clusterrolebindings/muster-hub"):
            await interrupt(to_hub, step, *install)
        await fleet.start()
        authority = await fleet.hub.authority()
        await interrupt(to_hub, "/token", *install)

        join = "join", member.name, *member.join_args, *hub
        join += "--member-kubeconfig", await through(to_member, member.cluster)
        for step in ("/memberclusters", "/certificatesigningrequests"):
            await interrupt(to_hub, step, *join)
        for step in (
            "/namespaces/muster-agent",
            "/serviceaccounts/muster-agent",
            "/clusterrolebindings/muster-agent",
            "/token",
            "/secrets/invitation",
        ):
            await interrupt(to_member, step, *join)

        # The agent dies too: the hub has enrolled its key, and it has not saved the answer.
        await member.prepare()
        saving = to_member.hold(lambda request: request.method == "PUT")
        member.spawn(kubeconfig=to_member.kubeconfig(member.kubeconfig, tmp_path / "agent"))
        await eventually(lambda: saving.hits)
        await member.process.kill()

    assert await member.membership() is None
    member.spawn()
    await member.until("Joined")
    assert (await join_and_wait(member, member.name)).code == 0
    assert await fleet.hub.authority() == authority


async def test_joining_again_does_not_take_an_earlier_agents_word_for_success(fleet):
    await fleet.start()
    member = await fleet.member().join()
    again = "join", member.name, "--member-context", member.cluster.name, "--timeout", "2s"
    await fleet.muster(*again, "--image", "registry.example/typo", "--no-wait")
    path = "/apis/apps/v1/namespaces/muster-agent/deployments/muster-agent/status"
    stuck = {"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1}}
    await member.client.request("PATCH", path, body=stuck, content_type=MERGE)
    assert "0 of 1 pods are available" in await fleet.fails(*again)

    await member.process.kill()
    await member.until("Healthy", "Unknown")
    assert "The connection ended" in await fleet.fails(*again, "--external")
