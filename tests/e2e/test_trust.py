"""Who the hub refuses, and what never reaches it."""

import asyncio
import contextlib
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from muster_cli.errors import Failure
from muster_cli.fleet import inviting
from muster_cli.fleet.hub import read_info
from muster_cli.local import samples
from muster_hub.identity.authority import Authority
from muster_kube.client import Client
from muster_kube.models import cluster_id
from muster_proto import link_pb2 as link
from muster_proto.certificates import Claim, Issued, Role, load_key, new_key, signing_request
from muster_proto.invitation import Invitation
from muster_proto.link_pb2_grpc import LinkStub
from muster_proto.query_pb2 import Query
from muster_proto.query_pb2_grpc import InventoryStub
from muster_proto.version import PROTOCOL
from tests.harness.accounts import create_account
from tests.harness.tap import tapped
from tests.harness.waiting import eventually


async def attempt(credentials, call):
    """The first answer, or the error."""
    async with credentials.channel(credentials.addresses[0]) as channel:
        try:
            return await call(channel)
        except grpc.aio.AioRpcError as error:
            return error


def health(channel):
    return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)


def query(channel):
    return InventoryStub(channel).Find(Query(kind="pods")).read()


def hello(name, cluster):
    async def call(channel):
        control = LinkStub(channel).Control()
        greeting = link.Hello(protocol=PROTOCOL, member=name, cluster_id=cluster)
        with contextlib.suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
            await control.write(link.FromMember(hello=greeting))
        return await control.read()

    return call


def enrol(key, cluster="cluster-a", name="ignored"):
    request = link.EnrolRequest(signing_request=signing_request(key, name), cluster_id=cluster)
    return lambda channel: LinkStub(channel).Enrol(request, timeout=10)


async def invite(fleet, name, *args):
    return Invitation.decode((await fleet.muster("invite", name, *args)).out.encode()).credentials


async def test_a_client_without_a_certificate_or_from_a_foreign_ca_gets_no_connection(fleet):
    await fleet.start()
    genuine = await invite(fleet, fleet.member().name)
    assert (await attempt(genuine, health)).status == health_pb2.HealthCheckResponse.SERVING

    now, key = datetime.now(UTC), new_key()
    foreign = Authority.new(now).issue(
        Claim(Role.MEMBER, "edge"), load_key(key).public_key(), now=now, lifetime=timedelta(hours=1)
    )
    for certificate, its_key in ((None, None), (foreign, key)):
        impostor = replace(genuine, certificate=certificate, key=its_key)
        assert (await attempt(impostor, health)).code() is StatusCode.UNAVAILABLE


async def test_an_invitation_enrols_one_key_under_its_own_name_and_does_nothing_else(fleet):
    await fleet.start()
    name, first = fleet.member().name, new_key()
    invitation = await invite(fleet, name)
    for call in (query, hello(name, "cluster-a")):
        assert (await attempt(invitation, call)).code() is not StatusCode.OK
    assert (await attempt(invitation, query)).code() is StatusCode.PERMISSION_DENIED

    issued = await attempt(invitation, enrol(first, name="someone-else"))
    assert Issued.read(issued.certificate).claim == Claim(Role.MEMBER, name)
    refused = await attempt(invitation, enrol(new_key()))
    assert refused.code() is StatusCode.PERMISSION_DENIED
    assert "has been used" in refused.details()
    assert (await attempt(invitation, enrol(first))).certificate, "a lost answer can be asked again"

    # Nor does a later enrolment of the same cluster open the first invitation again.
    assert (await attempt(await invite(fleet, name), enrol(new_key()))).certificate
    assert (await attempt(invitation, enrol(first))).code() is StatusCode.PERMISSION_DENIED


async def test_a_members_certificate_is_good_for_its_own_session_only(fleet):
    await fleet.start()
    one, other = await fleet.member(0).join(), await fleet.member(1).join()
    await one.process.stop()
    credentials = (await one.membership()).credentials
    own_id, other_id = await cluster_id(one.client), await cluster_id(other.client)

    for call in (hello(other.name, other_id), hello(other.name, own_id)):
        refused = await attempt(credentials, call)
        assert refused.code() is StatusCode.PERMISSION_DENIED
        assert f"is for {one.name}" in refused.details()
    for call in (query, enrol(new_key())):
        assert (await attempt(credentials, call)).code() is StatusCode.PERMISSION_DENIED
    copied = await attempt(credentials, hello(one.name, other_id))
    assert copied.code() is StatusCode.UNAUTHENTICATED
    assert (await attempt(credentials, hello(one.name, own_id))).HasField("welcome")
    assert await other.metric("muster_agent_setbacks_total") == 0


async def test_people_get_what_their_role_on_the_hub_cluster_allows(fleet, tmp_path):
    await fleet.start()
    member = await fleet.member().join()
    viewer = await create_account(
        fleet.cluster, "viewer", tmp_path / "viewer", role="muster-viewer"
    )
    admin = await create_account(fleet.cluster, "admin", tmp_path / "admin", role="muster-admin")
    as_viewer, as_admin = ("--kubeconfig", viewer.kubeconfig), ("--kubeconfig", admin.kubeconfig)

    for command in (["members"], ["describe", member.name], ["get", "services", "-A"]):
        assert member.name in (await fleet.muster(*command, *as_viewer)).out
    [cached] = fleet.directory.glob("cache/muster/certificates/*")
    assert cached.stat().st_mode & 0o777 == 0o600
    assert "forbidden" in await fleet.fails("invite", member.name, *as_viewer)
    async with Client(viewer.target) as client:  # Past the CLI's own first step.
        with pytest.raises(Failure, match="may not create invitations"):
            await inviting.invite(client, await read_info(client), "new", ttl=600, replace=False)
    assert (await fleet.muster("invite", fleet.member().name, *as_admin)).out.startswith("muster1.")

    # The cached certificate says who someone is, not what they may do.
    binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/test:viewer"
    await fleet.client.request("DELETE", binding)

    async def is_refused():
        return "may not list" in await fleet.fails("get", "pods", *as_viewer)

    await eventually(is_refused)


async def test_env_args_and_annotations_appear_nowhere_on_the_hub(fleet):
    secret, reported = "hunter2-c4n4ry", "plainly-reported"
    await fleet.start(relayed=True)
    member = await fleet.member().prepare()
    await fleet.muster("suspend", member.name)
    await member.configure("logLevel: debug")
    member.spawn()
    await member.until_standing("Denied")
    namespace = await member.namespace()

    async def create(name):
        pod = samples.pod(name, namespace, labels={"control": reported}, state="CrashLoopBackOff")
        pod["metadata"]["annotations"] = {"note": secret}
        leaky = {"env": [{"name": "KEY", "value": secret}], "args": [secret], "command": [secret]}
        pod["spec"]["containers"][0] |= leaky
        pod["spec"]["initContainers"] = [{"name": "init", "image": "init", **leaky}]
        pod["status"]["message"] = secret
        pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["message"] = secret
        await samples.create(member.client, pod)

    async with tapped(fleet, member) as wire:
        await create("in-the-snapshot")
        await fleet.muster("resume", member.name)
        await member.until("Joined")
        await create("in-a-delta")

        async def both_arrived():
            pods = await member.inventory("pods", "-A", "--hub-address", fleet.hub.address)
            return "containerStatuses" in pods.get("in-a-delta", {}).get("status", {}) and pods

        shown = json.dumps(await eventually(both_arrived)).encode()

    disk = b"".join(file.read_bytes() for file in fleet.hub.data_dir.iterdir())
    for place in (bytes(wire), disk, shown):
        for expected in ("in-the-snapshot", "in-a-delta", reported):
            assert expected.encode() in place
        assert secret.encode() not in place
    assert secret not in fleet.hub.log + member.log + repr(fleet.seen)
