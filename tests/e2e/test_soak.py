"""A short soak. Then each invariant is broken on purpose, in the fleet that has survived it."""

import asyncio
import contextlib
import shutil
import sqlite3
from dataclasses import replace

import pytest

from muster_hub.api import MemberCluster
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_kube.models import ConfigMap
from tests.harness import services
from tests.harness.fleet import MERGE
from tests.harness.waiting import eventually
from tests.soak.checker.levels import growth, level_of
from tests.soak.options import Options
from tests.soak.run import Broken, Soak
from tests.soak.schedule import MEASURED, faults_of
from tests.soak.world import NAMESPACE, World

SHORT = Options(
    seed=70, faults=9, rounds=3, agents=1, simulated=6, longest=1, rest=0, disk="rlimit"
)


@pytest.fixture(scope="module")
async def soak(find_programs, tmp_path_factory):
    """It has been through the short run."""
    directory = tmp_path_factory.mktemp("soak")
    async with World.started(SHORT, directory, find_programs) as world:
        soak = Soak(world)
        await soak.run()
        yield soak
    shutil.rmtree(directory / "planes" / "control-planes")


def schedule(options, rounds):
    return [fault for number in rounds for fault in faults_of(options, number)]


async def until_said(problems, *texts):
    """An audit record can come just after the answer to its request."""
    said = []

    def has_said():
        said.extend(problems())
        assert all(any(text in each for each in said) for text in texts), said
        return True

    await eventually(has_said, timeout=5)


def test_a_seed_stands_for_its_faults_and_spares_the_measured_processes():
    options, rounds = Options(seed=1), range(1, 9)
    assert len(schedule(options, rounds)) == options.faults
    assert schedule(options, rounds) == schedule(options, rounds)
    assert schedule(options, rounds) != schedule(replace(options, seed=2), rounds)

    def killed(rounds):
        return {each.target for each in schedule(options, rounds) if each.action == "kill"}

    assert killed(rounds) >= set(MEASURED)
    assert killed(options.steady).isdisjoint(MEASURED)


async def test_a_fleet_survives_a_short_soak(soak):
    assert soak.inflicted.total() == SHORT.faults
    assert soak.inflicted.keys() >= {"kill", "freeze", "fill"}
    assert soak.judged["delete"] and soak.gate.openings


async def test_the_checker_sees_a_bundle_and_an_import_that_are_not_as_declared(soak):
    [member], checks = soak.world.members, soak.convergence
    async with soak.faults.freeze(member.name):
        found = await member.client.get(ConfigMap, "staged-standing", NAMESPACE)
        await member.client.patch(found, {"data": {"version": "wrong"}})
        lone = {"labelSelector": f"{services.SERVICE_NAME}=lone"}
        await member.client.request("DELETE", services.SLICES.path(NAMESPACE), params=lone)
        assert [each async for each in checks.bundles()] == [
            "ConfigMaps on real-0: staged-standing differs"
        ]
        assert [each async for each in checks.imports()] == [
            "imported endpoints on real-0: ('lone', 'real-0') is missing"
        ]
    await soak.check()


async def test_the_checker_sees_a_row_that_the_inventory_has_lost(soak):
    with contextlib.closing(sqlite3.connect(soak.world.fleet.hub.data_dir / "inventory.db")) as db:
        db.execute("DELETE FROM objects WHERE name = 'node-1'")
        db.commit()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(soak.world, "options", replace(SHORT, patience=1))
        with pytest.raises(Broken, match="nodes of real-0: node-1 is missing"):
            await soak.check()


async def test_the_checker_sees_a_gate_that_opens_without_access_or_a_sync(soak):
    hub = soak.world.fleet.client
    async with soak.faults.freeze("hub-0"):
        await hub.apply(services.manifest(MemberCluster.resource, "forged", ""))
        path = MemberCluster.resource.path(name="forged", subresource="status")
        conditions = (await soak.world.members[0].read()).manifest()["status"]["conditions"]
        body = {"status": {"conditions": conditions}}
        await hub.request("PATCH", path, body=body, content_type=MERGE)
        await until_said(soak.misdeeds, "without a RoleBinding", "without a snapshot")


async def test_the_checker_sees_an_unordered_delete_and_a_write_to_a_foreign_object(soak):
    async with Client(Target(soak.world.members[0].kubeconfig, None)) as as_agent:
        await as_agent.delete(ConfigMap.resource, "unpruned-standing", NAMESPACE)
        foreign = await as_agent.get(ConfigMap, "taken", NAMESPACE)
        await as_agent.patch(foreign, {"data": {"owner": "muster"}})
    await until_said(
        soak.misdeeds,
        "deleted without an order: delete configmaps soak/unpruned-standing",
        "touched a foreign object: patch configmaps soak/taken",
    )
    changed = "the foreign ConfigMap taken on real-0 has changed"
    assert changed in [each async for each in soak.convergence.bundles()]


async def test_the_checker_sees_tasks_files_and_memory_grow(soak):
    """Each open connection costs the agent a task and a file, and each pod costs it memory."""
    [agent] = soak.world.members
    before = await level_of(agent)
    spec = {"containers": [{"name": "app", "image": "x" * 10**6}]}
    for number in range(25):
        pod = services.manifest(services.PODS, f"big-{number}", NAMESPACE, spec=spec)
        await agent.client.request("POST", services.PODS.path(NAMESPACE), body=pod)
    host, port = agent.metrics_url.removeprefix("http://").split(":")
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            _, writer = await asyncio.open_connection(host, port)
            stack.callback(writer.close)

        async def all_have_grown():
            found = growth(before, await level_of(agent))
            assert [each.partition(" grew")[0] for each in found] == [
                "memory",
                "tasks",
                "open files",
            ]
            return True

        await eventually(all_have_grown)
