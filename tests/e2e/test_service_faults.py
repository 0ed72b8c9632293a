"""What becomes of imports when a hub, an exporter or an importer goes away."""

import asyncio
import shutil
import time

import pytest

from muster_hub import names
from muster_hub.api import MemberCluster
from muster_hub.identity.record import secret_name
from muster_kube.models import Secret
from tests.harness.fleet import Fleet, Member
from tests.harness.services import (
    EXPORTS,
    IMPORTS,
    SERVICES,
    SLICES,
    ClusterSet,
    caught_up,
    remove_definitions,
    set_defaults,
    until_equal,
)
from tests.harness.waiting import eventually

LONG_GRACE = "exportGracePeriod: 5m"


@pytest.fixture(scope="module")
async def fleet(fleet_clusters, tmp_path_factory):
    hub, *members = fleet_clusters
    async with Fleet(tmp_path_factory.mktemp("service-faults"), hub, members) as shared:
        yield await shared.start(relayed=True)
    await asyncio.gather(*map(remove_definitions, fleet_clusters))


@pytest.fixture(scope="module")
async def joined(fleet):
    members = fleet.member(0), fleet.member(1), Member(fleet, fleet.member().name, fleet.cluster)
    async with ClusterSet.joined(members) as cluster_set:
        yield cluster_set


@pytest.fixture
async def cluster_set(fleet, joined):
    """The one fleet of this module, with whatever an earlier test did to it undone."""
    await set_defaults(fleet, LONG_GRACE)
    fleet.relay.target_port = fleet.hub.port
    if not fleet.hub.process.running:
        await fleet.hub.start()
    for member in joined.members:
        if await member.read() is None:
            await member.prepare("--enable-services")
        await member.patch(configMapName=None, suspended=None)
        if not member.process.running:
            member.spawn()
    await fleet.hub.until_sessions(3, timeout=60)
    return joined


@pytest.fixture
async def sites(cluster_set):
    """The first two export `web`, and each also a service of its own name. The third imports."""
    sites = one, two, _ = await cluster_set.sites()
    for site in (one, two):
        await site.offer()
        await site.offer(site.name, pods=[9])
    for site in sites:
        await site.until_reaches(one.targets(1) | two.targets(1))
        await site.until_import(clusters=[one, two])
        for source in (one, two):
            await site.until_reaches(source.targets(9), source.name)
            await site.until_import(source.name)
    return sites


async def held(site, *exporters):
    """The UIDs of all that it has imported from the fixture's exporters."""
    return {name: await site.uids(name) for name in ("web", *(each.name for each in exporters))}


@pytest.mark.parametrize("inventory", ["kept", "lost"])
async def test_a_restarted_hub_gives_an_absent_exporter_its_grace(fleet, sites, inventory):
    present, absent, importer = sites
    before = await held(importer, present, absent)
    await fleet.hub.process.stop()
    await absent.member.process.kill()
    if inventory == "lost":
        shutil.rmtree(fleet.hub.data_dir)
    await fleet.hub.start()

    await present.run_pod(2)
    for site in (present, importer):
        await site.until_reaches(present.targets(1, 2) | absent.targets(1))
    await caught_up(present, importer)
    assert await held(importer, present, absent) == before
    await importer.until_import(clusters=[present, absent])

    await set_defaults(fleet, "exportGracePeriod: 1s")
    await importer.until_reaches(present.targets(1, 2))
    await caught_up(present, importer)
    assert await importer.uids(absent.name) == before[absent.name]
    assert await importer.routes(absent.name) == {(80, "TCP"): absent.targets(9)}

    await absent.delete(EXPORTS, absent.name)
    absent.member.spawn()
    await importer.until_reaches(present.targets(1, 2) | absent.targets(1))
    await importer.until_gone(absent.name)


async def test_a_silent_exporter_is_withdrawn_after_its_grace_unless_it_is_the_last(fleet, sites):
    other, silent, importer = sites
    await silent.member.configure("exportGracePeriod: 2s")
    await silent.member.until("ConfigApplied")
    last_resort = await importer.uids(silent.name)

    began = time.monotonic()
    await silent.member.process.kill()
    await importer.until_reaches(other.targets(1))
    assert 2 <= time.monotonic() - began < 15
    await caught_up(other, importer)
    assert await importer.uids(silent.name) == last_resort
    assert await importer.routes(silent.name) == {(80, "TCP"): silent.targets(9)}

    await other.set_ready(1, False)
    await importer.until_reaches(silent.targets(1))
    await other.set_ready(1, True)
    await importer.until_reaches(other.targets(1))

    silent.member.spawn()
    await importer.until_reaches(other.targets(1) | silent.targets(1))


async def test_suspension_withdraws_endpoints_at_once_and_keeps_imports(fleet, sites):
    other, suspended, importer = sites
    before = await held(suspended, other, suspended)
    alone = await importer.until_import(suspended.name)

    await fleet.muster("suspend", suspended.name)
    await importer.until_reaches(other.targets(1))
    await importer.until_reaches(set(), suspended.name)
    await suspended.member.until_standing("Denied")
    await fleet.muster("resume", suspended.name)
    await importer.until_reaches(suspended.targets(9), suspended.name)
    await caught_up(other, suspended, importer)
    now = await importer.until_import(suspended.name, ips=alone["spec"]["ips"])
    assert now["metadata"]["uid"] == alone["metadata"]["uid"]
    assert (await held(suspended, other))[other.name] == before[other.name]


async def test_a_retained_deletion_keeps_the_members_imports(fleet, sites):
    one, two, retained = sites
    before = await held(retained, one, two)
    await retained.member.patch(deletionPolicy="Retain")
    await fleet.muster("leave", retained.name)
    await retained.member.until_standing("Denied")
    await retained.member.process.stop()
    retained.member.spawn()
    await eventually(lambda: retained.member.metric("muster_agent_setbacks_total"))

    head = {"apiVersion": MemberCluster.resource.api_version, "kind": "MemberCluster"}
    await fleet.client.apply(head | {"metadata": {"name": retained.name}, "spec": {}})
    await caught_up(one, retained)
    assert await held(retained, one, two) == before


async def vandalise(site, targets):
    """Edits and deletes each kind of imported object, and waits for each repair."""
    ports = (await site.until_import())["spec"]["ports"]
    derived = (await site.derived())["metadata"]["name"]
    imported = (await site.slices())[0]["metadata"]["name"]
    for resource, name, changes in (
        (SLICES, imported, {"endpoints": [{"addresses": [site.ip(66)]}]}),
        (SLICES, imported, {"metadata": {"labels": None}}),
        (SERVICES, derived, {"spec": {"ports": [{"name": "http", "port": 66}]}}),
        (IMPORTS, "web", {"spec": {"ports": [{"port": 66}]}}),
    ):
        await site.patch(resource, name, changes)
        await site.until_reaches(targets)
        await site.until_import(ports=ports)

    async def is_whole():
        found, service = await site.until_import(), await site.derived()
        assert service and found["spec"]["ips"] == service["spec"]["clusterIPs"]
        owners = [each["metadata"]["ownerReferences"][0]["uid"] for each in await site.slices()]
        assert owners == [found["metadata"]["uid"]] * 2
        return await site.routes() == {(80, "TCP"): targets}

    for resource, name in ((SLICES, imported), (SERVICES, derived), (IMPORTS, "web")):
        await site.delete(resource, name)
        await eventually(is_whole)


async def test_restarts_change_nothing_and_imports_are_repaired_without_the_hub(fleet, sites):
    one, two, importer = sites
    targets, member = one.targets(1) | two.targets(1), importer.member
    before = await importer.objects()
    await member.process.kill()
    await fleet.hub.process.stop()
    member.spawn()
    await eventually(lambda: member.metric("muster_agent_setbacks_total"))
    assert await importer.objects() == before
    await fleet.hub.start()
    for exporter in (one, two):
        await caught_up(exporter, importer)
    assert await importer.objects() == before

    await vandalise(importer, targets)
    await fleet.hub.process.stop()
    await vandalise(importer, targets)


async def test_a_paused_member_writes_nothing_and_catches_up_when_resumed(fleet, sites):
    one, two, paused = sites
    context = "--context", paused.member.cluster.name
    await fleet.muster("member", "pause", *context)
    await caught_up(one, two)
    await paused.delete(SERVICES, (await paused.derived())["metadata"]["name"])
    before = [await paused.objects(name) for name in ("web", one.name, "new")]

    await one.run_pod(2)
    await one.delete(EXPORTS, one.name)
    await one.offer("new")
    await two.until_gone(one.name)
    await caught_up(one, two)
    assert [await paused.objects(name) for name in ("web", one.name, "new")] == before

    await fleet.muster("member", "resume", *context)
    await paused.until_reaches(one.targets(1, 2) | two.targets(1))
    await paused.until_reaches(one.targets(1), "new")
    await paused.until_gone(one.name)


@pytest.fixture
async def new_hub(planes, fleet, tmp_path):
    [cluster] = await planes.start("restored", controllers=False)
    (directory := tmp_path / "restored").mkdir()
    async with Fleet(directory, cluster, []) as fresh:
        fresh.relay = fleet.relay  # It takes over the address.
        yield fresh
    await cluster.stop()


async def test_a_hub_that_is_being_restored_deletes_nothing(fleet, new_hub, sites):
    early, late, importer = sites
    before = [await held(site, early, late) for site in sites]
    await fleet.hub.process.stop()

    async def restore(model, name, namespace=""):
        saved = (await fleet.client.get(model, name, namespace)).manifest()
        kept = saved["metadata"].keys() & {"name", "namespace", "labels", "finalizers"}
        await new_hub.client.apply(saved | {"metadata": {k: saved["metadata"][k] for k in kept}})

    await new_hub.install("--existing-ca")
    await set_defaults(new_hub, LONG_GRACE)
    await restore(Secret, names.CA_SECRET, names.NAMESPACE)
    for site in (early, importer):
        await restore(Secret, secret_name(site.name), names.NAMESPACE)
        await restore(MemberCluster, site.name)
    await new_hub.hub.start()
    fleet.relay.target_port = new_hub.hub.port

    await late.member.until_standing("NotEnrolled", timeout=60)
    await caught_up(early, importer)
    assert [await held(site, early, late) for site in sites] == before

    await restore(MemberCluster, late.name)
    await restore(Secret, secret_name(late.name), names.NAMESPACE)
    await caught_up(late, *sites)
    assert [await held(site, early, late) for site in sites] == before
    await until_equal(importer.routes, {(80, "TCP"): early.targets(1) | late.targets(1)})


async def test_a_member_that_leaves_removes_its_imports_even_if_it_learns_of_it_late(fleet, sites):
    stayer, leaver, importer = sites
    services = "web", stayer.name, leaver.name
    await fleet.muster("leave", leaver.name)
    await importer.until_reaches(stayer.targets(1))
    await importer.until_import(clusters=[stayer])
    await importer.until_gone(leaver.name)
    for name in services:
        await leaver.until_gone(name)
    assert await leaver.get(SERVICES) and await leaver.get(EXPORTS)

    await importer.member.process.kill()
    await fleet.muster("leave", importer.name)
    importer.member.spawn()
    for name in services:
        await importer.until_gone(name)
