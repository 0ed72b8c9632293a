"""`get serviceimports`, `get serviceexports` and `describe`, on two members that export."""

import asyncio
import json
import re
from dataclasses import dataclass
from functools import partial

import pytest
import yaml

from muster_cli.client import Where
from muster_cli.local import samples
from muster_cli.local.processes import free_port
from tests.harness.accounts import create_account
from tests.harness.asking import client_of
from tests.harness.fleet import Fleet, Member
from tests.harness.waiting import eventually

NODE = "showing"


@dataclass
class Scene:
    """Both export `web`, with ports that differ. Only `east` exports `db`."""

    fleet: Fleet
    east: Member
    west: Member
    namespace: str

    async def muster(self, *args, **options):
        return await self.fleet.muster(*args, "-n", self.namespace, **options)

    async def until(self, holds):
        asking = client_of(self.fleet)

        async def check():
            imports = await asking.service_imports(Where(namespace=self.namespace))
            found = {each.service.name: each for each in imports.services.values()}
            assert found.keys() >= {"web", "db"} and holds(found), imports
            return True

        await eventually(check)


@pytest.fixture(scope="module")
async def scene(fleet_clusters, tmp_path_factory):
    hub, *clusters = fleet_clusters
    async with Fleet(tmp_path_factory.mktemp("showing"), hub, clusters) as fleet:
        await fleet.start()
        east, west = fleet.member(0, name="show-east"), fleet.member(1, name="show-west")
        await asyncio.gather(
            east.join("--enable-services", "--label", "side=east"), west.join("--enable-services")
        )
        namespace = await east.namespace()
        fleet.namespaces.append((west.client, namespace))
        # The EndpointSlice controller skips a pod whose node does not exist.
        for index, member in enumerate((east, west)):
            await samples.create(member.client, samples.node(NODE, pod_cidr=f"10.{index}.1.0/24"))
        pod = partial(samples.pod, namespace=namespace, labels={"app": "web"}, node=NODE)
        for manifest in (
            samples.service("web", namespace),
            pod("web-0", ip="10.0.1.10"),
            pod("web-1", ip="10.0.1.11"),
            samples.service_export("web", namespace),
            samples.service("db", namespace, port=5432),
            samples.service_export("db", namespace) | {"spec": {"exportedLabels": {"tier": "db"}}},
        ):
            await samples.create(east.client, manifest)
        for manifest in (
            samples.namespace(namespace),
            samples.service("web", namespace, port=81),
            pod("web-0", ip="10.1.1.10", state="CrashLoopBackOff"),
            samples.service_export("web", namespace),
            samples.service_export("lonely", namespace),
        ):
            await samples.create(west.client, manifest)
        made = Scene(fleet, east, west, namespace)
        await made.until(
            lambda found: (
                sorted((e.ready, e.endpoints) for e in found["web"].exporters) == [(0, 1), (2, 2)]
                and [e.state for each in found.values() for e in each.importers] == ["Ready"] * 4
            )
        )
        yield made
        for member in (east, west):
            await member.client.request("DELETE", f"/api/v1/nodes/{NODE}")


def rows(text):
    return [re.split(r" {2,}", line) for line in text.splitlines()]


async def test_a_row_has_the_ready_endpoints_of_each_member_and_the_conflict(scene):
    header, db, web = rows((await scene.muster("get", "serviceimports")).out)
    assert header == ["NAME", "TYPE", "PORT(S)", "ENDPOINTS", "IMPORTERS", "CONFLICT", "AGE"]
    assert db[:6] == ["db", "ClusterSetIP", "5432/TCP", "show-east=0/0", "2/2", "<none>"]
    assert web[3:6] == ["show-east=2/2,show-west=0/1", "2/2", "PortConflict"]


async def test_names_selectors_and_formats_work_as_for_other_kinds(scene):
    labelled, named, wide, nobody, absent = await asyncio.gather(
        scene.muster("get", "svcim", "-l", "tier=db", "--member", "show-west", "-o", "name"),
        scene.muster("get", "ServiceImport.multicluster.x-k8s.io/web", "-o", "yaml"),
        scene.muster("get", "svcimport", "db", "-A", "-o", "wide", "--no-headers"),
        scene.muster("get", "svcim", "--member-selector", "side=north", "-o", "json"),
        scene.muster("get", "svcim", "lonely", check=False),
    )
    assert labelled.out == "serviceimport.multicluster.x-k8s.io/db\n"
    [web] = yaml.safe_load(named.out)["items"]
    assert (web["kind"], web["spec"]["type"]) == ("ServiceImport", "ClusterSetIP")
    ready = {each["cluster"]: each["ready"] for each in web["status"]["clusters"]}
    assert ready == {"show-east": 2, "show-west": 0}
    assert web["status"]["conditions"][0]["reason"] == "PortConflict"
    assert [scene.namespace, "db", "tier=db"] in [[*row[:2], row[-1]] for row in rows(wide.out)]
    assert nobody.json == {"apiVersion": "v1", "items": [], "kind": "List"}
    assert "no serviceimport named 'lonely'" in absent.error


async def test_exports_show_their_conditions(scene):
    async def shown():
        result = await scene.muster("get", "serviceexports", "--member", "show-west")
        header, lonely, web = rows(result.out)
        assert header == ["MEMBER", "NAME", "VALID", "READY", "CONFLICT", "AGE"]
        assert lonely[1:3] == ["lonely", "False(NoService)"]
        assert web[1:5] == ["web", "True", "True", "True(PortConflict)"]
        return True

    await eventually(shown)


async def test_a_service_and_a_member_are_described(scene):
    service, spaced, member = await asyncio.gather(
        scene.muster("describe", "serviceimport/web"),
        scene.muster("describe", "svcim", "db"),
        scene.fleet.muster("describe", "show-west"),
    )
    assert re.search(r"Conflict: +PortConflict: \w", service.out)
    for row in (["show-east", "2/2", "yes"], ["show-west", "0/1", "yes"], ["show-west", "Ready"]):
        assert row in rows(service.out)
    assert ["Labels:", "tier=db"] in rows(spaced.out)
    db, web, *problems = (row for row in rows(member.out) if row[0].startswith(scene.namespace))
    assert (db[1:3], web[1:3]) == (["no", "Ready"], ["yes", "Ready"])
    assert web[5] == "show-east=2/2,show-west=0/1"
    assert "Conflict" in [row[1] for row in problems]


async def test_a_member_is_described_without_a_way_to_the_hub_or_a_right_to_ask_it(scene, tmp_path):
    fleet = scene.fleet
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/muster-viewer"
    viewer = json.loads(await fleet.client.request("GET", path))["rules"]
    rules = [
        rule | {"resources": others}
        for rule in viewer
        if (others := [each for each in rule["resources"] if each != "inventories"])
    ]
    account = await create_account(fleet.cluster, "no-imports", tmp_path / "k", role=rules)
    for result in await asyncio.gather(
        fleet.muster("describe", "show-east", "--hub-address", f"127.0.0.1:{free_port()}"),
        fleet.muster("describe", "show-east", "--kubeconfig", account.kubeconfig),
    ):
        assert "ReadyToJoin" in result.out
        assert "Its services are not shown" in result.err


async def test_a_watch_follows_endpoints_warnings_a_hub_restart_and_the_last_export(scene):
    fleet, namespace = scene.fleet, scene.namespace
    watch = await fleet.spawn("get", "svcim", "-n", namespace, "-w", "--no-headers")
    events = []

    async def printed(*texts):
        async with asyncio.timeout(30):
            while not (events and all(text in events[-1] for text in texts)):
                events.append((await watch.stdout.readline()).decode())
                assert events[-1], await watch.stderr.read()

    async def warned(text):
        await asyncio.wait_for(watch.stderr.readuntil(text.encode()), 30)

    await printed("ADDED", "web")
    await samples.create(scene.west.client, samples.pod("web-0", namespace, ip="10.1.1.10"))
    await printed("MODIFIED", "show-west=1/1")

    try:
        for member in (scene.east, scene.west):
            await samples.create(member.client, samples.node("overlapping", pod_cidr="10.9.0.0/24"))
        await warned("overlap")
    finally:
        for member in (scene.east, scene.west):
            await member.client.request("DELETE", "/api/v1/nodes/overlapping")

    await fleet.hub.process.stop()
    await warned("Reconnecting")
    await fleet.hub.start()
    await warned("resumed")
    await fleet.hub.until_sessions(2)

    await scene.west.process.kill()
    await warned("show-west is out of contact")
    exports = f"/apis/multicluster.x-k8s.io/v1beta1/namespaces/{namespace}/serviceexports"
    await scene.east.client.request("DELETE", f"{exports}/db")
    await printed("DELETED")
    assert [line.split()[:2] for line in events if not line.startswith("MODIFIED")] == [
        ["ADDED", "db"],
        ["ADDED", "web"],
        ["DELETED", "db"],
    ]
