"""Clusters that serve ServiceCIDR differently, and one that has gone back in time."""

import asyncio

import pytest

from muster_kube.client import Client
from muster_kube.watch import CidrHandler
from muster_proto.kinds import SERVICE_CIDRS
from tests.harness.accounts import create_account
from tests.harness.fleet import Fleet
from tests.harness.relay import ApiRelay, is_list, resource
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, recorded, until_kinds

OLD = "--emulated-version=1.32"
BETA = "networking.k8s.io/v1beta1"


@pytest.fixture(scope="module")
async def old_clusters(recent_kubernetes, planes, fleet_clusters):
    """One without ServiceCIDR, and one that has only v1beta1."""
    [absent], [beta] = await asyncio.gather(
        planes.start("no-cidrs", controllers=False, flags=[OLD]),
        planes.start("beta-cidrs", controllers=False, flags=[OLD, f"--runtime-config={BETA}=true"]),
    )
    yield absent, beta
    await absent.stop()
    await beta.stop()


@pytest.fixture
async def fleet(fleet_clusters, old_clusters, tmp_path):
    async with Fleet(tmp_path, fleet_clusters[0], old_clusters) as fresh:
        yield await fresh.start()


def service_cidr(name, *cidrs):
    head = {"apiVersion": BETA, "kind": "ServiceCIDR", "metadata": {"name": name}}
    return head | {"spec": {"cidrs": cidrs}}


async def test_cidr_handlers_get_the_sorted_set_and_a_shared_cidr_outlasts_one_holder(old_clusters):
    told, path = [], f"/apis/{BETA}/servicecidrs"
    async with Client(old_clusters[1].target) as client:
        await client.apply(service_cidr("one", "10.2.0.0/24"))
        async with recorded(client, SERVICE_CIDRS, fields="metadata.name!=kubernetes") as seen:
            seen.informer.subscribe(CidrHandler(told.append))
            await seen.take(2)
            await client.apply(service_cidr("two", "10.2.0.0/24"))
            await client.apply(service_cidr("three", "10.1.0.0/24"))
            for name in ("one", "three", "two"):
                await client.request("DELETE", f"{path}/{name}")
            await seen.take(5)
    assert told == [["10.2.0.0/24"], ["10.1.0.0/24", "10.2.0.0/24"], ["10.2.0.0/24"], []]


async def test_service_cidrs_that_are_forbidden_are_never_an_empty_list(fleet):
    member = await fleet.member(1).prepare()
    await member.client.apply(service_cidr("extra", "10.3.0.0/24"))
    async with ApiRelay(member.cluster) as relay:
        relayed = relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed")
        forbidden = relay.answer(403, resource("servicecidrs"))
        member.spawn(kubeconfig=relayed)
        status = await until_kinds(member, servicecidrs="Failing", pods="Current")
        assert "servicecidrs" not in status.figures.objects
        await member.until("ReadyToJoin", "False", saying="servicecidrs is forbidden")

        forbidden.release()
        await member.until("Joined")
        cidrs = (await until_kinds(member, servicecidrs="Current")).figures.service_cidrs
        assert "10.3.0.0/24" in cidrs

        await member.process.kill()
        relay.answer(403, resource("servicecidrs"))
        member.spawn(kubeconfig=relayed)
        await until_kinds(member, servicecidrs="Failing", pods="Current")
        assert (await member.inventory("servicecidrs"))["extra"]["stale"]
        await member.configure("logLevel: warning")  # Figures are written along with any flip.
        await member.until("ConfigApplied")
        assert (await member.read()).status.figures.service_cidrs == cidrs


async def test_a_cluster_without_service_cidrs_joins_and_a_relist_heals_its_restore(fleet):
    member, backup = await fleet.member(0).prepare(), fleet.clusters[1]
    pods = Pods(member.client, await member.namespace())
    # The clusters share an etcd, so what is written first has the lower versions.
    restored = await Pods.fresh(fleet.clients[backup.name], pods.namespace)
    await restored.create("both", "deleted-since", labels={"age": "old"})
    await pods.create("both", "made-since", labels={"age": "new"})
    account = await create_account(backup, "restored", fleet.directory / "restored")

    async with ApiRelay(member.cluster) as relay:
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "relayed"))
        await member.until("Joined")
        await member.until("Healthy")
        await until_kinds(member, servicecidrs="NotServed")
        assert "NotServed" in (await fleet.muster("describe", member.name)).out

        await member.configure("relistPeriod: 2s")
        await eventually(lambda: len(relay.seen(resource("pods"), is_list)) > 1)
        await pods.until_reported_by(member)
        relay.retarget(backup, resource("pods"), token=account.token)
        await restored.until_reported_by(member)
